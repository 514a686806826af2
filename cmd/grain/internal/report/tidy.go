package report

import (
	"slices"

	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// warnings returns the reader's warnings and the document's own, each once.
func (d *Document) warnings() []string {
	all := d.Warnings
	if d.Set != nil {
		all = slices.Concat(d.Set.Warnings, all)
	}
	var once []string
	for _, same := range groupBy(all, func(warning string) string { return warning }) {
		once = append(once, same[0])
	}
	return once
}

// squared returns the table with a cell in every column of every row.
func (t Table) squared() Table {
	width := max(len(t.Columns), 1)
	for _, row := range t.Rows {
		width = max(width, len(row.Cells))
	}
	t.Columns, t.Rows = extend(t.Columns, width), slices.Clone(t.Rows)
	for i, row := range t.Rows {
		t.Rows[i].Cells = extend(row.Cells, width)
	}
	return t
}

func extend[T any](items []T, n int) []T {
	return append(slices.Clip(items), make([]T, n-len(items))...)
}

// numeric reports whether a column of a squared table is one of figures. A word
// in the place of one, such as "skipped", is aligned with them.
func (t Table) numeric(column int) bool {
	return slices.ContainsFunc(t.Rows, func(r Row) bool { return r.Cells[column].Numeric })
}

// A verdictCount is how many claims have one verdict.
type verdictCount struct {
	Verdict verdict.Verdict
	Count   int
	Label   string // agrees with Count
}

// tally counts the verdicts that occur.
func tally(claims []Claim) []verdictCount {
	plural := map[verdict.Verdict]string{verdict.Holds: "hold", verdict.Differs: "differ"}
	var counts []verdictCount
	for _, v := range []verdict.Verdict{verdict.Holds, verdict.Differs, verdict.Inconclusive, verdict.Untested} {
		t := verdictCount{Verdict: v, Label: string(v)}
		for _, c := range claims {
			if c.Verdict == v {
				t.Count++
			}
		}
		if t.Count > 1 && plural[v] != "" {
			t.Label = plural[v]
		}
		if t.Count > 0 {
			counts = append(counts, t)
		}
	}
	return counts
}

// A claimGroup is the claims of one source.
type claimGroup struct {
	Title  string // empty for claims whose source is not listed
	Claims []Claim
}

// claimsBySource groups the claims, in the order of the sources.
func (d *Document) claimsBySource() []claimGroup {
	groups := make([]claimGroup, len(d.Sources)+1)
	for i, s := range d.Sources {
		groups[i+1].Title = s.Key + ". " + s.Title
	}
	for _, c := range d.Claims {
		group := &groups[1+slices.IndexFunc(d.Sources, func(s Source) bool { return s.Key == c.Source })]
		group.Claims = append(group.Claims, c)
	}
	return slices.DeleteFunc(groups, func(g claimGroup) bool { return len(g.Claims) == 0 })
}
