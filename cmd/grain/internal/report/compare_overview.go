package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// headings names the runs above their columns.
func (l lineup) headings() []string {
	if l.key == "" && len(l.runs) == 2 {
		return []string{"old", "new"}
	}
	var names []string
	for _, run := range l.runs {
		names = append(names, run.Set.Source)
	}
	return names
}

// overview sets the runs side by side and plots the largest changes.
func (l lineup) overview() Section {
	section := Section{Title: "What changed", Plots: []Plot{l.largestChanges()}}
	headings := l.headings()
	for i, c := range l.comparisons {
		if len(c.verdicts) == 0 {
			continue
		}
		t := Table{Title: "Verdicts that changed", Columns: []string{"claim", "experiment", headings[0], headings[i+1]}}
		for _, v := range c.verdicts {
			reversed := v.Old == verdict.Holds && v.New == verdict.Differs || v.Old == verdict.Differs && v.New == verdict.Holds
			t.Rows = append(t.Rows, Row{[]Cell{Text(v.ID), Text(v.Experiment), Text(string(v.Old)), Text(string(v.New))}, reversed})
		}
		section.Tables = append(section.Tables, t)
	}
	section.Tables = append(section.Tables, l.geomeansTable(), l.runsTable())
	if len(l.comparisons) == 1 {
		c := l.comparisons[0]
		for i, only := range [][]*result.Series{c.OnlyOld, c.OnlyNew} {
			if len(only) > 0 {
				section.Notes = append(section.Notes, fmt.Sprintf("Only in the %s run: %s.", headings[i], c.someNames(only)))
			}
		}
	}
	return section
}

func (c comparison) someNames(series []*result.Series) string {
	const listed = 5
	var names []string
	for _, s := range series[:min(len(series), listed)] {
		names = append(names, seriesName(s, c.manyPackages()))
	}
	if more := len(series) - listed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

// runsTable lists the facts of the runs, and marks those that differ. Of the
// values of a key it lists only those, since the rest head the report.
func (l lineup) runsTable() Table {
	t := Table{Title: "The runs", Columns: slices.Concat([]string{""}, l.headings())}
	if l.key == "" && len(l.runs) == 2 {
		t.Rows = []Row{{Cells: []Cell{Text("File"), Text(l.runs[0].Set.Source), Text(l.runs[1].Set.Source)}}}
	}
	facts := make([][]Fact, len(l.runs))
	for i, run := range l.runs {
		facts[i] = slices.Clone(run.Facts)
		for _, tuning := range run.Tunings {
			facts[i] = append(facts[i], Fact{"Workers for " + tuning.Name, digits(float64(tuning.Workers))})
		}
	}
	for _, same := range groupBy(slices.Concat(facts...), func(f Fact) string { return f.Name }) {
		row := Row{Cells: []Cell{Text(same[0].Name)}}
		for _, own := range facts {
			cell := Text(missing)
			if at := slices.IndexFunc(own, func(f Fact) bool { return f.Name == same[0].Name }); at >= 0 {
				cell = Text(own[at].Value)
			}
			row.Cells = append(row.Cells, cell)
			row.Highlight = row.Highlight || cell != row.Cells[1]
		}
		if l.key == "" || row.Highlight {
			t.Rows = append(t.Rows, row)
		}
	}
	return t
}

func (l lineup) largestChanges() Plot {
	const shown = 12
	var points []Point
	for _, c := range l.comparisons {
		for _, ch := range c.where(func(ch result.Change) bool { return ch.Significant && ch.Ratio() > 0 && ch.Old.Median > 0 }) {
			pt := Point{Label: benchmarkName(ch.After, c.manyPackages()) + ", " + withVariant(ch.After.Unit, ch.After), Y: result.Summary{Median: ch.Ratio()}}
			if ch.Old.HasInterval() && ch.New.HasInterval() && ch.Old.Low > 0 {
				pt.Y.Low, pt.Y.High, pt.Y.N = ch.New.Low/ch.Old.High, ch.New.High/ch.Old.Low, ch.New.N
			}
			if len(l.comparisons) > 1 {
				pt.Label += ", " + c.after.Set.Source
			}
			points = append(points, pt)
		}
	}
	slices.SortStableFunc(points, func(a, b Point) int {
		return cmp.Compare(math.Abs(math.Log(b.Y.Median)), math.Abs(math.Log(a.Y.Median)))
	})
	headings := l.headings()
	if len(headings) > 2 {
		headings[1] = "each"
	}
	p := Plot{
		Title:   "The largest significant changes",
		Caption: "Each whisker spans every ratio that the intervals of the two runs allow.",
		Y:       Axis{Label: headings[1] + " / " + headings[0], Unit: "x"},
		Series:  []Series{{Points: points[:min(len(points), shown)]}},
		Marks:   []Mark{{Label: "no change", Value: 1}},
	}
	p.Y.Log = len(points) > 0 && spansDecades(p, func(pt Point) float64 { return pt.Y.Median })
	return p
}
