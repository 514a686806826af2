package result

import (
	"regexp"
	"slices"
	"strings"
)

// match pairs series by name and unit. It looks past the "-8" that go test adds
// for GOMAXPROCS, so that two machines compare, and past the package and any
// configuration of which each run has only one.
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
	byPackage := before.ManyPackages() || after.ManyPackages()
	keys := slices.Concat(before.variantKeys, after.variantKeys)
	key := func(s *Series, suffix string) variantKey {
		k := variantKey{seriesKey{name: strings.TrimSuffix(s.Name, suffix), unit: s.Unit}, Label(s.config.only(keys))}
		if byPackage {
			k.pkg = s.Package
		}
		return k
	}
	unmatched := make(map[variantKey]*Series, len(before.Series))
	for _, s := range before.Series {
		unmatched[key(s, oldSuffix)] = s
	}

	var c Comparison
	for _, s := range after.Series {
		if k := key(s, newSuffix); unmatched[k] != nil {
			c.Changes = append(c.Changes, Change{Before: unmatched[k], After: s})
			delete(unmatched, k)
		} else {
			c.OnlyNew = append(c.OnlyNew, s)
		}
	}
	for _, s := range before.Series {
		if unmatched[key(s, oldSuffix)] != nil {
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
