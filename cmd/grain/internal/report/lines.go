package report

import (
	"cmp"
	"html/template"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	linesHeight  vg.Length = 235
	markerRadius vg.Length = 3.2
	// axisRoom is about what the labels of one axis take from the other's length.
	axisRoom vg.Length = 75
)

// A marker is the shape of a series' points, which tells series apart in grey.
type marker struct {
	name  string // its class in the legend
	glyph draw.GlyphDrawer
}

var markers = []marker{
	{"circle", draw.CircleGlyph{}}, {"square", draw.BoxGlyph{}}, {"triangle", draw.PyramidGlyph{}}, {"diamond", diamond{}},
}

func markerOf(s Series, p paint) marker {
	if s.Style == Published {
		return marker{"circle", ring{}}
	}
	return markers[int(p)%len(markers)]
}

type diamond struct{}

func (diamond) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	r := 1.3 * style.Radius
	c.FillPolygon(style.Color, []vg.Point{{X: at.X - r, Y: at.Y}, {X: at.X, Y: at.Y + r}, {X: at.X + r, Y: at.Y}, {X: at.X, Y: at.Y - r}})
}

// A ring, unlike gonum's, hides the line under it.
type ring struct{}

func (ring) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	c.DrawGlyphNoClip(draw.GlyphStyle{Color: style.Color, Radius: style.Radius + 0.4, Shape: draw.CircleGlyph{}}, at)
	c.DrawGlyphNoClip(draw.GlyphStyle{Color: paintCard, Radius: style.Radius - 0.9, Shape: draw.CircleGlyph{}}, at)
}

func drawLines(p Plot, paints []paint) (template.HTML, error) {
	out := newPlot()
	for i, s := range p.Series {
		if err := addLine(out, p.Y, s, paints[i]); err != nil {
			return "", err
		}
	}
	out.Add(lineMarks(p.Marks))
	xScale(p).apply(&out.X, plotWidth-axisRoom, textStyle(paintMuted).Width)
	newScale(p.Y, p.values()).apply(&out.Y, linesHeight-2*fontSize, func(string) vg.Length { return fontSize })
	return svg(out, linesHeight)
}

func addLine(out *plot.Plot, y Axis, s Series, colour paint) error {
	var data struct {
		plotter.XYs
		plotter.YErrors
	}
	for _, pt := range slices.SortedStableFunc(slices.Values(s.Points), func(a, b Point) int { return cmp.Compare(a.X, b.X) }) {
		data.XYs = append(data.XYs, plotter.XY{X: pt.X, Y: pt.Y.Median})
		low, high := y.interval(pt)
		// Capped, so that rounding cannot take the lower end to zero on a log scale.
		below := pt.Y.Median - low
		if y.Log {
			below = min(below, pt.Y.Median*(1-1e-9))
		}
		data.YErrors = append(data.YErrors, struct{ Low, High float64 }{below, high - pt.Y.Median})
	}
	line, points, err := plotter.NewLinePoints(data)
	if err != nil {
		return err
	}
	line.LineStyle = draw.LineStyle{Color: colour, Width: 1.8}
	points.GlyphStyle = draw.GlyphStyle{Color: colour, Radius: markerRadius, Shape: markerOf(s, colour).glyph}
	switch s.Style {
	case Fitted:
		line.Width, line.Dashes = 1.4, []vg.Length{6, 4}
		out.Add(line)
	case Published:
		line.Width, line.Dashes = 1.1, []vg.Length{1.5, 2.5}
		out.Add(line, points)
	default:
		whiskers, err := plotter.NewYErrorBars(data)
		if err != nil {
			return err
		}
		whiskers.LineStyle, whiskers.CapWidth = draw.LineStyle{Color: colour, Width: 1}, 2*markerRadius
		out.Add(line, whiskers, points)
	}
	return nil
}

// xScale ends where the points do. Counts such as workers get their ticks where
// they were measured.
func xScale(p Plot) scale {
	var all, measured []float64
	for _, s := range p.Series {
		for _, pt := range s.Points {
			if all = append(all, pt.X); s.Style != Fitted {
				measured = append(measured, pt.X)
			}
		}
	}
	for _, m := range p.Marks {
		if m.OnX {
			all = append(all, m.Value)
		}
	}
	s := newScale(p.X, all)
	if low, high := slices.Min(all), slices.Max(all); high-low > 1e-6*math.Abs(high)+tiny {
		s.min, s.max = low, high
		s.ticks = slices.DeleteFunc(s.ticks, func(v float64) bool { return v < low || v > high })
	}
	slices.Sort(measured)
	measured = slices.Compact(measured)
	_, scaled := measures[measureOf(p.X.Unit)]
	counts := !scaled && !slices.ContainsFunc(measured, func(v float64) bool { return v != math.Trunc(v) })
	if len(measured) > 0 && (counts && (p.X.Log || len(measured) <= 8) || len(s.ticks) < 2) {
		s.ticks = measured
	}
	return s
}

// lineMarks draws reference lines. Their labels take turns, between sides or
// heights, to keep clear of each other.
type lineMarks []Mark

func (marks lineMarks) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	const gap = 4
	across, upright := 0, 0
	for _, m := range marks {
		style := textStyle(paintMuted)
		label := fit(m.Label, style, c.Size().X/2-gap)
		var at vg.Point
		if m.OnX {
			x := toX(m.Value)
			c.StrokeLine2(markStyle(), x, c.Min.Y, x, c.Max.Y)
			at = vg.Point{X: x + gap, Y: c.Min.Y + gap + vg.Length(upright)*(fontSize+gap)}
			if x > c.Center().X {
				at.X, style.XAlign = x-gap, draw.XRight
			}
			upright++
		} else {
			y := toY(m.Value)
			c.StrokeLine2(markStyle(), c.Min.X, y, c.Max.X, y)
			at = vg.Point{X: c.Min.X + gap, Y: y + gap}
			if across%2 == 1 {
				at.X, style.XAlign = c.Max.X-gap, draw.XRight
			}
			if at.Y+fontSize > c.Max.Y {
				at.Y = y - fontSize
			}
			across++
		}
		c.FillText(style, at, label)
	}
}
