package report

import (
	"fmt"
	"html/template"
	"image/color"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A plot is drawn once and scaled, so its type must be legible on a phone and
// not loud in half of a wide page.
const (
	plotWidth vg.Length = 400
	fontSize  vg.Length = 12
)

// A paint is a colour of the style sheet, which has a light and a dark value
// for each. gonum writes fixed colours, so a paint is drawn as #0000NN and svg
// then puts the variable in its place.
type paint uint8

const seriesPaints = 8 // --c0 to --c7

const (
	paintInk paint = seriesPaints + iota
	paintMuted
	paintGrid
	paintCard
	paintHighlight paint = 1
)

func (p paint) RGBA() (r, g, b, a uint32) { return color.RGBA{B: uint8(p) + 1, A: 0xff}.RGBA() }

func (p paint) String() string {
	if p < seriesPaints {
		return fmt.Sprintf("c%d", p)
	}
	return [...]string{"ink", "muted", "grid", "card"}[p-seriesPaints]
}

// A figure is a Plot ready for the page. Its title, legend and axis labels
// are HTML, which wraps and cannot overlap the data.
type figure struct {
	Title, Caption  string
	Upright, Across string // the axis labels
	Legend          []legendKey
	SVG             template.HTML
}

type legendKey struct{ Name, Class string }

// newFigure draws a plot that drawable has left something in.
func newFigure(p Plot) (figure, error) {
	f := figure{Title: p.Title, Caption: p.Caption}
	paints := paintSeries(p.Series)
	var err error
	if p.Kind == Bars {
		f.Across = p.Y.title()
		f.SVG, err = drawBars(p, paints)
	} else {
		f.Upright, f.Across = p.Y.title(), p.X.title()
		f.SVG, err = drawLines(p, paints)
	}
	if len(p.Series) == 1 && p.Series[0].Style == Ours {
		return f, err
	}
	for i, s := range p.Series {
		key := legendKey{s.Name, paints[i].String()}
		switch {
		case s.Style == Published:
			key = legendKey{qualified(s.Name, "published"), key.Class + " hollow"}
		case s.Style == Fitted:
			key = legendKey{qualified(s.Name, "fit"), key.Class + " dashed"}
		case s.Name == "":
			key.Name = "this machine"
		}
		if p.Kind == Lines && s.Style != Fitted {
			key.Class += " " + markerOf(s, paints[i]).name
		}
		f.Legend = append(f.Legend, key)
	}
	return f, err
}

// qualified adds word to a series' name, unless the name has it.
func qualified(name, word string) string {
	if name == "" {
		return word
	}
	if strings.Contains(strings.ToLower(name), word) {
		return name
	}
	return name + ", " + word
}

// paintSeries gives series of one name one colour. Where a single series is
// ours, what it is compared with is grey.
func paintSeries(series []Series) []paint {
	var names []string
	for _, s := range series {
		if s.Style == Ours && !slices.Contains(names, s.Name) {
			names = append(names, s.Name)
		}
	}
	alone := len(names) == 1 && len(series) == 2
	paints := make([]paint, len(series))
	for i, s := range series {
		at := slices.Index(names, s.Name)
		if alone && s.Style != Ours {
			paints[i] = paintMuted
			continue
		}
		if at < 0 {
			at, names = len(names), append(names, s.Name)
		}
		paints[i] = paint(at % seriesPaints)
	}
	return paints
}

// drawable returns the plot without the points that have no place on its axes,
// and without series that are then empty. An axis is made linear if a measured
// value, such as zero allocations, would be lost to its logarithm.
func (p Plot) drawable() Plot {
	var kept []Series
	for _, s := range p.Series {
		s.Points = slices.DeleteFunc(slices.Clone(s.Points), func(pt Point) bool {
			return !plottable(pt.Y.Median) || !plottable(pt.X)
		})
		for _, pt := range s.Points {
			p.X.Log = p.X.Log && (pt.X >= tiny || s.Style == Fitted)
			p.Y.Log = p.Y.Log && (pt.Y.Median >= tiny || s.Style == Fitted)
		}
		kept = append(kept, s)
	}
	for i, s := range kept {
		kept[i].Points = slices.DeleteFunc(s.Points, func(pt Point) bool { return !p.X.holds(pt.X) || !p.Y.holds(pt.Y.Median) })
	}
	p.Series = slices.DeleteFunc(kept, func(s Series) bool { return len(s.Points) == 0 })
	p.Marks = slices.DeleteFunc(slices.Clone(p.Marks), func(m Mark) bool {
		if m.OnX && p.Kind == Lines {
			return !p.X.holds(m.Value)
		}
		return !p.Y.holds(m.Value)
	})
	return p
}

// Beyond these sizes the arithmetic of an axis would overflow.
const (
	tiny = 1e-120
	huge = 1e120
)

func plottable(v float64) bool { return math.Abs(v) <= huge }

func (a Axis) holds(v float64) bool { return plottable(v) && (!a.Log || v >= tiny) }

// interval returns the ends of a point's whisker, as far as the axis can show
// them.
func (a Axis) interval(pt Point) (low, high float64) {
	low, high = pt.Y.Median, pt.Y.Median
	if pt.Y.HasInterval() && a.holds(pt.Y.Low) {
		low = pt.Y.Low
	}
	if pt.Y.HasInterval() && a.holds(pt.Y.High) {
		high = pt.Y.High
	}
	return low, high
}

func textStyle(p paint) text.Style {
	return text.Style{
		Color:   p,
		Font:    font.Font{Typeface: "Liberation", Variant: "Sans", Size: fontSize},
		Handler: plot.DefaultTextHandler,
	}
}

func boldStyle(p paint) text.Style {
	style := textStyle(p)
	style.Font.Weight = xfont.WeightBold
	return style
}

// fit shortens a label to a width, from the middle: names differ at their ends.
func fit(label string, style text.Style, width vg.Length) string {
	const longest = 200 // more than any width takes
	runes := []rune(printable(label))
	label = string(runes)
	for keep := min(len(runes), longest); keep > 2 && (len(label) > 4*longest || style.Width(label) > width); keep-- {
		label = string(runes[:keep/2]) + "…" + string(runes[len(runes)-keep/2:])
	}
	return label
}

func markStyle() draw.LineStyle {
	return draw.LineStyle{Color: paintMuted, Width: 1, Dashes: []vg.Length{2, 3}}
}

var (
	styleAttribute = regexp.MustCompile(`style="[^"]*"`)
	fixedStyle     = regexp.MustCompile(`#0000[0-9A-F]{2}|font-family:[^;]*;|font-(?:variant|weight|style):normal;`)
)

// A measuringCanvas notes how wide each text is in the font of the layout.
type measuringCanvas struct {
	*vgsvg.Canvas
	widths []vg.Length
}

func (c *measuringCanvas) FillString(face font.Face, at vg.Point, text string) {
	c.widths = append(c.widths, face.Width(text))
	c.Canvas.FillString(face, at, text)
}

// fixWidths makes the browser fit each text to its width, so that a reader who
// lacks that font sees no label clipped or on top of another.
func (c *measuringCanvas) fixWidths(body string) string {
	parts := strings.Split(body, "<text ")
	for i, width := range c.widths {
		parts[i+1] = fmt.Sprintf(`textLength="%.1f" lengthAdjust="spacingAndGlyphs" `, width) + parts[i+1]
	}
	return strings.Join(parts, "<text ")
}

// svg draws p as an element for the page.
func svg(p *plot.Plot, height vg.Length) (template.HTML, error) {
	const margin = 4
	canvas := &measuringCanvas{Canvas: vgsvg.New(plotWidth, height)}
	p.Draw(draw.Crop(draw.New(canvas), margin, -margin, margin, -margin))
	var out strings.Builder
	if _, err := canvas.WriteTo(&out); err != nil {
		return "", err
	}
	_, body, _ := strings.Cut(out.String(), "<g ") // drop the prologue of a file
	// vgsvg escapes quotes in text, so only its own attributes match.
	body = styleAttribute.ReplaceAllStringFunc(body, func(attribute string) string {
		return fixedStyle.ReplaceAllStringFunc(attribute, func(fixed string) string {
			if n, err := strconv.ParseUint(fixed[1:], 16, 8); err == nil && n > 0 {
				return "var(--" + paint(n-1).String() + ")"
			}
			return ""
		})
	})
	return template.HTML(fmt.Sprintf(`<svg viewBox="0 0 %.0f %.0f"><g %s`, plotWidth, height, canvas.fixWidths(body))), nil
}
