// Package grainbench measures whether a function is worth running in parallel.
// It also finds the best number of workers and the best batch size.
//
// Call [Sweep] from a benchmark:
//
//	func BenchmarkResize(b *testing.B) {
//		grainbench.Sweep(b, len(images), func(ctx context.Context, i int) error { return resize(ctx, images[i]) })
//	}
//
// Then run "go test -bench ." to see the figures, or "grain tune ." to get
// advice.
package grainbench

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/grain/grain/internal/sweep"
)

// Sweep measures several ways to call fn for the items 0 to n-1. Each way is a
// sub-benchmark. In their names below, P stands for GOMAXPROCS.
//
//	shape=serial                  a plain loop
//	shape=goroutines              a goroutine for each item
//	shape=pool/workers=W/batch=1  W workers on one channel, for W from 1 to well past P
//	shape=pool/workers=P/batch=B  P workers that receive 4, 16, 64 or more items at a time
//	shape=grain                   grain.For with default options
//
// One benchmark operation runs all the items once, and includes starting the
// workers. Besides the usual time and allocations, each sub-benchmark reports:
//
//	ns/item      the elapsed time for one item
//	cpu-ns/item  the CPU time for one item
//	peak-B       how much the process's memory grew, including stacks
//
// If running all the items would be slow, "grain tune" runs a sample of them,
// taken from all over the list.
//
// Sweep calls fn many times for each item, and concurrently for different items.
// If fn returns an error, Sweep cancels the context of the other calls and fails
// the benchmark. To report a failure, fn must return an error and not call
// b.Fatal.
//
// A benchmark may call Sweep only once. To measure several functions or sizes,
// give each its own b.Run.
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
			defer failOnPanic(b)
			if err := measure(b, step, n, fn, i == 0); err != nil {
				b.Fatal(err)
			}
		})
		if !ok {
			return
		}
	}
}

// failOnPanic is deferred. Package testing goes on while a benchmark's goroutine
// panics, and may exit with 0 before the runtime has printed anything.
func failOnPanic(b *testing.B) {
	if value := recover(); value != nil {
		b.Fatalf("panic: %v\n%s", value, stackOfPanic())
	}
}

// stackOfPanic leaves out the frames that handle it, as testing shows only ten lines.
func stackOfPanic() string {
	_, frames, _ := strings.Cut(string(debug.Stack()), "\npanic(")
	return strings.SplitN(frames, "\n", 3)[2]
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
