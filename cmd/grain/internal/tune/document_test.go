package tune

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
)

func read(t *testing.T, text string) *result.Set {
	t.Helper()
	set, err := result.Read(strings.NewReader(text), "test")
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// lines returns a case's output from "go test -bench", one line for each cost.
func lines(name string, costs ...float64) string {
	var text strings.Builder
	for _, cost := range costs {
		fmt.Fprintf(&text, "Benchmark%s 1 %g ns/op 100 items/op %g ns/item\n", name, 100*cost, cost)
	}
	return text.String()
}

// The files in testdata/format1 were written by the first release. Never edit or
// regenerate them: every later version must give the same advice on them.
func TestKeptResultsGiveTheSameAdvice(t *testing.T) {
	for file, want := range map[string][]report.Tuning{
		"sweep.txt": {{Name: "BenchmarkAdd", Workers: 2}, {Name: "BenchmarkHash", Workers: 2}, {Name: "BenchmarkQuery", Workers: 12}},
		"url.txt":   {{Name: "http://127.0.0.1:18080/q", Workers: 14}},
	} {
		set, err := result.Load("testdata/format1/" + file)
		if err != nil {
			t.Fatal(err)
		}
		if got := Document(set).Tunings; !slices.Equal(got, want) || len(set.Warnings) > 0 {
			t.Errorf("%s gives %v with warnings %q, want %v", file, got, set.Warnings, want)
		}
	}
}

func TestChoosingACount(t *testing.T) {
	const loop, two, four = "X/shape=serial-4", "X/shape=pool/workers=2/batch=1-4", "X/shape=pool/workers=4/batch=1-4"
	steady := func(cost float64) []float64 { return slices.Repeat([]float64{cost}, 6) }
	shaky := func(cost float64) []float64 { return append(steady(cost)[:4], 0.8*cost, 1.2*cost) }
	for name, test := range map[string]struct {
		text    string
		workers int
		says    []string
	}{
		"within 5%":                 {lines(loop, 200) + lines(two, 104) + lines(four, 100), 2, []string{"One task takes 200 ns.", "provisional"}},
		"past 5%":                   {lines(loop, 200) + lines(two, steady(107)...) + lines(four, steady(100)...), 4, []string{"still rising"}},
		"past 5% in noise":          {lines(loop, 200) + lines(two, shaky(107)...) + lines(four, shaky(100)...), 2, []string{"varied widely"}},
		"past 10% in noise":         {lines(loop, 200) + lines(two, shaky(112)...) + lines(four, shaky(100)...), 4, nil},
		"serial within 5%":          {lines(loop, 104) + lines(two, 100), 1, nil},
		"a gain within the noise":   {lines(loop, 100, 140, 90, 130, 125, 95) + lines(two, 110, 85, 100, 90, 95, 105), 1, []string{"No gain is shown", "decide whether running it in parallel pays"}},
		"a small gain, once":        {lines(loop, 120) + lines(two, 100), 1, []string{"No gain is shown"}},
		"a small gain, steadily":    {lines(loop, steady(120)...) + lines(two, steady(100)...), 2, []string{"1.2 times as fast"}},
		"a large gain with a stall": {lines(loop, steady(190)...) + lines(two, 100, 100, 100, 100, 100, 300), 2, nil},
		"a loss within the noise":   {lines(loop, 200) + lines(two, 100) + lines("X/shape=goroutines-4", 120), 2, []string{"took about 1.2 times as long, which may be noise"}},
		"memory": {lines(loop, 200) + "Benchmark" + two + " 1 100 ns/item 20000 peak-B\nBenchmarkX/shape=goroutines-4 1 100 ns/item 9000 items/op 25e6 peak-B\n", 2,
			[]string{"A goroutine for each task is just as good", "20 kB with the advised way (pool of 2), and by about 25 MB with a goroutine for each of 9000 tasks"}},
		"different parts of a list": {"Benchmark" + loop + " 1 200 ns/item 4 items/op 100 all-items\n" + lines(two, 100), 2, []string{"different parts of the list"}},
		"one worker is serial":      {lines(loop, 100) + lines("X/shape=pool/workers=1/batch=1-4", 80) + lines(two, 100), 1, nil},
		"only grain pays":           {lines(loop, 100) + lines(two, 120) + lines("X/shape=grain-4", 50), 4, []string{"only with grain.For", "grain.For(ctx, n, fn)"}},
		"batches beat grain": {lines(loop, 4) + lines(four, 60) + lines("X/shape=pool/workers=4/batch=64-4", 1) + lines("X/shape=grain-4", 2), 4,
			[]string{"batches of 64", "60 times as long", "grain.Chunks"}},
	} {
		t.Run(name, func(t *testing.T) { tunetest.WantAdvice(t, Document(read(t, test.text)), test.workers, test.says...) })
	}
}

func TestPlainOutputWithSeveralSweeps(t *testing.T) {
	sweepOf := func(name, procs string, pooled float64) string {
		return lines(name+"/shape=serial"+procs, 100) + lines(name+"/shape=pool/workers=2/batch=1"+procs, pooled)
	}
	const other = "BenchmarkOther/shape=serial-2 1 5 ns/op\n"
	set := read(t, other+sweepOf("A/size=1", "-2", 50)+sweepOf("B", "", 100)+sweepOf("B", "-2", 50)+lines("C/shape=serial", 1))
	want := []report.Tuning{{Name: "BenchmarkA/size=1", Workers: 2}, {Name: "BenchmarkB-1", Workers: 1}, {Name: "BenchmarkB-2", Workers: 2}}
	doc := Document(set)
	if !HasSweeps(set) || !slices.Equal(doc.Tunings, want) {
		t.Errorf("HasSweeps is %v and the advice %v, want %v", HasSweeps(set), doc.Tunings, want)
	}
	tunetest.WantText(t, tunetest.Prose(doc), "BenchmarkC gets no advice")
	if HasSweeps(read(t, other)) {
		t.Error("a benchmark that is merely named like a case counts as a sweep")
	}
}

func TestRunsOfDifferentConfigurationsAreNotMixed(t *testing.T) {
	sweepOf := func(pooled float64) string {
		return lines("X/shape=serial", 100) + lines("X/shape=pool/workers=2/batch=1", pooled)
	}
	serviceOf := func(rate int) string {
		return fmt.Sprintf("BenchmarkURL/concurrency=1 1 100 req/s\nBenchmarkURL/concurrency=2 1 %d req/s\n", rate)
	}
	for _, text := range []string{"db: a\n" + sweepOf(100) + "db: b\n" + sweepOf(50), "url: a\n" + serviceOf(100) + "url: b\n" + serviceOf(200)} {
		if got := Document(read(t, text)).Tunings; len(got) != 2 || got[0].Workers != 1 || got[1].Workers != 2 || got[0].Name == got[1].Name {
			t.Errorf("advice is %v, want 1 and 2 under two names, for:\n%s", got, text)
		}
	}
}

func TestLittlesLawCanFail(t *testing.T) {
	service := read(t, "BenchmarkURL/concurrency=1 1 1e6 ns/op 1000 req/s\nBenchmarkURL/concurrency=8 1 1e6 ns/op 4000 req/s\n")
	tunetest.WantText(t, tunetest.Prose(Document(service)), "does not hold at every step (it gives 4 at 8)")

	for busy, want := range map[int]string{1e6: "were idle", 2e6: "figures agree", 3e6: "is impossible", 10: "not checked"} {
		text := lines("X/shape=serial", 2e6) + fmt.Sprintf("BenchmarkX/shape=pool/workers=2/batch=1 1 1e6 ns/item %d busy-ns/item\n", busy)
		tunetest.WantText(t, tunetest.Prose(Document(read(t, text))), want)
	}
}

// FuzzDocument checks that no file, however cut or edited, stops a report.
func FuzzDocument(f *testing.F) {
	for _, file := range []string{"sweep.txt", "url.txt"} {
		kept, err := os.ReadFile("testdata/format1/" + file)
		if err != nil {
			f.Fatal(err)
		}
		for size := 400; size < 4000; size += 700 {
			f.Add(kept[:size])
		}
	}
	f.Add([]byte(lines("X/shape=serial", 0, -1, 1e-300) + lines("X/shape=pool/workers=2/batch=4", 1e300)))
	f.Add([]byte("BenchmarkURL/concurrency=3 1 0 req/s\nBenchmarkURL/concurrency=4 1 1e308 req/s -1 errors\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := result.Read(bytes.NewReader(data), "fuzz")
		if err != nil {
			t.Skip()
		}
		doc := Document(set)
		if slices.ContainsFunc(doc.Tunings, func(advice report.Tuning) bool { return advice.Workers < 1 }) {
			t.Errorf("advice is %v", doc.Tunings)
		}
		if err := errors.Join(report.JSON(io.Discard, doc), report.Terminal(io.Discard, doc), report.HTML(io.Discard, doc)); err != nil {
			t.Error(err)
		}
	})
}
