package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// A lineupRow is one benchmark, in one unit, in every run.
type lineupRow struct {
	latest  *result.Series   // names the row
	series  []*result.Series // by run; nil where a run lacks it
	changes []*result.Change // by run; nil where there is nothing to compare
}

// rows keeps the order of the first run, and then adds what only later ones have.
func (l lineup) rows() []*lineupRow {
	type key struct{ pkg, name, unit string }
	var rows []*lineupRow
	add := func() *lineupRow {
		rows = append(rows, &lineupRow{series: make([]*result.Series, len(l.runs)), changes: make([]*result.Change, len(l.runs))})
		return rows[len(rows)-1]
	}
	inFirst, added := map[*result.Series]*lineupRow{}, map[key]*lineupRow{}
	for _, s := range l.runs[0].Set.Series {
		row := add()
		row.latest, row.series[0], inFirst[s] = s, s, row
	}
	for i, c := range l.comparisons {
		for _, ch := range c.Changes {
			row := inFirst[ch.Before]
			row.latest, row.series[i+1], row.changes[i+1] = named(ch), ch.After, &ch
		}
		for _, s := range c.OnlyNew {
			k := key{s.Package, s.Name, withVariant(s.Unit, s)}
			if added[k] == nil {
				added[k] = add()
			}
			added[k].latest, added[k].series[i+1] = s, s
		}
	}
	return rows
}

// named returns the side of a change that says more of its configuration.
func named(ch result.Change) *result.Series {
	if len(ch.Before.Variant) > len(ch.After.Variant) {
		return ch.Before
	}
	return ch.After
}

// details has a table for each unit: in a section for each experiment of a lab
// run, and otherwise in one for each configuration.
func (l lineup) details() []Section {
	title := func(row *lineupRow) string {
		if l.runs[len(l.runs)-1].Set.Kind == result.Plain {
			return withVariant("All benchmarks", row.latest)
		}
		return withVariant(family(row.latest.Name), row.latest)
	}
	withPackage := slices.ContainsFunc(l.comparisons, comparison.manyPackages)
	headings := l.headings()
	var sections []Section
	for _, group := range groupBy(l.rows(), title) {
		section := Section{Title: title(group[0])}
		for _, rows := range groupBy(group, func(row *lineupRow) string { return row.latest.Unit }) {
			heading := unitHeading(rows[0].latest.Unit)
			t := Table{Title: heading, Columns: []string{"benchmark", headings[0], headings[1], "change", "p"}}
			if len(l.runs) > 2 {
				t.Columns = []string{"benchmark", cmp.Or(l.key, "run"), heading, "against " + headings[0], "p"}
			}
			for _, row := range rows {
				t.Rows = append(t.Rows, row.tableRows(benchmarkName(row.latest, withPackage), headings)...)
			}
			section.Tables = append(section.Tables, t)
		}
		sections = append(sections, section)
	}
	return sections
}

// tableRows puts two runs side by side, and more one under another.
func (r *lineupRow) tableRows(name string, runs []string) []Row {
	measured := func(run int) Cell {
		if r.series[run] == nil {
			return Cell{Text: missing, Numeric: true}
		}
		return Measured(r.series[run].Summary(), r.latest.Unit)
	}
	row := func(ch *result.Change, cells ...Cell) Row {
		if ch == nil {
			return Row{Cells: cells}
		}
		return Row{append(cells, changeCell(*ch), pCell(*ch)), ch.Significant}
	}
	if len(runs) == 2 {
		return []Row{row(r.changes[1], Text(name), measured(0), measured(1))}
	}
	var rows []Row
	for i, run := range runs {
		if r.series[i] != nil {
			rows = append(rows, row(r.changes[i], Text(name), Text(run), measured(i)))
		}
	}
	return rows
}

func changeCell(ch result.Change) Cell {
	if !ch.Significant {
		return Cell{Text: "~", Numeric: true}
	}
	return Cell{Text: signedPercent(ch.Percent()), Detail: string(ch.Effect()), Numeric: true}
}

func signedPercent(percent float64) string {
	switch {
	case math.IsInf(percent, 0):
		return "from 0"
	case percent > 0:
		return "+" + Format(percent, "%")
	}
	return Format(percent, "%")
}

func pCell(ch result.Change) Cell {
	switch {
	case ch.Exact:
		return Cell{Text: "exact", Numeric: true}
	case ch.P < 0.001:
		return Cell{Text: "<0.001", Numeric: true}
	}
	return Cell{Text: fmt.Sprintf("%.3f", ch.P), Numeric: true}
}
