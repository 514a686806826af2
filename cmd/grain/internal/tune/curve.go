package tune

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
	// The best of many noisy medians is too good, and would push the advice up.
	// So a count that the samples cannot tell from the best gets more room.
	closeInNoise = 1.10

	// wideInterval is the reach, as a share of the median, that earns a warning.
	wideInterval = 0.15
)

const nearRule = "The advice is the smallest count whose median throughput is within 5% of the best, " +
	"or within 10% if their 95% intervals overlap. An interval takes 6 samples."

// near reports whether a throughput is as good as the best.
func near(rate, best result.Summary) bool {
	overlap := rate.HasInterval() && best.HasInterval() && rate.High >= best.Low
	return rate.Median*closeEnough >= best.Median || overlap && rate.Median*closeInNoise >= best.Median
}

func noisy(rate result.Summary) bool {
	return rate.HasInterval() && max(rate.High-rate.Median, rate.Median-rate.Low) > wideInterval*rate.Median
}

// A point is the throughput, each second, at some concurrency.
type point struct {
	count int
	rate  result.Summary
}

// A curve is points in order of count, each with a positive rate.
type curve []point

// best returns the point with the most throughput. The curve is not empty.
func (c curve) best() point {
	return slices.MaxFunc(c, func(a, b point) int { return cmp.Compare(a.rate.Median, b.rate.Median) })
}

// knee returns the first point that is as good as the best.
func (c curve) knee() point {
	best := c.best()
	return c[slices.IndexFunc(c, func(p point) bool { return p.count == best.count || near(p.rate, best.rate) })]
}

// plot draws the curve with its fit, and marks the advised count.
func (c curve) plot(xLabel, what string, advised int) report.Plot {
	measured := report.Series{Name: "measured"}
	for _, p := range c {
		measured.Points = append(measured.Points, report.Point{X: float64(p.count), Y: p.rate})
	}
	plot := report.Plot{
		Kind:   report.Lines,
		Title:  "Throughput by " + xLabel,
		X:      report.Axis{Label: xLabel, Log: true},
		Y:      report.Axis{Label: what, Unit: what + "/s"},
		Series: []report.Series{measured},
	}
	if advised > 0 {
		plot.Marks = []report.Mark{{Label: fmt.Sprint("advised: ", advised), Value: float64(advised), OnX: true}}
	}
	if fit, ok := fitUSL(c); ok {
		plot.Series = append(plot.Series, fit.series(c[0].count, c[len(c)-1].count))
	}
	return plot
}

// littleTolerance is how far the two sides of Little's law may differ.
const littleTolerance = 0.15

// little applies Little's law: throughput times the nanoseconds that each piece
// of work takes is how many are under way.
func little(perSecond, nanos float64) float64 { return perSecond * nanos / 1e9 }

// obeysLittle reports whether underWay agrees with the concurrency that was set.
func obeysLittle(underWay float64, set int) bool {
	return math.Abs(underWay/float64(set)-1) <= littleTolerance
}
