package report

import (
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Graph is boxes with arrows between them. The page draws the boxes one below
// the other, in their order, and the arrows beside them.
type Graph struct {
	Title, Caption string
	Boxes          []Box
	Arrows         []Arrow

	Plain, Marked string // what the legend calls each kind of arrow
}

// A Box has a heading and a line of text.
type Box struct {
	Heading, Text string
	Marked        bool
}

// An Arrow leads from one box to another, or to itself, by their indexes.
type Arrow struct {
	From, To int
	Marked   bool
}

const (
	boxHeight vg.Length = 42
	boxPitch  vg.Length = 52
	boxInset  vg.Length = 8
	arrowRoom vg.Length = 56 // to the left of the boxes
	arrowHead vg.Length = 6
)

const paintMarked paint = 6

func graphFigure(g Graph) (figure, error) {
	f := figure{Title: g.Title, Caption: g.Caption}
	var plain, marked bool
	for _, a := range g.Arrows {
		plain, marked = plain || !a.Marked, marked || a.Marked
	}
	if marked {
		f.Legend = append(f.Legend, legendKey{g.Marked, paintMarked.String()})
	}
	if plain {
		f.Legend = append(f.Legend, legendKey{g.Plain, paintMuted.String()})
	}
	p := newPlot()
	p.HideAxes()
	p.X.Padding, p.Y.Padding = 0, 0
	p.Add(graphPlotter(g))
	var err error
	f.SVG, err = svg(p, boxPitch*vg.Length(len(g.Boxes))+boxInset)
	return f, err
}

type graphPlotter Graph

func stroke(marked bool) draw.LineStyle {
	if marked {
		return draw.LineStyle{Color: paintMarked, Width: 2.5}
	}
	return draw.LineStyle{Color: paintMuted, Width: 1}
}

func (g graphPlotter) Plot(c draw.Canvas, _ *plot.Plot) {
	left, right := c.Min.X+arrowRoom, c.Max.X
	top := func(i int) vg.Length { return c.Max.Y - 2 - boxPitch*vg.Length(i) }
	for i, b := range g.Boxes {
		high, low := top(i), top(i)-boxHeight
		c.StrokeLines(stroke(b.Marked), []vg.Point{{X: left, Y: high}, {X: right, Y: high}, {X: right, Y: low}, {X: left, Y: low}, {X: left, Y: high}})
		heading, text, width := boldStyle(paintInk), textStyle(paintInk), right-left-2*boxInset
		c.FillText(heading, vg.Point{X: left + boxInset, Y: high - 19}, fit(b.Heading, heading, width))
		c.FillText(text, vg.Point{X: left + boxInset, Y: high - 36}, fit(b.Text, text, width))
	}
	for _, a := range g.Arrows {
		// An arrow leaves a box low and enters one high. The longer it is, the wider it swings.
		from, to := vg.Point{X: left, Y: top(a.From) - 0.72*boxHeight}, vg.Point{X: left - arrowHead, Y: top(a.To) - 0.28*boxHeight}
		swing := left - min(arrowRoom*1.3, vg.Length(18+2.4*math.Sqrt(math.Abs(float64(from.Y-to.Y)))))
		var path vg.Path
		path.Move(from)
		path.CubeTo(vg.Point{X: swing, Y: from.Y}, vg.Point{X: swing, Y: to.Y}, to)
		style := stroke(a.Marked)
		c.SetLineStyle(style)
		c.Stroke(path)
		c.FillPolygon(style.Color, []vg.Point{{X: left, Y: to.Y}, {X: to.X - 1, Y: to.Y + 4}, {X: to.X - 1, Y: to.Y - 4}})
	}
}
