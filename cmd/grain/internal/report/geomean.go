package report

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// A geomean sums up one unit in one configuration, in one run or two.
type geomean struct {
	first    *result.Series // names the unit and the configuration
	old, new float64        // the same for one run
	n, of    int            // the benchmarks that are above zero, and all
}

func geomeans(changes []result.Change) []geomean {
	var means []geomean
	for _, group := range groupBy(changes, func(ch result.Change) string { return withVariant(ch.After.Unit, named(ch)) }) {
		var before, after []float64
		for _, ch := range group {
			if ch.Old.Median > 0 && ch.New.Median > 0 {
				before, after = append(before, ch.Old.Median), append(after, ch.New.Median)
			}
		}
		if len(after) > 0 {
			means = append(means, geomean{named(group[0]), stat.GeometricMean(before, nil), stat.GeometricMean(after, nil), len(after), len(group)})
		}
	}
	return means
}

// geomeansOf returns the geomeans of a single run.
func geomeansOf(set *result.Set) []geomean {
	unchanged := make([]result.Change, len(set.Series))
	for i, s := range set.Series {
		summary := s.Summary()
		unchanged[i] = result.Change{Before: s, After: s, Old: summary, New: summary}
	}
	return geomeans(unchanged)
}

// several reports whether a geomean is more than the median of one benchmark.
func (g geomean) several() bool { return g.of > 1 }

func (g geomean) label() Cell { return Text(withVariant(unitHeading(g.first.Unit), g.first)) }

func (g geomean) coverage() Cell {
	cell := Number(float64(g.n), "")
	if g.n < g.of {
		cell.Text = fmt.Sprintf("%s of %s", cell.Text, digits(float64(g.of)))
	}
	return cell
}

func geomeansSection(means []geomean) Section {
	t := Table{Columns: []string{"unit", "geomean", "benchmarks"}}
	for _, g := range means {
		t.Rows = append(t.Rows, Row{Cells: []Cell{g.label(), Number(g.new, g.first.Unit), g.coverage()}})
	}
	return Section{Title: "All together", Question: "The geometric mean of the medians that are above zero.", Tables: []Table{t}}
}

func (l lineup) geomeansTable() Table {
	headings := l.headings()
	t := Table{Title: "The geomean of each unit", Columns: []string{"unit", headings[0], headings[1], "change", "benchmarks"}}
	if len(l.runs) > 2 {
		t.Columns = []string{"unit", cmp.Or(l.key, "run"), "geomean", "against " + headings[0], "benchmarks"}
	}
	var rows []Row
	useful := false
	for i, c := range l.comparisons {
		for _, g := range geomeans(c.Changes) {
			useful = useful || g.several()
			change := Cell{Text: signedPercent(100 * (g.new/g.old - 1)), Numeric: true}
			cells := []Cell{g.label(), Number(g.old, g.first.Unit), Number(g.new, g.first.Unit), change, g.coverage()}
			if len(l.runs) > 2 {
				cells[1] = Text(headings[i+1])
			}
			rows = append(rows, Row{Cells: cells})
		}
	}
	if useful {
		t.Rows = slices.Concat(groupBy(rows, func(r Row) Cell { return r.Cells[0] })...)
	}
	return t
}
