// Package verdict states the rule under which a claim holds, and applies it to
// samples.
package verdict

import (
	"math"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// A Term is one figure of one case.
type Term struct{ Case, Unit string }

// A Measure is a figure that is worked out within each round. Its label is a
// clause with {} where the figure goes: "a pool takes {} as long as a loop".
type Measure struct {
	label string
	unit  string // for a Formatter
	terms []Term
	// perRound turns rows, one for each round with a column for each term,
	// into one value for each round.
	perRound func(rows [][]float64) []float64
}

// Formula is the measure f(terms...).
func Formula(label, unit string, f func(v []float64) float64, terms ...Term) Measure {
	return Measure{label, unit, terms, func(rows [][]float64) []float64 {
		values := make([]float64, len(rows))
		for i, row := range rows {
			values[i] = f(row)
		}
		return values
	}}
}

// Value is the measure that is the term itself.
func Value(label string, t Term) Measure {
	return Formula(label, t.Unit, func(v []float64) float64 { return v[0] }, t)
}

// Ratio is the measure a / b.
func Ratio(label string, a, b Term) Measure {
	return Formula(label, "x", func(v []float64) float64 { return v[0] / v[1] }, a, b)
}

// RatioToLeast is the measure a / b, where b is the one of among with the
// lowest median. Picking b anew in each round would mistake luck for merit.
// Among must not hold a, whose ratio to itself would look certain.
func RatioToLeast(label string, a Term, among ...Term) Measure {
	return Measure{label, "x", append([]Term{a}, among...), func(rows [][]float64) []float64 {
		column := func(j int) []float64 {
			values := make([]float64, len(rows))
			for i, row := range rows {
				values[i] = row[j]
			}
			return values
		}
		medians := make([]float64, len(among))
		for j := range among {
			medians[j] = result.Summarize(column(j+1), Confidence).Median
		}
		values := column(0)
		for i, least := range column(1 + slices.Index(medians, slices.Min(medians))) {
			values[i] /= least
		}
		return values
	}}
}

// Summary returns the median and interval of the measure over the rounds that
// have all its terms.
func (m Measure) Summary(set *result.Set, confidence float64) result.Summary {
	series := make([]*result.Series, len(m.terms))
	for i, t := range m.terms {
		series[i] = set.Get(t.Case, t.Unit)
	}
	var values []float64
	if rows := result.Paired(series...); len(rows) > 0 {
		values = slices.DeleteFunc(m.perRound(rows), func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	}
	return result.Summarize(values, confidence)
}

// A Check is the condition that a measure lies between two thresholds, of
// which one may be absent.
type Check struct {
	Measure
	low, high float64
}

// Above is the check m > threshold.
func (m Measure) Above(threshold float64) Check { return Check{m, threshold, math.Inf(1)} }

// Below is the check m < threshold.
func (m Measure) Below(threshold float64) Check { return Check{m, math.Inf(-1), threshold} }

// Between is the check low < m < high.
func (m Measure) Between(low, high float64) Check { return Check{m, low, high} }

// Within is the check that neither side of a ratio exceeds the other by more
// than share.
func (m Measure) Within(share float64) Check { return m.Between(1/(1+share), 1+share) }

// A Formatter writes a figure with its unit.
type Formatter func(v float64, unit string) string

func (c Check) describe(write Formatter) string {
	low, high := write(c.low, c.unit), write(c.high, c.unit)
	switch {
	case math.IsInf(c.high, 1):
		return Fill(c.label, "more than "+low)
	case math.IsInf(c.low, -1):
		return Fill(c.label, "less than "+high)
	}
	return Fill(c.label, "between "+low+" and "+high)
}

// Fill puts a figure into the label of a measure.
func Fill(label, figure string) string { return strings.Replace(label, "{}", figure, 1) }

// A Rule holds when all its checks do.
type Rule []Check

// Describe states the rule in words.
func (r Rule) Describe(write Formatter) string {
	parts := make([]string, len(r))
	for i, c := range r {
		parts[i] = c.describe(write)
	}
	return strings.Join(parts, "; and ")
}

// Terms returns the figures that the rule needs, each once.
func (r Rule) Terms() []Term {
	var terms []Term
	for _, c := range r {
		for _, t := range c.terms {
			if !slices.Contains(terms, t) {
				terms = append(terms, t)
			}
		}
	}
	return terms
}

// Cases returns the names of the cases that the rule needs.
func (r Rule) Cases() []string {
	var names []string
	for _, t := range r.Terms() {
		names = append(names, t.Case)
	}
	return names
}
