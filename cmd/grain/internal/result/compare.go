package result

import (
	"math"
	"regexp"
	"strings"

	"golang.org/x/perf/benchmath"
)

// A Change is one benchmark, in one unit, in two runs.
type Change struct {
	Package, Name, Unit string // as in the new run
	Old, New            Summary
	P                   float64 // of the Mann-Whitney U test
	Significant         bool
	TooFew              bool // no difference could be significant with so few samples
}

// Ratio returns the new median over the old; it is NaN if only the old is zero.
func (c Change) Ratio() float64 {
	if c.New.Median == c.Old.Median {
		return 1
	}
	if ratio := c.New.Median / c.Old.Median; finite(ratio) {
		return ratio
	}
	return math.NaN()
}

// A Comparison matches the series of two runs.
type Comparison struct {
	Changes          []Change // in the order of the new run
	OnlyOld, OnlyNew []*Series
}

// Compare matches series by name and unit. It looks past the "-8" that go test
// adds for GOMAXPROCS, so that two machines compare, and past the package where
// each run has only one.
func Compare(before, after *Set) (c Comparison) {
	// On one core there is no suffix, and what looks like one is part of the name.
	for _, oldSuffix := range []string{"", before.ProcsSuffix()} {
		for _, newSuffix := range []string{"", after.ProcsSuffix()} {
			if c = match(before, after, oldSuffix, newSuffix); len(c.Changes) > 0 {
				return c
			}
		}
	}
	return c
}

func match(before, after *Set, oldSuffix, newSuffix string) Comparison {
	byPackage := before.ManyPackages() || after.ManyPackages()
	key := func(s *Series, suffix string) seriesKey {
		k := seriesKey{name: strings.TrimSuffix(s.Name, suffix), unit: s.Unit}
		if byPackage {
			k.pkg = s.Package
		}
		return k
	}
	unmatched := make(map[seriesKey]*Series, len(before.Series))
	for _, s := range before.Series {
		unmatched[key(s, oldSuffix)] = s
	}

	var c Comparison
	for _, s := range after.Series {
		if old := unmatched[key(s, newSuffix)]; old != nil {
			delete(unmatched, key(s, newSuffix))
			c.Changes = append(c.Changes, change(old, s))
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

func change(before, after *Series) Change {
	c := Change{Package: after.Package, Name: after.Name, Unit: after.Unit, Old: before.Summary(), New: after.Summary(), P: 1}
	c.TooFew = lowestP(c.Old.N, c.New.N) > benchmath.DefaultThresholds.CompareAlpha
	if c.Old.N > 1 || c.New.N > 1 {
		test := benchmath.AssumeNothing.Compare(sample(before.Values), sample(after.Values))
		c.P = min(test.P, 1)
		c.Significant = !c.TooFew && test.P < test.Alpha && c.Old.Median != c.New.Median
	}
	return c
}

// lowestP is the U test's p when two samples do not overlap: two of the ways to
// interleave them.
func lowestP(n, m int) float64 {
	p := 2.0
	for i := 1; i <= min(n, m); i++ {
		p *= float64(i) / float64(max(n, m)+i)
	}
	return p
}

var procsPattern = regexp.MustCompile(`-\d+$`)

// ProcsSuffix returns the "-8" that all names of a plain run end in, or "".
func (s *Set) ProcsSuffix() string {
	if len(s.Series) == 0 || s.Kind != Plain {
		return ""
	}
	suffix := procsPattern.FindString(s.Series[0].Name)
	for _, series := range s.Series {
		if !strings.HasSuffix(series.Name, suffix) {
			return ""
		}
	}
	return suffix
}
