package experiment

import (
	"fmt"
	"math"
	"slices"
	"strconv"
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

// format is report.Format, with words for the sign of a savedShare.
func format(v float64, unit string) string {
	switch {
	case unit != savedShare:
		return report.Format(v, unit)
	case v < 0:
		return "a loss of " + report.Format(-v, unit)
	}
	return "a gain of " + report.Format(v, unit)
}

// inWords is format for a sentence.
func inWords(v float64, unit string) string {
	text := format(v, unit)
	if text == "1×" {
		return "1.00 times"
	}
	return strings.Replace(text, "×", " times", 1)
}

func percent(share float64) string { return format(100*share, "%") }

// A figure is a measured number that is written no more exactly than it is known.
type figure struct {
	result.Summary
	unit  string
	cases []string // that it was measured in, if more rounds of them can sharpen it
}

func fig(s result.Summary, unit string, cases ...string) figure { return figure{s, unit, cases} }

const (
	// firm is how far an interval may reach from a figure that is written bare.
	firm = 0.1
	// vagueSpan is the ratio of an interval's ends beyond which its median says little.
	vagueSpan = 4
)

func (f figure) reach() float64 { return max(f.High-f.Median, f.Median-f.Low) / math.Abs(f.Median) }

func (f figure) vague() bool { return f.HasInterval() && f.High > 0 && f.High > vagueSpan*f.Low }

// String writes the figure for a sentence. The tables have its interval.
func (f figure) String() string {
	write := func(v float64) string {
		if f.unit != "x" || math.Abs(v-1) > 0.2 { // near 1, the third digit is the point
			v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 2, 64), 64)
		}
		return inWords(v, f.unit)
	}
	switch {
	case f.vague():
		return "between " + strings.TrimSuffix(write(f.Low), " times") + " and " + write(f.High)
	case !f.HasInterval() || f.reach() > firm:
		return "roughly " + write(f.Median)
	}
	return write(f.Median)
}

// headline writes the figure with its interval, unless that is too wide to act on.
func (f figure) headline() headline {
	median, low, high := format(f.Median, f.unit), format(f.Low, f.unit), format(f.High, f.unit)
	switch {
	case !f.Known():
		return headline{}
	case !f.HasInterval():
		return headline{text: "roughly " + median}
	case f.vague():
		return headline{open: f.cases}
	case f.reach() <= 0.3: // a wider interval is seldom even, and ± would say that it is
		return headline{text: fmt.Sprintf("%s ±%.0f%%", median, math.Ceil(100*f.reach()))}
	}
	// A unit that all three share is written once, so that the headline fits its line.
	if _, unit, ok := strings.Cut(median, " "); ok && strings.HasSuffix(low, " "+unit) && strings.HasSuffix(high, " "+unit) {
		low, high = strings.TrimSuffix(low, " "+unit), strings.TrimSuffix(high, " "+unit)
	}
	return headline{text: fmt.Sprintf("%s (%s to %s)", median, low, high)}
}

// An outcome is how one case fared against another.
type outcome int

const (
	same    outcome = iota // within the noise
	unclear                // too few samples, or a difference that may be large but is not shown
	better
	worse
)

const (
	// plainRatio is a difference that is large enough to show without an interval.
	plainRatio = 2
	// slightRatio is the largest difference that is called none when the noise covers it.
	slightRatio = 1.25
)

// A comparison sets a case against a base, round by round, in a unit of which
// less is better. It is written to stand between their names.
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
	c.difference = fig(v.summary(verdict.Formula("", unit, func(v []float64) float64 { return v[0] - v[1] }, larger, smaller)), unit, name, base)
	switch {
	case v.over(c.factor, 1), !c.factor.HasInterval() && c.factor.Median > plainRatio:
	case c.factor.HasInterval() && c.factor.Median <= slightRatio:
		c.outcome = same
	default:
		c.outcome = unclear
	}
	return c
}

// Known reports whether both cases were measured.
func (c comparison) Known() bool { return c.factor.Known() }

func (c comparison) String() string {
	return map[outcome]string{
		better: "is " + c.factor.String() + " as fast as", worse: "takes " + c.factor.String() + " as long as",
		same: "is about as fast as", unclear: "is not clearly faster or slower than",
	}[c.outcome]
}

// A saving is a comparison written as a verb and an amount.
type saving struct{ comparison }

// saving returns what the case saves on each of n operations.
func (c comparison) saving(n int) saving {
	c.difference.Summary = c.difference.Scale(1 / float64(n))
	return saving{c}
}

func (s saving) String() string {
	return map[outcome]string{
		better: "saves " + s.difference.String(), worse: "loses " + s.difference.String(),
		same: "makes no difference", unclear: "makes no clear difference",
	}[s.outcome]
}

// headline is the amount alone, for a topic that says "saves".
func (s saving) headline() headline {
	switch {
	case !s.Known():
		return headline{}
	case s.outcome == same:
		return headline{text: "none"}
	case s.outcome == unclear && s.factor.Median <= slightRatio:
		return headline{text: "roughly none"}
	case s.outcome == unclear:
		return headline{open: s.difference.cases}
	}
	h := s.difference.headline()
	if s.difference.vague() { // its direction is known, and that is what the advice turns on
		h.text = "at least " + format(s.difference.Low, s.difference.unit)
	}
	h.text = when(s.outcome == worse, "a loss of ") + h.text
	return h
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
func paragraph(sentences ...string) string { return join(" ", sentences...) }

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// when returns the sentence only if the measurements bear it out.
func when(borneOut bool, sentence string) string {
	if borneOut {
		return sentence
	}
	return ""
}
