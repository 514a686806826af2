package result

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

// rounding keeps 1.1 against 1 from being more than 10%.
const rounding = 1e-9

// Over reports whether the new median is worse than the old by more than a
// percentage. The direction of the unit must be known.
func (c Change) Over(percent float64) bool {
	return c.Percent()*float64(-c.Better) > percent*(1+rounding)
}

// Constant reports whether every sample of both runs is the same. Chance cannot
// make such a figure look worse, so it does not count as a comparison.
func (c Change) Constant() bool {
	all := slices.Concat(c.Before.Values, c.After.Values)
	return slices.Min(all) == slices.Max(all)
}

// POver returns the p-value for the hypothesis that the new run is worse than
// the old by no more than a percentage.
//
// It worsens the old samples by that much, and asks two one-sided tests whether
// the new ones are worse still. The U test is not misled by an outlier, but a
// few samples can never give it a small p, however large the loss; Student's
// t-test is the reverse. The smaller p is doubled to pay for asking twice.
func (c Change) POver(percent float64) float64 {
	switch {
	case !c.Over(percent):
		return 1
	case c.Exact:
		return 0
	}
	allowed, got := slices.Clone(c.Before.Values), slices.Clone(c.After.Values)
	for i, v := range allowed {
		allowed[i] -= float64(c.Better) * math.Abs(v) * percent / 100
	}
	if slices.Min(allowed) > 0 && slices.Min(got) > 0 { // noise in times is a factor
		for _, values := range [][]float64{allowed, got} {
			for i, v := range values {
				values[i] = math.Log(v)
			}
		}
	}
	low, high := allowed, got
	if c.Better > 0 {
		low, high = got, allowed
	}
	if slices.Min(low) == slices.Max(low) && slices.Min(high) == slices.Max(high) {
		return 0 // a figure without noise, such as allocs/op
	}
	p := 1.0
	if u, err := stats.MannWhitneyUTest(low, high, stats.LocationLess); err == nil {
		p = u.P
	}
	if t, err := stats.TwoSampleTTest(stats.Sample{Xs: low}, stats.Sample{Xs: high}, stats.LocationLess); err == nil && t.P < p {
		p = t.P
	}
	return min(1, 2*p)
}
