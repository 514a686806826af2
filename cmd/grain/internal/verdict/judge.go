package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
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
func (r Rule) Judge(set *result.Set, noise float64) (v report.Verdict, reason string) {
	verdicts, reasons := make([]report.Verdict, len(r)), make([]string, len(r))
	for i, c := range r {
		verdicts[i], reasons[i] = c.judge(c.Summary(set, Confidence), noise)
		if len(r) > 1 {
			reasons[i] = c.label + ": " + reasons[i]
		}
	}
	reason = strings.Join(reasons, "; ")
	for _, v := range []report.Verdict{report.Untested, report.Differs, report.Inconclusive} {
		if slices.Contains(verdicts, v) {
			return v, reason
		}
	}
	return report.Holds, reason
}

func (c Check) judge(s result.Summary, noise float64) (report.Verdict, string) {
	format := func(v float64) string { return report.Format(v, c.unit) }
	if !s.Known() {
		return report.Untested, "no round has all the figures that it needs"
	}
	if !s.HasInterval() {
		return report.Inconclusive, fmt.Sprintf("%s, but from only %d of the %d rounds that an interval needs", format(s.Median), s.N, MinRounds)
	}
	found := fmt.Sprintf("%s (%s to %s, %d rounds)", format(s.Median), format(s.Low), format(s.High), s.N)

	above := func(threshold, noise float64) bool { return s.Low > threshold && s.Median > threshold*(1+noise) }
	below := func(threshold, noise float64) bool { return s.High < threshold && s.Median < threshold/(1+noise) }
	holds := func(noise float64) bool { return above(c.low, noise) && below(c.high, noise) }
	differs := func(noise float64) bool { return below(c.low, noise) || above(c.high, noise) }
	switch {
	case holds(noise):
		return report.Holds, found
	case differs(noise):
		return report.Differs, found
	case holds(0) || differs(0):
		return report.Inconclusive, fmt.Sprintf("%s, nearer the threshold than the run's noise of %s", found, report.Format(100*noise, "%"))
	}
	return report.Inconclusive, found + ", an interval that spans the threshold"
}
