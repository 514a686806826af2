package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune"
)

// printedLine returns the Go that tune advises for some results.
func printedLine(t *testing.T, results, phrase string) string {
	t.Helper()
	set, err := result.Read(strings.NewReader(results), "test")
	if err != nil {
		t.Fatal(err)
	}
	advice := tune.Document(set).Advice
	if len(advice) != 1 || !strings.Contains(advice[0].Code, phrase) {
		t.Fatalf("advice is %v, want a line with %q", advice, phrase)
	}
	return advice[0].Code
}

// Each kind of line is pasted into testdata/tune/lines, whose tests run it.
func TestPrintedLinesRun(t *testing.T) {
	var source strings.Builder
	source.WriteString(`package lines
import ("context"; "net/http"; "github.com/grain/grain"; "github.com/grain/grain/grainhttp")
var loops = map[string]loop{
`)
	for _, test := range []struct {
		phrase, pool    string
		pooled, byGrain int // ns for each item, against 100 in a loop
		workers         int
	}{
		{"for i := range n", "workers=2/batch=1", 100, 100, 1},
		{"grain.For(ctx, n, fn)", "workers=2/batch=1", 50, 50, 0},
		{"fn, grain.Workers(12)", "workers=12/batch=1", 10, 20, 12},
		{"grain.Chunks", "workers=2/batch=64", 50, 80, 2},
	} {
		line := printedLine(t, fmt.Sprintf("BenchmarkX/shape=serial-2 1 100 ns/item\nBenchmarkX/shape=pool/%s-2 1 %d ns/item\nBenchmarkX/shape=grain-2 1 %d ns/item\n",
			test.pool, test.pooled, test.byGrain), test.phrase)
		returned := "nil"
		if strings.HasPrefix(line, "err :=") {
			returned = "err"
		}
		fmt.Fprintf(&source, "%q: {%d, func(ctx context.Context, n int, fn task) error {\n%s\nreturn %s }},\n", line, test.workers, line, returned)
	}

	source.WriteString("}\nvar limits = map[string]limit{\n")
	for workers, latency := range map[int]time.Duration{1: 5 * time.Millisecond, 2: time.Second, 16: 5 * time.Millisecond, 200: time.Second} {
		line := printedLine(t, fmt.Sprintf("BenchmarkURL/concurrency=%d 1 %d ns/op %g req/s\n", workers, latency, float64(workers)/latency.Seconds()), "grainhttp.Limit")
		fmt.Fprintf(&source, "%q: {%d, %d, func(handler http.Handler) http.Handler {\n%s\nreturn handler }},\n", line, workers, latency, line)
	}
	source.WriteString("}\n")

	dir := filepath.Join(userModule(t), "lines")
	if err := os.WriteFile(filepath.Join(dir, "printed_test.go"), []byte(source.String()), 0o666); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", ".")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s\n%s", err, out, source.String())
	}
}
