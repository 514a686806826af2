package report

import (
	"html/template"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	barPitch     vg.Length = 13 // from one bar of a group to the next
	barThickness vg.Length = 9
	labelHeight  vg.Length = 15
	groupGap     vg.Length = 5
	barsAxis     vg.Length = 30 // the tick labels and the margins
	valueGap     vg.Length = 6
	// maxSideLabel is the widest label that goes beside its bars, not above them.
	maxSideLabel vg.Length = 110
)

type bar struct {
	Point
	style Style
	paint paint
}

// A barGroup is the bars that share a label.
type barGroup struct {
	label     string
	highlight bool
	bars      []bar
}

// A barChart is a gonum plotter of horizontal bars, each with its value. On a
// log scale, where a length means nothing, a bar is a dot on a thin line.
type barChart struct {
	axis       Axis
	groups     []barGroup
	marks      []Mark
	sideLabels vg.Length // their width, or 0 if labels go above the bars
}

func drawBars(p Plot, paints []paint) (template.HTML, error) {
	chart := newBarChart(p, paints)
	out := newPlot()
	out.Add(chart)
	out.HideY()
	out.Y.Min, out.Y.Max = 0, 1

	values := p.values()
	if p.Y.Log {
		values = append(values, slices.Min(values)/1.3) // keep the lowest dot off the edge
	}
	length := plotWidth - chart.sideLabels - axisRoom
	scale, labelWidth := newScale(p.Y, values), textStyle(paintMuted).Width
	scale.apply(&out.X, length, labelWidth)
	out.Y.Padding = max(chart.sideLabels, labelWidth(scale.label(scale.ticks[0]))/2)

	height := barsAxis + labelHeight*vg.Length(len(p.Marks))
	for _, g := range chart.groups {
		height += chart.height(g)
	}
	return svg(out, height)
}

func newBarChart(p Plot, paints []paint) *barChart {
	chart := &barChart{axis: p.Y, marks: p.Marks}
	oneColour := !slices.ContainsFunc(paints, func(p paint) bool { return p != 0 && p != paintMuted })
	for i, s := range p.Series {
		for _, pt := range s.Points {
			at := slices.IndexFunc(chart.groups, func(g barGroup) bool { return g.label == pt.Label })
			if at < 0 {
				at, chart.groups = len(chart.groups), append(chart.groups, barGroup{label: pt.Label})
			}
			b, g := bar{pt, s.Style, paints[i]}, &chart.groups[at]
			if pt.Highlight && oneColour && s.Style == Ours {
				b.paint = paintHighlight
			}
			g.bars, g.highlight = append(g.bars, b), g.highlight || pt.Highlight
			widest := boldStyle(paintInk)
			label := fit(pt.Label, widest, plotWidth)
			chart.sideLabels = max(chart.sideLabels, widest.Width(label)+2*valueGap)
		}
	}
	if chart.sideLabels > maxSideLabel {
		chart.sideLabels = 0
	}
	return chart
}

func (b *barChart) height(g barGroup) vg.Length {
	height := barPitch*vg.Length(len(g.bars)) + groupGap
	if b.sideLabels == 0 {
		return height + labelHeight
	}
	return height + groupGap
}

// GlyphBoxes keeps room on the right for the values.
func (b *barChart) GlyphBoxes(p *plot.Plot) []plot.GlyphBox {
	var widest vg.Length
	reach := 0.0
	for _, g := range b.groups {
		for _, bar := range g.bars {
			_, high := b.axis.interval(bar.Point)
			widest = max(widest, textStyle(paintInk).Width(Format(bar.Y.Median, b.axis.Unit)))
			reach = max(reach, p.X.Norm(high), p.X.Norm(b.base(p)))
		}
	}
	return []plot.GlyphBox{{X: min(reach, 1), Rectangle: vg.Rectangle{Max: vg.Point{X: widest + 2*valueGap}}}}
}

// base is the value that bars start from.
func (b *barChart) base(p *plot.Plot) float64 { return max(p.X.Min, 0) }

func (b *barChart) Plot(c draw.Canvas, p *plot.Plot) {
	toX, _ := p.Transforms(&c)
	top := c.Max.Y
	for _, m := range b.marks {
		x, style := toX(m.Value), textStyle(paintMuted)
		c.StrokeLine2(markStyle(), x, c.Min.Y, x, top)
		at := vg.Point{X: x + valueGap/2, Y: top - fontSize}
		if x > c.Center().X {
			at.X, style.XAlign = x-valueGap/2, draw.XRight
		}
		c.FillText(style, at, fit(m.Label, style, c.Size().X/2))
		top -= labelHeight
	}
	for _, g := range b.groups {
		style := textStyle(paintInk)
		if g.highlight {
			style = boldStyle(paintInk)
		}
		y := top - groupGap - barPitch/2
		if b.sideLabels == 0 {
			middle(c, style, c.Min.X, y+1, fit(g.label, style, plotWidth-c.Min.X-valueGap))
			y -= labelHeight - 1
		} else {
			style.XAlign = draw.XRight
			middle(c, style, c.Min.X-valueGap, y-barPitch*vg.Length(len(g.bars)-1)/2, printable(g.label))
		}
		for _, bar := range g.bars {
			b.drawBar(c, toX, toX(b.base(p)), y, bar)
			y -= barPitch
		}
		top -= b.height(g)
	}
}

func (b *barChart) drawBar(c draw.Canvas, toX func(float64) vg.Length, from, y vg.Length, bar bar) {
	to := toX(bar.Y.Median)
	const half = barThickness / 2
	outline := []vg.Point{{X: from, Y: y - half}, {X: to, Y: y - half}, {X: to, Y: y + half}, {X: from, Y: y + half}, {X: from, Y: y - half}}
	line := draw.LineStyle{Color: bar.paint, Width: 1}
	dot := draw.GlyphStyle{Color: bar.paint, Radius: half - 0.5, Shape: draw.CircleGlyph{}}
	valueStyle := textStyle(paintInk)
	if bar.style != Ours {
		dot.Shape, valueStyle = ring{}, textStyle(paintMuted)
	}
	switch {
	case b.axis.Log:
		if bar.style != Ours {
			line.Dashes = []vg.Length{1.5, 2.5}
		}
		c.StrokeLine2(line, from, y, to, y)
		c.DrawGlyphNoClip(dot, vg.Point{X: to, Y: y})
	case bar.style == Ours:
		c.FillPolygon(bar.paint, outline)
		c.StrokeLines(line, outline) // so that a zero shows
	default:
		c.StrokeLines(line, outline)
	}

	low, high := b.axis.interval(bar.Point)
	left, right := toX(low), toX(high)
	if hidden := b.axis.Log && right-left < barThickness; left < right && !hidden {
		const serif = 2.5
		c.StrokeLines(draw.LineStyle{Color: paintInk, Width: 1},
			[]vg.Point{{X: left, Y: y}, {X: right, Y: y}},
			[]vg.Point{{X: left, Y: y - serif}, {X: left, Y: y + serif}},
			[]vg.Point{{X: right, Y: y - serif}, {X: right, Y: y + serif}})
	}
	middle(c, valueStyle, max(from, right)+valueGap+1, y, Format(bar.Y.Median, b.axis.Unit))
}

// middle writes text whose digits are centred on y.
func middle(c draw.Canvas, style draw.TextStyle, x, y vg.Length, text string) {
	style.YAlign = draw.YCenter
	c.FillText(style, vg.Point{X: x, Y: y + style.FontExtents().Descent}, text)
}
