package report

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// title names the axis. Tick labels carry the unit.
func (a Axis) title() string {
	title := cmp.Or(a.Label, a.Unit)
	if a.Log {
		title += " (log scale)"
	}
	return title
}

// label writes a tick. Round thousands read better as "1K" beside "10K".
func (a Axis) label(v float64) string {
	if v == 0 {
		return "0"
	}
	label := Format(v, a.Unit)
	if digit, rest, ok := strings.Cut(label, ",000"); ok && a.Log {
		return digit + "K" + rest
	}
	return label
}

func newPlot() *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Width, axis.Tick.Width, axis.Padding = 0, 0, 5
		axis.Color, axis.Tick.Color = paintGrid, paintGrid
		label, tick := textStyle(paintMuted), axis.Tick.Label
		label.XAlign, label.YAlign = tick.XAlign, tick.YAlign
		axis.Tick.Label = label
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = paintGrid, paintGrid
	grid.Horizontal.Width, grid.Vertical.Width = 1, 1
	p.Add(grid)
	return p
}

// A scale is the range of an axis and the values at which it may have ticks.
type scale struct {
	Axis
	min, max float64
	ticks    []float64
}

// newScale covers values, which the axis holds, and ends on round numbers. A
// linear scale includes zero, so that lengths on it can be compared.
func newScale(a Axis, values []float64) scale {
	low, high := slices.Min(values), slices.Max(values)
	if a.Log {
		return logScale(a, low, high)
	}
	low, high = min(low, 0), max(high, 0)
	if high-low < tiny {
		high = 1
	}
	const steps = 5
	step := roundNumbers((high-low)/steps, (high-low)/steps)[1]
	first, last := math.Floor(low/step), math.Ceil(high/step)
	s := scale{Axis: a, min: first * step, max: last * step}
	for i := first; i <= last; i++ {
		s.ticks = append(s.ticks, i*step)
	}
	return s
}

func logScale(a Axis, low, high float64) scale {
	s := scale{Axis: a, ticks: roundNumbers(low, high)}
	s.min, s.max = s.ticks[0], s.ticks[len(s.ticks)-1]
	if s.max/s.min > 150 {
		s.ticks = slices.DeleteFunc(s.ticks, func(v float64) bool {
			exponent := math.Log10(v)
			return math.Abs(exponent-math.Round(exponent)) > 0.01
		})
	}
	return s
}

// roundNumbers returns at least two of 1, 2, 5, 10, 20 and so on: from the last
// that is not above low to the first that is not below high.
func roundNumbers(low, high float64) []float64 {
	var numbers []float64
	for exponent := int(math.Floor(math.Log10(low))) - 1; ; exponent++ {
		for _, digit := range []float64{1, 2, 5} {
			v := digit * math.Pow10(exponent)
			if v <= low {
				numbers = numbers[:0]
			}
			if numbers = append(numbers, v); v >= high && len(numbers) > 1 {
				return numbers
			}
		}
	}
}

// apply sets up an axis of about the given length, with those of the scale's
// ticks that are far enough apart for labels of the given size.
func (s scale) apply(axis *plot.Axis, length vg.Length, size func(label string) vg.Length) {
	axis.Min, axis.Max = s.min, s.max
	if s.Log {
		axis.Scale = plot.LogScale{}
	}
	var gap vg.Length
	for _, v := range s.ticks {
		gap = max(gap, size(s.label(v))+fontSize/2)
	}
	var ticks plot.ConstantTicks
	for _, v := range s.ticks {
		if n := len(ticks); n == 0 || vg.Length(axis.Norm(v)-axis.Norm(ticks[n-1].Value))*length >= gap {
			ticks = append(ticks, plot.Tick{Value: v, Label: s.label(v)})
		}
	}
	axis.Tick.Marker = ticks
}

// values returns everything that the plot's Y axis must reach.
func (p Plot) values() []float64 {
	var values []float64
	for _, s := range p.Series {
		for _, pt := range s.Points {
			low, high := p.Y.interval(pt)
			values = append(values, low, pt.Y.Median, high)
		}
	}
	for _, m := range p.Marks {
		if !m.OnX || p.Kind == Bars {
			values = append(values, m.Value)
		}
	}
	return values
}
