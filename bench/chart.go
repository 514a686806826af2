package main

import (
	"bytes"
	"cmp"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// A curve is one contender's cost for each of taskSizes.
type curve struct {
	name  string
	role  role
	costs []float64
}

// curves has every contender of the cost section once, in the order of the forms.
func curves(cost *section) []curve {
	var all []curve
	for _, form := range []string{"for", "pool", "run", "pipe"} {
		for _, c := range cost.find(form + "/" + taskSizes[0].name).contenders {
			if c.name == cancellable(grainFor).name || slices.ContainsFunc(all, func(seen curve) bool { return seen.name == c.name }) {
				continue
			}
			next := curve{name: c.name, role: c.role}
			for _, t := range taskSizes {
				next.costs = append(next.costs, cost.find(form+"/"+t.name).find(c.name).median(wallTime))
			}
			all = append(all, next)
		}
	}
	return all
}

func curveTable(all []curve) table {
	t := table{{"ns per task"}}
	for _, size := range taskSizes {
		t[0] = append(t[0], size.name)
	}
	for _, c := range all {
		line := []string{c.name}
		for _, cost := range c.costs {
			line = append(line, number(cost))
		}
		t = append(t, line)
	}
	return t
}

var (
	grainColors = []color.Color{rgb(0x08306b), rgb(0x1f78d1), rgb(0x00a6a6), rgb(0x6a3dc8)}
	peerColors  = []color.Color{rgb(0xd62728), rgb(0xe68a00), rgb(0x8c564b), rgb(0x7f7f7f), rgb(0xd6569f), rgb(0x7f8f00)}
)

func rgb(hex uint32) color.Color {
	return color.RGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: 0xff}
}

// chart draws cost per task against task size, which is the plain loop's cost, as SVG.
func chart(all []curve) ([]byte, error) {
	p := plot.New()
	p.X.Label.Text = "task size: ns in a plain loop"
	p.Y.Label.Text = "wall time per task, ns (lower is better)"
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 11}
	p.Legend.TextStyle.Font, p.Legend.ThumbnailWidth, p.Legend.Padding = sans, 36, 2
	p.Legend.XOffs, p.Legend.YOffs = -36, 6
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Scale, axis.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans, sans
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = rgb(0xe8e8e8), rgb(0xe8e8e8)
	p.Add(grid)

	taskSize := all[slices.IndexFunc(all, func(c curve) bool { return c.name == plainLoop.name })].costs
	drawn := map[role]int{}
	// The legend runs from top to bottom as the curves do at the left edge.
	for _, c := range slices.SortedFunc(slices.Values(all), func(a, b curve) int { return cmp.Compare(b.costs[0], a.costs[0]) }) {
		if c.role == aside {
			continue
		}
		points := make(plotter.XYs, len(c.costs))
		for i, cost := range c.costs {
			points[i] = plotter.XY{X: taskSize[i], Y: cost}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		nth := drawn[c.role]
		drawn[c.role]++
		switch c.role {
		case subject:
			line.Color, line.Width = grainColors[nth%len(grainColors)], 2.5
		case peer:
			line.Color, line.Dashes = peerColors[nth%len(peerColors)], plotutil.Dashes(nth/len(peerColors))
		default:
			line.Color, line.Dashes = color.Black, plotutil.Dashes(1)
		}
		marks.Color, marks.Shape, marks.Radius = line.Color, plotutil.Shape(nth), 3
		p.Add(line, marks)
		p.Legend.Add(c.name, line, marks)
	}
	p.X.Max *= 1.3 // Room for the last tick's label.
	p.Y.Max *= 1.3

	svg, err := p.WriterTo(9*vg.Inch, 6.5*vg.Inch, "svg")
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	_, err = svg.WriteTo(&b)
	return b.Bytes(), err
}
