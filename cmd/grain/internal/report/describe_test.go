package report_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

func TestBenchmarksChoosesPlots(t *testing.T) {
	doc := report.Benchmarks(load(t, "old.txt"))
	if len(doc.Sections) != 3 {
		t.Fatalf("%d sections, want the geomeans, Encode and the rest", len(doc.Sections))
	}
	lines := doc.Sections[1].Plots[0]
	if lines.Kind != report.Lines || lines.X.Label != "size" || !lines.X.Log || !lines.Y.Log || len(lines.Series) != 3 ||
		lines.Series[1].Name != "format=gob" || lines.Series[1].Points[3].X != 10000 {
		t.Errorf("Encode is not plotted by size, a line for each format: %+v", lines)
	}
	if bars := doc.Sections[2].Plots[0]; bars.Kind != report.Bars || len(bars.Series[0].Points) != 3 {
		t.Errorf("the other benchmarks are not three bars: %+v", bars)
	}
}

func TestBenchmarksShowsEveryUnitAndPackage(t *testing.T) {
	doc := report.Benchmarks(read(t, `pkg: one
BenchmarkA 1 11 ns/op 22 a 33 b 44 c 55 d
pkg: two
BenchmarkA 1 66 ns/op
`))
	mustContain(t, render(t, report.Terminal, doc), "in one", "11 ns", "22", "33", "44", "55", "in two", "66 ns", "-count=10")
}

type comparisonJSON struct {
	Comparisons []struct {
		Changes []struct {
			Name, Unit  string
			Ratio       *float64
			Significant bool
		}
		Verdicts []map[string]string
	}
}

func TestCompareFindsWhatChanged(t *testing.T) {
	before, after := report.Benchmarks(load(t, "old.txt")), report.Benchmarks(load(t, "new.txt"))
	before.Claims = []report.Claim{{ID: "kept", Verdict: verdict.Holds}, {ID: "flipped", Experiment: "e", Verdict: verdict.Holds}}
	after.Claims = []report.Claim{{ID: "kept", Verdict: verdict.Holds}, {ID: "flipped", Experiment: "e", Verdict: verdict.Differs}}
	doc := compare(t, before, after, before)

	got := decode[comparisonJSON](t, render(t, report.JSON, doc)).Comparisons
	if len(got) != 2 {
		t.Fatalf("%d comparisons of three runs, want 2", len(got))
	}
	if want := []map[string]string{{"id": "flipped", "experiment": "e", "old": "holds", "new": "differs"}}; !reflect.DeepEqual(got[0].Verdicts, want) {
		t.Errorf("changed verdicts are %v, want %v", got[0].Verdicts, want)
	}
	var changed []string
	for _, c := range got[0].Changes {
		if c.Significant && c.Unit == "ns/op" {
			changed = append(changed, c.Name)
		}
	}
	if !slices.Contains(changed, "Parse-8") || slices.Contains(changed, "Hash-8") {
		t.Errorf("Parse is 30%% slower and Hash the same, but the changes are %v", changed)
	}
	for _, c := range got[1].Changes {
		if c.Significant || *c.Ratio != 1 {
			t.Errorf("%s %s differs from itself", c.Name, c.Unit)
		}
	}
	mustContain(t, render(t, report.Terminal, doc), "Verdicts that changed", "flipped", "+27.6%", "-26.4%", "~")
}

func TestCompareExplainsWhatItCannot(t *testing.T) {
	run := func(text string) *report.Document { return report.Benchmarks(read(t, text)) }
	zero, some := strings.Repeat("BenchmarkZ 1 0 B/op\n", 5), strings.Repeat("BenchmarkZ 1 8 B/op\n", 5)
	doc := compare(t, run(zero+"BenchmarkA 1 5 ns/op\nBenchmarkGone 1 5 ns/op\n"), run(some+"BenchmarkA 1 50 ns/op\nBenchmarkAdded 1 5 ns/op\n"))
	mustContain(t, render(t, report.Terminal, doc), "from 0", "too few samples", "old run: Gone", "new run: Added")

	if _, err := report.Compare(run(zero), run("BenchmarkA 1 5 ns/op\n")); err == nil || !strings.Contains(err.Error(), "no benchmark in common") {
		t.Errorf("comparing unrelated runs: %v", err)
	}
}
