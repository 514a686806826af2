package result

import (
	"maps"
	"math"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchmath"
)

// A Change is one benchmark, in one unit, in two runs.
type Change struct {
	Before, After *Series
	Old, New      Summary
	P             float64 // of the Mann-Whitney U test; 0 or 1 for an exact unit
	Significant   bool
	Exact         bool // the unit has no noise, so any difference is significant
	TooFew        bool // no difference could be significant with so few samples
	Better        int  // 1 if more of the unit is better, -1 if less is, 0 if that is not known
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

// Percent returns the change as a percentage of the old median; from zero it is
// infinite.
func (c Change) Percent() float64 {
	if c.New.Median == c.Old.Median {
		return 0
	}
	return 100 * (c.New.Median - c.Old.Median) / math.Abs(c.Old.Median)
}

// Machines returns the first of cpu, goarch and goos in which the two sides
// differ, and its two values.
func (c Change) Machines() (key, before, after string) {
	for _, key := range []string{"cpu", "goarch", "goos"} {
		before, after := valueOf(c.Before.config.lines, key), valueOf(c.After.config.lines, key)
		if before != "" && after != "" && before != after {
			return key, shorten(before), shorten(after)
		}
	}
	return "", "", ""
}

// An Effect says whether a change is welcome.
type Effect string

// The effects. A change has none unless it is significant and the direction of
// its unit is known.
const (
	Better Effect = "better"
	Worse  Effect = "worse"
)

// Effect judges the change by the direction of its unit.
func (c Change) Effect() Effect {
	switch {
	case !c.Significant || c.Better == 0:
		return ""
	case (c.New.Median > c.Old.Median) == (c.Better > 0):
		return Better
	}
	return Worse
}

// A Comparison matches the series of two runs.
type Comparison struct {
	Changes          []Change // in the order of the new run
	OnlyOld, OnlyNew []*Series
}

// Compare matches the series of two runs and tests each pair. What either run
// declares of a unit holds for both.
func Compare(before, after *Set) Comparison {
	c := match(before, after)
	units := mergeUnits(maps.Clone(before.units), after.units)
	for i := range c.Changes {
		c.Changes[i].test(units)
	}
	return c
}

func (c *Change) test(units benchfmt.UnitMetadataMap) {
	alpha := benchmath.DefaultThresholds.CompareAlpha
	c.Old, c.New, c.P = c.Before.Summary(), c.After.Summary(), 1
	c.Exact, c.Better = exact(units, c.After.Unit), better(units, c.After.Unit)
	differs := c.Old.Median != c.New.Median
	if !c.Exact {
		c.P, c.TooFew = uTest(c.Before.Values, c.After.Values), lowestP(c.Old.N, c.New.N) >= alpha
	} else if differs {
		c.P = 0
	}
	c.Significant = differs && !c.TooFew && c.P < alpha
}

// uTest returns twice the smaller tail of the Mann-Whitney U test. benchmath
// doubles the lower tail of the first sample's distribution, which ties make
// lopsided, so that its p depends on the order of the samples.
func uTest(a, b []float64) float64 {
	if stats.Mean(a) > stats.Mean(b) {
		a, b = b, a // with ties a tail is slow to work out, so try the likelier first
	}
	for _, pair := range [][2][]float64{{a, b}, {b, a}} {
		// The error says that all values are equal.
		if test, err := stats.MannWhitneyUTest(pair[0], pair[1], stats.LocationLess); err == nil && test.P < 0.5 {
			return 2 * test.P
		}
	}
	return 1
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
