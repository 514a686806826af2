package result

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// match pairs series by name and unit. It looks past the "-8" that go test adds
// for GOMAXPROCS, so that two machines compare, past a package that has moved,
// and past any configuration of which each run has only one.
func match(before, after *Set) Comparison {
	best := matchWithout(before, after, "", "")
	// On one core there is no suffix, and what looks like one is part of the name.
	oldSuffix, newSuffix := before.ProcsSuffix(), after.ProcsSuffix()
	for _, pair := range [][2]string{{oldSuffix, ""}, {"", newSuffix}, {oldSuffix, newSuffix}} {
		if pair[0] == pair[1] {
			continue
		}
		if c := matchWithout(before, after, pair[0], pair[1]); len(c.Changes) > len(best.Changes) {
			best = c
		}
	}
	return best
}

func matchWithout(before, after *Set, oldSuffix, newSuffix string) Comparison {
	keys := slices.Concat(before.variantKeys, after.variantKeys)
	partner := map[*Series]*Series{} // in both directions
	// pair matches the series that are left and that have one counterpart. Its
	// argument says what of a series' package must agree, or that it takes no part.
	pair := func(pkg func(s *Series, other *Set) (string, bool)) {
		group := func(set, other *Set, suffix string) map[variantKey][]*Series {
			groups := map[variantKey][]*Series{}
			for _, s := range set.Series {
				if name, ok := pkg(s, other); ok && partner[s] == nil {
					k := variantKey{seriesKey{name, strings.TrimSuffix(s.Name, suffix), s.Unit}, Label(s.config.only(keys))}
					groups[k] = append(groups[k], s)
				}
			}
			return groups
		}
		olds := group(before, after, oldSuffix)
		for k, news := range group(after, before, newSuffix) {
			if len(news) == 1 && len(olds[k]) == 1 {
				partner[news[0]], partner[olds[k][0]] = olds[k][0], news[0]
			}
		}
	}
	pair(func(s *Series, _ *Set) (string, bool) { return s.Package, true })
	// A package that only one run has may have been moved, or renamed.
	pair(func(s *Series, other *Set) (string, bool) {
		return path.Base(s.Package), !slices.Contains(other.packages, s.Package)
	})
	pair(func(s *Series, other *Set) (string, bool) { return "", !slices.Contains(other.packages, s.Package) })

	var c Comparison
	for _, s := range after.Series {
		if old := partner[s]; old != nil {
			c.Changes = append(c.Changes, Change{Before: old, After: s})
		} else {
			c.OnlyNew = append(c.OnlyNew, s)
		}
	}
	for _, s := range before.Series {
		if partner[s] == nil {
			c.OnlyOld = append(c.OnlyOld, s)
		}
	}
	return c
}

// procsPattern matches what could be GOMAXPROCS: 2 to 999. A larger number is
// a size.
var procsPattern = regexp.MustCompile(`-(?:[2-9]|[1-9]\d\d?)$`)

// ProcsSuffix returns the "-8" that go test put after the names of a plain run,
// or "". It is the commonest such ending, unless a name that has it also comes
// with another or with none, as sizes and the counts of go test -cpu do.
func (s *Set) ProcsSuffix() string {
	if s.Kind != Plain {
		return ""
	}
	names := s.Names()
	counts, stems := map[string]int{}, map[string]int{}
	commonest := ""
	for _, name := range names {
		stems[stem(name)]++
		if suffix := name[len(stem(name)):]; procsPattern.MatchString(suffix) {
			if counts[suffix]++; counts[suffix] > counts[commonest] {
				commonest = suffix
			}
		}
	}
	for _, name := range names {
		if rest, ok := strings.CutSuffix(name, commonest); ok && stems[rest] > 1 {
			return ""
		}
	}
	return commonest
}

// stem returns a name without a final hyphen and number.
func stem(name string) string {
	if rest, ok := strings.CutSuffix(strings.TrimRight(name, "0123456789"), "-"); ok && !strings.HasSuffix(name, "-") {
		return rest
	}
	return name
}
