package curve

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// Figures holds the samples of one benchmark, by unit.
type Figures map[string][]float64

// Summary is unknown for a unit without samples.
func (f Figures) Summary(unit string) result.Summary {
	return result.Summarize(f[unit], result.Confidence)
}

// Median is NaN for a unit without samples.
func (f Figures) Median(unit string) float64 { return f.Summary(unit).Median }

// At returns one sample, or NaN if there is none.
func (f Figures) At(unit string, i int) float64 {
	if i >= len(f[unit]) {
		return math.NaN()
	}
	return f[unit][i]
}

// Total adds up the samples.
func (f Figures) Total(unit string) float64 { return floats.Sum(f[unit]) }

// Positive reports whether v can be a time or a throughput.
func Positive(v float64) bool { return v > 0 && !math.IsInf(v, 1) }

// Sentences joins those that are not empty.
func Sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " ")
}

// Nanos writes a time.
func Nanos(v float64) string { return report.Format(v, "ns") }

// Times writes a ratio for a sentence.
func Times(v float64) string { return report.Format(v, "") + " times" }
