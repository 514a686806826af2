package result

import (
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// Confidence is the level of the intervals that reports show.
const Confidence = 0.95

// A Summary is the median of some samples and its confidence interval.
// Summary{Median: x} is a plain figure with no interval.
type Summary struct {
	Median    float64 // NaN without samples
	Low, High float64 // infinite where the samples are too few
	N         int
}

// HasInterval reports whether Low and High are known.
func (s Summary) HasInterval() bool {
	return s.N > 1 && finite(s.Low) && finite(s.High)
}

// Known reports whether there is a median.
func (s Summary) Known() bool { return finite(s.Median) }

// Scale multiplies the median and the interval by a positive factor.
func (s Summary) Scale(factor float64) Summary {
	return Summary{s.Median * factor, s.Low * factor, s.High * factor, s.N}
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// Summarize returns the median of values and its distribution-free interval,
// which takes 6 values at a confidence of 0.95 and 7 at 0.975.
func Summarize(values []float64, confidence float64) Summary {
	switch len(values) {
	case 0:
		return Summary{math.NaN(), math.Inf(-1), math.Inf(1), 0}
	case 1:
		return Summary{values[0], math.Inf(-1), math.Inf(1), 1}
	}
	s := benchmath.AssumeNothing.Summary(sample(values), confidence)
	return Summary{s.Center, s.Lo, s.Hi, len(values)}
}

// sample copies values, because benchmath sorts them in place.
func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}

// Summary summarises the series at the level Confidence.
func (s *Series) Summary() Summary { return Summarize(s.Values, Confidence) }

// Paired returns one row for each round in which every series has a sample;
// row[i] comes from series[i]. Samples that share a round pair up in order.
func Paired(series ...*Series) [][]float64 {
	if len(series) == 0 {
		return nil
	}
	byRound := make([]map[int][]float64, len(series))
	for i, s := range series {
		byRound[i] = map[int][]float64{}
		for j, round := range s.Rounds {
			byRound[i][round] = append(byRound[i][round], s.Values[j])
		}
	}
	var rows [][]float64
	for _, round := range series[0].Rounds {
		var row []float64
		for _, left := range byRound {
			if values := left[round]; len(values) > 0 {
				row, left[round] = append(row, values[0]), values[1:]
			}
		}
		if len(row) == len(series) {
			rows = append(rows, row)
		}
	}
	return rows
}

// Ratios returns a / b within each round that has both.
func Ratios(a, b *Series) []float64 {
	var ratios []float64
	for _, row := range Paired(a, b) {
		if ratio := row[0] / row[1]; !math.IsNaN(ratio) {
			ratios = append(ratios, ratio)
		}
	}
	return ratios
}
