package report_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

func read(t *testing.T, text string) *result.Set {
	t.Helper()
	set, err := result.Read(strings.NewReader(text), "input")
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func TestTerminalFitsAndHasNoEscapes(t *testing.T) {
	t.Setenv("CLICOLOR_FORCE", "")
	for name, doc := range sampleDocuments(t) {
		for line := range strings.Lines(render(t, report.Terminal, doc)) {
			if ansi.StringWidth(line) > 100 || strings.Contains(line, "\x1b") {
				t.Errorf("%s: line is too wide or has an escape: %q", name, line)
			}
		}
	}
}

func TestTerminalTable(t *testing.T) {
	doc := &report.Document{Sections: []report.Section{{Title: "Shapes", Tables: []report.Table{{
		Columns: []string{"shape", "time", "note"},
		Rows: []report.Row{
			{Cells: []report.Cell{report.Text("pool"), report.Measured(result.Summary{Median: 96, Low: 90, High: 99, N: 7}, "ns"), report.Text("shared")}},
			{Cells: []report.Cell{report.Text("grain.For"), report.Number(1250, "ns")}, Highlight: true},
		},
	}}}}}
	const want = `
Shapes

  shape         time      note
  ──────────────────────────────
  pool         96 ns ±7%  shared
> grain.For  1.25 µs
`
	if got := ansi.Strip(render(t, report.Terminal, doc)); got != want {
		t.Errorf("got:%swant:%s", got, want)
	}
}

func TestTerminalKeepsColumnsThatDoNotFit(t *testing.T) {
	if got := strings.Count(render(t, report.Terminal, awkwardDocument()), "1.23 MB"); got != 9 {
		t.Errorf("%d of the wide table's 9 figures are shown", got)
	}
}

func TestNoColor(t *testing.T) {
	doc := &report.Document{Title: "Title"}
	t.Setenv("CLICOLOR_FORCE", "1")
	t.Setenv("TERM", "xterm")
	for value, want := range map[string]bool{"": true, "1": false, "yes please": false} {
		t.Setenv("NO_COLOR", value)
		if got := strings.Contains(render(t, report.Terminal, doc), "\x1b["); got != want {
			t.Errorf("with NO_COLOR=%q, colour is %v", value, got)
		}
	}
}

func TestJSON(t *testing.T) {
	var input strings.Builder
	for i := range 7 {
		fmt.Fprintf(&input, "BenchmarkMany-2 10 %d ns/op\n", 100+i)
	}
	doc := &report.Document{
		Title:   "t",
		Set:     read(t, input.String()+"BenchmarkOne-2 10 1.5 MB/s\n"),
		Claims:  []report.Claim{{ID: "c", Experiment: "e", Rule: "a / b > 2", Verdict: verdict.Differs, Reason: "1.1"}},
		Tunings: []report.Tuning{{Name: "Resize", Workers: 12}},
	}
	const want = `{"title": "t", "facts": [], "warnings": [], "summary": [],
		"advice": [{"name": "Resize", "workers": 12}],
		"claims": [{"id": "c", "experiment": "e", "rule": "a / b > 2", "verdict": "differs", "reason": "1.1"}],
		"results": [
			{"name": "Many-2", "unit": "ns/op", "median": 103, "low": 100, "high": 106, "samples": 7},
			{"name": "One-2", "unit": "MB/s", "median": 1.5, "low": null, "high": null, "samples": 1}]}`
	if got := render(t, report.JSON, doc); !reflect.DeepEqual(decode[any](t, got), decode[any](t, want)) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestMarkupStaysText(t *testing.T) {
	named := report.Benchmarks(read(t, "Benchmark<script> 10 5 ns/op\nBenchmarkB 10 5 ns/op 1 <img>/op\n"))
	for _, doc := range []*report.Document{named, compare(t, named, named), awkwardDocument()} {
		page := render(t, report.HTML, doc)
		mustContain(t, page, "&lt;script&gt;")
		if strings.Contains(page, "<script") || strings.Contains(page, "<img") {
			t.Errorf("%q: the page has markup from its input", doc.Title)
		}
	}
}

func TestLongPageSaysWhatItLeavesOut(t *testing.T) {
	var input strings.Builder
	for i := range 3500 {
		fmt.Fprintf(&input, "BenchmarkN%d 10 %d ns/op\n", i, i+1)
	}
	doc := report.Benchmarks(read(t, input.String()))
	page := render(t, report.HTML, doc)
	mustContain(t, page, "the first 3,000 of 3,501 table rows", "The first 24 of 3,500", ">N2998<")
	if strings.Contains(page, ">N2999<") {
		t.Error("the page goes past its limit")
	}
	mustContain(t, render(t, report.Terminal, doc), "N3499")
}

func TestPublishNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	var stderr strings.Builder
	for _, title := range []string{"first", "second"} {
		if err := report.Publish(&report.Document{Title: title}, report.Output{Dir: dir, Stdout: io.Discard, Stderr: &stderr}); err != nil {
			t.Fatal(err)
		}
	}
	for name, title := range map[string]string{"report.html": "first", "report-2.html": "second"} {
		page, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		mustContain(t, string(page), "<title>"+title+"</title>")
		mustContain(t, stderr.String(), name)
	}
}

func TestPublishPrintsWhenThePageCannotBeSaved(t *testing.T) {
	var stdout strings.Builder
	out := report.Output{Dir: filepath.Join(t.TempDir(), "gone"), Stdout: &stdout, Stderr: io.Discard}
	if err := report.Publish(&report.Document{Title: "findings"}, out); err == nil {
		t.Error("no error for a folder that does not exist")
	}
	mustContain(t, stdout.String(), "findings")
}

// FuzzReport checks that whatever can be read can also be shown and compared.
func FuzzReport(f *testing.F) {
	f.Add("BenchmarkA/n=1 1 5 ns/op\nBenchmarkA/n=2 1 0 ns/op\nBenchmarkA/n=900 1 1e99 ns/op 3 x\n", "BenchmarkA/n=2 1 7 ns/op\n")
	f.Add(strings.Repeat("BenchmarkA-2 1 1e-300 ns/op -4 B/op\n", 6), strings.Repeat("BenchmarkA-8 1 1e99 ns/op 4 B/op\n", 6))
	f.Fuzz(func(t *testing.T, before, after string) {
		var docs []*report.Document
		for _, text := range []string{before, after} {
			set, err := result.Read(strings.NewReader(text), "input")
			if err != nil {
				return
			}
			docs = append(docs, report.Benchmarks(set))
		}
		if doc, err := report.Compare(docs[0], docs[1]); err == nil {
			docs[1] = doc
		}
		if all, runs, err := (result.Query{By: "n"}).Split(docs[0].Set); err == nil {
			if doc, err := report.CompareBy("n", all, runs); err == nil {
				docs = append(docs, doc)
			}
		}
		for _, doc := range docs {
			render(t, report.Terminal, doc)
			render(t, report.HTML, doc)
			render(t, report.Markdown, doc)
			decode[any](t, render(t, report.JSON, doc))
		}
	})
}

func BenchmarkReport(b *testing.B) {
	for _, names := range []int{10, 100_000} {
		var input strings.Builder
		for i := range 100_000 {
			fmt.Fprintf(&input, "BenchmarkSort/case=%d-8\t1000\t%d ns/op\t64 B/op\t2 allocs/op\n", i%names, 1000+i%977)
		}
		b.Run(fmt.Sprintf("names=%d", names), func(b *testing.B) {
			for b.Loop() {
				set, err := result.Read(strings.NewReader(input.String()), "input")
				if err == nil {
					err = report.Publish(report.Benchmarks(set), report.Output{Dir: b.TempDir(), Stdout: io.Discard, Stderr: io.Discard})
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
