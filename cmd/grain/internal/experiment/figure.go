package experiment

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// Measured numbers get into a sentence only through the types of this file,
// which hold advice and notes to the standard of a verdict.

// savedShare is the unit of a percentage that is a loss when it is negative.
const savedShare = "saved-%"

// format is report.Format, with a word for the sign of a savedShare.
func format(v float64, unit string) string {
	switch {
	case unit != savedShare:
		return report.Format(v, unit)
	case v < 0:
		return report.Format(-v, unit) + " lost"
	}
	return report.Format(v, unit) + " saved"
}

func percent(share float64) string { return format(100*share, "%") }

// A figure is written with its interval, or else is called rough.
type figure struct {
	result.Summary
	unit string
}

func fig(s result.Summary, unit string) figure { return figure{s, unit} }

func (f figure) String() string {
	// A wide interval is seldom even, and ± would say that it is.
	if reach := max(f.High-f.Median, f.Median-f.Low) / f.Median; f.HasInterval() && reach >= 0 && reach <= 0.3 && !strings.HasSuffix(f.unit, "%") {
		return fmt.Sprintf("%s ±%.0f%%", format(f.Median, f.unit), math.Ceil(100*reach))
	}
	return f.withEnds()
}

// withEnds writes the ends of the interval, for comparing with a threshold.
func (f figure) withEnds() string {
	median, low, high := format(f.Median, f.unit), format(f.Low, f.unit), format(f.High, f.unit)
	switch {
	case !f.HasInterval():
		return "roughly " + median
	case low == high:
		return median + " ±0%"
	}
	// A unit that all three share is written once, so that a headline fits its line.
	if _, unit, ok := strings.Cut(median, " "); ok && f.unit != savedShare && strings.HasSuffix(low, " "+unit) && strings.HasSuffix(high, " "+unit) {
		low, high = strings.TrimSuffix(low, " "+unit), strings.TrimSuffix(high, " "+unit)
	}
	return fmt.Sprintf("%s (%s to %s)", median, low, high)
}

// An outcome is how one case fared against another.
type outcome int

const (
	same outcome = iota // within the noise
	better
	worse
)

// plainRatio is a difference that is large enough to show without an interval.
const plainRatio = 2

// A comparison sets a case against a base, round by round, in a unit of which
// less is better. It is written to stand between their names, after "is".
type comparison struct {
	outcome    outcome
	factor     figure // the larger over the smaller
	difference figure // the larger less the smaller
}

// compare compares the time of a case with that of base.
func (v *view) compare(name, base string) comparison { return v.compareIn(probe.Time, name, base) }

func (v *view) compareIn(unit, name, base string) comparison {
	larger, smaller := term(name, unit), term(base, unit)
	c := comparison{outcome: worse}
	if v.summary(verdict.Ratio("", larger, smaller)).Median < 1 {
		larger, smaller, c.outcome = smaller, larger, better
	}
	c.factor = fig(v.summary(verdict.Ratio("", larger, smaller)), "x")
	c.difference = fig(v.summary(verdict.Formula("", unit, func(v []float64) float64 { return v[0] - v[1] }, larger, smaller)), unit)
	if shown := v.over(c.factor, 1) || !c.factor.HasInterval() && c.factor.Median > plainRatio; !shown {
		c.outcome = same
	}
	return c
}

// Known reports whether both cases were measured.
func (c comparison) Known() bool { return c.factor.Known() }

func (c comparison) String() string {
	return c.choose(fmt.Sprintf("%s as fast as", c.factor), fmt.Sprintf("%s as slow as", c.factor), "no different from", "not clearly different from")
}

// choose returns the words for the outcome. Without an interval, same is unclear.
func (c comparison) choose(ifBetter, ifWorse, ifSame, ifUnclear string) string {
	switch {
	case c.outcome == better:
		return ifBetter
	case c.outcome == worse:
		return ifWorse
	case c.factor.HasInterval():
		return ifSame
	}
	return ifUnclear
}

// A saving is a comparison written as a verb and an amount.
type saving struct{ comparison }

// saving returns what the case saves on each of n operations.
func (c comparison) saving(n int) saving {
	c.difference.Summary = c.difference.Scale(1 / float64(n))
	return saving{c}
}

func (s saving) String() string {
	return s.choose("saves "+s.difference.String(), "loses "+s.difference.String(), "makes no difference", "makes no clear difference")
}

// headline is the amount alone, for a topic that says "saves".
func (s saving) headline() string {
	if s.outcome == same {
		return when(s.Known(), when(!s.factor.HasInterval(), "roughly ")+"none")
	}
	return when(s.outcome == worse, "a loss of ") + s.difference.String()
}

// over reports whether a figure is above threshold by the standard of a verdict.
func (v *view) over(f figure, threshold float64) bool {
	return verdict.Over(f.Summary, threshold, v.margin)
}

// under is the mirror of over.
func (v *view) under(f figure, threshold float64) bool {
	return verdict.Under(f.Summary, threshold, v.margin)
}

// sentence is fmt.Sprintf, but gives "" if something among args was not measured.
func sentence(format string, args ...any) string {
	for _, arg := range args {
		if measured, ok := arg.(interface{ Known() bool }); ok && !measured.Known() || arg == "" {
			return ""
		}
	}
	return fmt.Sprintf(format, args...)
}

// paragraph joins the sentences that are not empty.
func paragraph(sentences ...string) string {
	return strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), " ")
}

// when returns the sentence only if the measurements bear it out.
func when(borneOut bool, sentence string) string {
	if borneOut {
		return sentence
	}
	return ""
}
