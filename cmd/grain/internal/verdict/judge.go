package verdict

import (
	"math"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// A Verdict is what the samples say of a claim.
type Verdict string

// The verdicts.
const (
	Holds        Verdict = "holds"
	Differs      Verdict = "differs"
	Inconclusive Verdict = "inconclusive"
	Untested     Verdict = "untested"
)

// Decided reports whether v is Holds or Differs.
func (v Verdict) Decided() bool { return v == Holds || v == Differs }

const (
	// Confidence is the level of one look at the samples. A run takes at most
	// two, which together keep 95%.
	Confidence = 0.975
	// MinRounds is the fewest rounds that give an interval at that level.
	MinRounds = 7
)

// A Finding is what the samples say of one check.
type Finding struct {
	result.Summary
	Label, Unit string
	Verdict     Verdict
	Threshold   float64 // the one that is nearer to the median
	TooNear     bool    // only the margin keeps it inconclusive
}

// Judge applies the rule to the samples. Margin is the share by which a median
// must clear a threshold. It returns the finding that settles the rule's
// verdict, and those of all checks.
func (r Rule) Judge(set *result.Set, margin float64) (settling Finding, all []Finding) {
	for _, c := range r {
		s := c.Summary(set, Confidence)
		v := c.judge(s, margin)
		all = append(all, Finding{s, c.label, c.unit, v, c.nearer(s.Median), v != c.judge(s, 0)})
	}
	precedence := []Verdict{Untested, Differs, Inconclusive, Holds}
	return slices.MinFunc(all, func(a, b Finding) int {
		return slices.Index(precedence, a.Verdict) - slices.Index(precedence, b.Verdict)
	}), all
}

func (c Check) nearer(v float64) float64 {
	if math.Abs(v-c.low) < math.Abs(v-c.high) {
		return c.low
	}
	return c.high
}

func (c Check) judge(s result.Summary, margin float64) Verdict {
	switch {
	case !s.Known():
		return Untested
	case Over(s, c.low, margin) && Under(s, c.high, margin):
		return Holds
	case Under(s, c.low, margin) || Over(s, c.high, margin):
		return Differs
	}
	return Inconclusive
}

// Over reports whether all of an interval is above threshold, and its median
// by more than the share margin.
func Over(s result.Summary, threshold, margin float64) bool {
	return s.HasInterval() && s.Low > threshold && s.Median > max(threshold*(1+margin), threshold/(1+margin))
}

// Under is the mirror of [Over].
func Under(s result.Summary, threshold, margin float64) bool {
	return s.HasInterval() && s.High < threshold && s.Median < min(threshold*(1+margin), threshold/(1+margin))
}
