// Package grainbench measures whether a function is worth running in parallel,
// on how many workers and in what batches.
//
// Call [Sweep] from a benchmark:
//
//	func BenchmarkResize(b *testing.B) {
//		grainbench.Sweep(b, len(images), func(ctx context.Context, i int) error { return resize(ctx, images[i]) })
//	}
//
// "go test -bench ." then prints the figures, and "grain tune ." turns them
// into advice.
package grainbench

import (
	"context"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/grain/grain/internal/sweep"
)

// Sweep runs fn over the items 0 to n-1 in each of these sub-benchmarks, where
// P is GOMAXPROCS:
//
//	shape=serial                  a plain loop
//	shape=goroutines              a goroutine for each item
//	shape=pool/workers=W/batch=1  W workers on one channel, from 1 to well past P
//	shape=pool/workers=P/batch=B  the same, with 4, 16, 64… items in each send
//	shape=grain                   grain.For with default options
//
// One operation is a pass over the items, with the starting of its workers.
// Besides time and allocations for a pass, each sub-benchmark reports the
// elapsed time (ns/item) and CPU time (cpu-ns/item) for one item, and how far
// the process's memory grew, stacks included (peak-B). Where a pass would be
// slow, "grain tune" has it take a sample from all over the list.
//
// fn is called many times for each i, and concurrently for different ones. If
// it returns an error, the context of the other calls is cancelled and the
// benchmark fails. It must report failure that way, not by calling b.Fatal.
//
// A benchmark may call Sweep once. To sweep several functions or sizes, give
// each its own b.Run.
func Sweep(b *testing.B, n int, fn func(ctx context.Context, i int) error) {
	b.Helper()
	plan, err := sweep.ParsePlan(os.Getenv(sweep.PlanVariable))
	switch {
	case err != nil:
		b.Fatalf("grainbench.Sweep: %v", err)
	case n < 1:
		b.Fatalf("grainbench.Sweep: n is %d, so there is nothing to measure", n)
	case fn == nil:
		b.Fatal("grainbench.Sweep: fn is nil")
	}
	if _, again := sweeping.LoadOrStore(b, true); again {
		b.Fatal("grainbench.Sweep: called twice by one benchmark; give each call its own b.Run")
	}
	b.Cleanup(func() { sweeping.Delete(b) })

	if plan == nil {
		plan = fullPlan(n, runtime.GOMAXPROCS(0))
	}
	for i, step := range plan {
		ok := b.Run(step.Case.String(), func(b *testing.B) {
			if err := measure(b, step, n, fn, i == 0); err != nil {
				b.Fatal(err)
			}
		})
		if !ok {
			return
		}
	}
}

// sweeping holds the running benchmarks that have called Sweep. The cases of a
// second call would get names that cannot be told from those of the first.
var sweeping sync.Map

func fullPlan(n, procs int) sweep.Plan {
	var plan sweep.Plan
	add := func(c sweep.Case) { plan = append(plan, sweep.Step{Case: c, Items: n}) }
	add(sweep.Case{Shape: sweep.Serial})
	add(sweep.Case{Shape: sweep.Goroutines})
	for _, workers := range sweep.Workers(n, procs, sweep.Ceiling(procs)) {
		add(sweep.Case{Shape: sweep.Pool, Workers: workers, Batch: 1})
	}
	for _, batch := range sweep.Batches(n, procs) {
		add(sweep.Case{Shape: sweep.Pool, Workers: procs, Batch: batch})
	}
	add(sweep.Case{Shape: sweep.Grain})
	return plan
}
