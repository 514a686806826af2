package report_test

import (
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

func load(t *testing.T, name string) *result.Set {
	t.Helper()
	set, err := result.Load(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func render(t *testing.T, renderer func(io.Writer, *report.Document) error, doc *report.Document) string {
	t.Helper()
	var out strings.Builder
	if err := renderer(&out, doc); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func compare(t *testing.T, first *report.Document, later ...*report.Document) *report.Document {
	t.Helper()
	doc, err := report.Compare(first, later...)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func compareBy(t *testing.T, key string, set *result.Set) *report.Document {
	t.Helper()
	all, runs, err := result.Query{By: key}.Split(set)
	if err != nil {
		t.Fatal(err)
	}
	doc, err := report.CompareBy(key, all, runs)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

// sampleDocuments returns one document of each kind.
func sampleDocuments(t *testing.T) map[string]*report.Document {
	before, after := report.Benchmarks(load(t, "old.txt")), report.Benchmarks(load(t, "new.txt"))
	return map[string]*report.Document{
		"plain":      before,
		"comparison": compare(t, before, after),
		"by key":     compareBy(t, "/format", before.Set),
		"awkward":    awkwardDocument(),
	}
}

// markup would run, fetch or recolour something if it were not kept as text.
const markup = "<script>console.log(1)</script><img src=x>\"'\x1b[31m"

// awkwardDocument has markup in every string, words that cannot wrap, ragged
// tables and values that an axis cannot hold.
func awkwardDocument() *report.Document {
	long := strings.Repeat("Unbroken", 20)
	around := func(v float64) result.Summary { return result.Summary{Median: v, Low: 0.8 * v, High: 1.3 * v, N: 8} }
	points := []report.Point{
		{Label: markup, X: 1, Y: around(3), Highlight: true},
		{Label: long, X: 10, Y: result.Summary{Median: 4e9, Low: -5, High: 5e9, N: 8}},
		{Label: "unmeasured", X: 100, Y: result.Summarize(nil, result.Confidence)},
		{Label: "one sample", X: 1000, Y: result.Summarize([]float64{70}, result.Confidence)},
	}
	signed := []report.Point{{Label: "a", X: -1, Y: result.Summary{Median: -20}}, {Label: "b", X: 0}, {Label: "c", X: 2.5, Y: around(5)}}
	marks := []report.Mark{{Label: markup, Value: 50}, {Label: "near", Value: 55}, {Label: long, Value: 10, OnX: true}, {Value: math.NaN()}}

	var plots []report.Plot
	for _, kind := range []report.PlotKind{report.Bars, report.Lines} {
		axis := report.Axis{Label: markup + long, Unit: "ns/op", Log: true}
		plots = append(plots,
			report.Plot{Kind: kind, Title: markup, Caption: long, X: report.Axis{Label: long, Log: true}, Y: axis, Marks: marks, Series: []report.Series{
				{Name: markup, Points: points},
				{Name: long, Style: report.Published, Points: points[:1]},
				{Style: report.Fitted, Points: points},
			}},
			report.Plot{Kind: kind, Title: "zero and below, on a log scale", X: axis, Y: axis, Series: []report.Series{{Points: signed}}},
			report.Plot{Kind: kind, Title: "a lone zero", Series: []report.Series{{Points: signed[1:2]}}},
			report.Plot{Kind: kind, Title: "a lone point", X: axis, Y: axis, Series: []report.Series{{Points: points[3:]}}},
			report.Plot{Kind: kind, Title: "nothing", Series: []report.Series{{Points: points[2:3]}}},
		)
	}
	wide := report.Table{Title: markup, Columns: []string{markup}, Rows: []report.Row{{Cells: []report.Cell{report.Text(long)}, Highlight: true}, {}}}
	for range 9 {
		wide.Columns = append(wide.Columns, "a heading of several words")
		wide.Rows[0].Cells = append(wide.Rows[0].Cells, report.Measured(around(1234567), "B/op"))
	}
	words := report.Table{Rows: []report.Row{{Cells: []report.Cell{report.Text(markup), report.Text(long)}}}}
	headings := report.Table{Columns: []string{"case", "goroutines", "collections", "allocations", "time", "p"}, Rows: []report.Row{{Cells: slices.Repeat([]report.Cell{report.Number(5, "ns")}, 6)}}}
	return &report.Document{
		Title: markup, Subtitle: long,
		Facts:    []report.Fact{{Name: markup, Value: long}},
		Warnings: []string{markup + long},
		Advice:   []report.Advice{{Topic: markup, Figure: long, Text: markup + long, Code: markup}},
		Claims: []report.Claim{
			{ID: markup, Experiment: markup, Statement: long, Source: markup, Rule: markup, Verdict: verdict.Holds, Reason: markup + long},
			{ID: "orphan", Experiment: "absent", Verdict: verdict.Untested},
		},
		Sections: []report.Section{
			{ID: markup, Title: markup, Question: long, Plots: plots, Tables: []report.Table{wide, words, headings, {}}, Notes: []string{markup}, Method: []string{markup}},
			{},
		},
		Method:  []string{markup},
		Sources: []report.Source{{Key: "A", Title: markup, Details: long}},
	}
}
