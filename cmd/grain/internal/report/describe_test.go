package report_test

import (
	"fmt"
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

func TestGeomeans(t *testing.T) {
	type geomean struct {
		Unit              string
		Config            map[string]string
		Geomean, Old, New float64
		Benchmarks        int
	}
	run := func(a, b int) *report.Document {
		return report.Benchmarks(read(t, fmt.Sprintf("mode: x\nBenchmarkA 1 %d ns/op 0 B/op\nBenchmarkB 1 %d ns/op 7 B/op\nmode: y\nBenchmarkA 1 9 ns/op\n", a, b)))
	}
	describe := func(means []geomean) (text string) {
		for _, g := range means {
			text += fmt.Sprintf("%s %s: %.3g %.3g %.3g of %d; ", g.Unit, g.Config["mode"], g.Geomean, g.Old, g.New, g.Benchmarks)
		}
		return text
	}

	alone := decode[struct{ Geomeans []geomean }](t, render(t, report.JSON, run(2, 8))).Geomeans
	if got, want := describe(alone), "ns/op x: 4 0 0 of 2; B/op x: 7 0 0 of 1; ns/op y: 9 0 0 of 1; "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	doc := compare(t, run(2, 8), run(4, 16))
	both := decode[struct {
		Comparisons []struct{ Geomeans []geomean }
	}](t, render(t, report.JSON, doc)).Comparisons[0].Geomeans
	if got, want := describe(both[:1]), "ns/op x: 0 4 8 of 2; "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	mustContain(t, render(t, report.Markdown, doc), "| time/op, mode: x | 4 ns | 8 ns | +100% | 2 |", "| bytes/op, mode: x | 7 B | 7 B | 0% | 1 of 2 |")
}

func TestGateJudgesEachUnit(t *testing.T) {
	run := func(line, more string) *report.Document {
		return report.Benchmarks(read(t, strings.Repeat(line+"\n", 5)+more))
	}
	doc := compare(t,
		run("BenchmarkA 1 100 ns/op 100 MB/s 0 B/op 9 allocs/op 1 hits", "BenchmarkGone 1 5 ns/op\nBenchmarkOnce 1 5 ns/op\n"),
		run("BenchmarkA 1 110 ns/op 80 MB/s 8 B/op 1 allocs/op 2 hits", "BenchmarkOnce 1 50 ns/op\n"))
	worse := doc.ApplyGate(10, nil).Worse
	if want := []string{"A (MB/s) in input: 100 MB/s to 80 MB/s, -20%", "A (B/op) in input: 0 B to 8 B, from 0"}; !slices.Equal(worse, want) {
		t.Errorf("worse are %q, want %q", worse, want)
	}
	mustContain(t, strings.Join(doc.Warnings, "\n"), "input: Once (ns/op)", "whether the change is good: A (hits)", "missing from input: Gone")
}
