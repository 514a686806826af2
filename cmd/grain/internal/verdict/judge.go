package verdict

import (
	"fmt"
	"slices"
	"strings"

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

const (
	// Confidence is the level of one look at the samples. A run takes at most
	// two, which together keep 95%.
	Confidence = 0.975
	// MinRounds is the fewest rounds that give an interval at that level.
	MinRounds = 7
)

// Judge applies the rule to the samples, and says what it found. Noise is the
// share by which the run's measurements of one and the same case differed.
func (r Rule) Judge(set *result.Set, noise float64, write Formatter) (v Verdict, reason string) {
	verdicts, reasons := make([]Verdict, len(r)), make([]string, len(r))
	for i, c := range r {
		verdicts[i], reasons[i] = c.judge(c.Summary(set, Confidence), noise, write)
		if len(r) > 1 {
			reasons[i] = c.label + ": " + reasons[i]
		}
	}
	reason = strings.Join(reasons, "; ")
	for _, v := range []Verdict{Untested, Differs, Inconclusive} {
		if slices.Contains(verdicts, v) {
			return v, reason
		}
	}
	return Holds, reason
}

func (c Check) judge(s result.Summary, noise float64, write Formatter) (Verdict, string) {
	format := func(v float64) string { return write(v, c.unit) }
	if !s.Known() {
		return Untested, "no round has all the figures that it needs"
	}
	if !s.HasInterval() {
		return Inconclusive, fmt.Sprintf("%s, but from only %d of the %d rounds that an interval needs", format(s.Median), s.N, MinRounds)
	}
	found := fmt.Sprintf("%s (%s to %s, %d rounds)", format(s.Median), format(s.Low), format(s.High), s.N)

	above := func(threshold, noise float64) bool { return s.Low > threshold && s.Median > threshold*(1+noise) }
	below := func(threshold, noise float64) bool { return s.High < threshold && s.Median < threshold/(1+noise) }
	holds := func(noise float64) bool { return above(c.low, noise) && below(c.high, noise) }
	differs := func(noise float64) bool { return below(c.low, noise) || above(c.high, noise) }
	switch {
	case holds(noise):
		return Holds, found
	case differs(noise):
		return Differs, found
	case holds(0) || differs(0):
		return Inconclusive, fmt.Sprintf("%s, nearer the threshold than the run's noise of %s", found, write(100*noise, "%"))
	}
	return Inconclusive, found + ", an interval that spans the threshold"
}
