// Package curve is what both kinds of tuning share: throughput by concurrency,
// how to explore it and find its knee, and the laws to check it by.
package curve

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	closeEnough = 1.05 // best / throughput, for a count that is as good as the best
	// CloseInNoise is the same for a count that the samples cannot tell from the
	// best. The best of many noisy medians is too good, and would push the advice up.
	CloseInNoise = 1.10

	// wideInterval is the reach, as a share of the median, that earns a warning.
	wideInterval = 0.15
)

// NearRule tells a reader what Near decides.
const NearRule = "The advice is the smallest count whose median throughput is within 5% of the best, " +
	"or within 10% if their 95% intervals overlap. An interval takes 6 samples."

// Near reports whether a throughput is as good as the best.
func Near(rate, best result.Summary) bool {
	overlap := rate.HasInterval() && best.HasInterval() && rate.High >= best.Low
	return rate.Median*closeEnough >= best.Median || overlap && rate.Median*CloseInNoise >= best.Median
}

// Noisy reports whether a throughput varied enough to earn a warning.
func Noisy(rate result.Summary) bool {
	return rate.HasInterval() && max(rate.High-rate.Median, rate.Median-rate.Low) > wideInterval*rate.Median
}

// A Point is the throughput, each second, at some concurrency.
type Point struct {
	Count int
	Rate  result.Summary
}

// A Curve is points in order of count, each with a positive rate.
type Curve []Point

// Best returns the point with the most throughput. The curve is not empty.
func (c Curve) Best() Point {
	return slices.MaxFunc(c, func(a, b Point) int { return cmp.Compare(a.Rate.Median, b.Rate.Median) })
}

// Knee returns the first point that is as good as the best.
func (c Curve) Knee() Point {
	best := c.Best()
	return c[slices.IndexFunc(c, func(p Point) bool { return p.Count == best.Count || Near(p.Rate, best.Rate) })]
}

// Series returns the points for a plot.
func (c Curve) Series(name string) report.Series {
	s := report.Series{Name: name}
	for _, p := range c {
		s.Points = append(s.Points, report.Point{X: float64(p.Count), Y: p.Rate})
	}
	return s
}

// Plot draws the curve with its fit, and marks the advised count.
func (c Curve) Plot(xLabel, what string, advised int) report.Plot {
	plot := report.Plot{
		Kind:   report.Lines,
		Title:  "Throughput by " + xLabel,
		X:      report.Axis{Label: xLabel, Log: true},
		Y:      report.Axis{Label: what, Unit: what + "/s"},
		Series: []report.Series{c.Series("measured")},
	}
	if advised > 0 {
		plot.Marks = []report.Mark{{Label: fmt.Sprint("advised: ", advised), Value: float64(advised), OnX: true}}
	}
	if fit, ok := fitUSL(c); ok {
		plot.Series = append(plot.Series, fit.series(c[0].Count, c[len(c)-1].Count))
	}
	return plot
}

// LittleTolerance is how far the two sides of Little's law may differ.
const LittleTolerance = 0.15

// Little applies Little's law: throughput times the nanoseconds that each piece
// of work takes is how many are under way.
func Little(perSecond, nanos float64) float64 { return perSecond * nanos / 1e9 }

// ObeysLittle reports whether underWay agrees with the concurrency that was set.
func ObeysLittle(underWay float64, set int) bool {
	return math.Abs(underWay/float64(set)-1) <= LittleTolerance
}
