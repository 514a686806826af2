package grainbench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"runtime/metrics"
	"testing"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/cputime"
	"github.com/grain/grain/internal/sweep"
)

// measure is the body of one sub-benchmark.
func measure(b *testing.B, step sweep.Step, n int, fn task, first bool) error {
	l := &loop{n: min(step.Items, n), fn: fn}
	item := spread(l.n, n)
	if l.n < n {
		l.fn = func(ctx context.Context, i int) error { return fn(ctx, item(i)) }
	}

	blame := func(err error) error {
		if failed, ok := errors.AsType[*grain.IndexError](err); ok {
			return fmt.Errorf("item %d: %w", item(failed.Index), failed.Err)
		}
		return err
	}

	b.ReportAllocs()
	ctx := b.Context()
	if first { // what fn sets up on its first call is no part of any case
		if err := l.run(ctx, 0, 1); err != nil {
			return blame(err)
		}
	}
	debug.FreeOSMemory() // or this case would live in what the last one left
	atRest := heldMemory()
	cpuBefore, cpuErr := cputime.Used()
	for b.Loop() {
		if err := l.pass(ctx, step.Case); err != nil {
			return blame(err)
		}
	}
	cpuAfter, _ := cputime.Used()

	items := float64(b.N) * float64(l.n)
	b.ReportMetric(max(0, heldMemory()-atRest), sweep.UnitMemory)
	b.ReportMetric(float64(b.Elapsed())/items, sweep.UnitTime)
	b.ReportMetric(float64(l.n), sweep.UnitItems)
	if cpuErr == nil {
		b.ReportMetric(float64(cpuAfter-cpuBefore)/items, sweep.UnitCPU)
	}
	if timed := l.timedItems.Load(); timed > 0 {
		b.ReportMetric(float64(l.timedNanos.Load())/float64(timed), sweep.UnitBusy)
	}
	if l.n < n {
		b.ReportMetric(float64(n), sweep.UnitAllItems)
		if step.Case.Shape == sweep.Pool {
			b.ReportMetric(float64(l.idle)/items, sweep.UnitIdle)
		}
	}
	return nil
}

// heldMemory returns the bytes that the runtime has from the system, stacks
// included. It gives them back slowly, so after a case this is close to the
// case's peak, and no sampler has to run beside the timed passes.
func heldMemory() float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// spread maps 0 to k-1 onto k of n items, the same ones in every process. It
// cuts the list into up to 1,024 stretches, and takes a run of neighbours from a
// random place in each. A prefix would miss a cost that grows with i, and a
// fixed stride would defeat the cache and fall in step with patterns such as i%4.
func spread(k, n int) func(i int) int {
	shift := 0
	for (k-1)>>shift >= 1024 {
		shift++
	}
	skipped := make([]int, (k-1)>>shift+1) // before each run
	random := rand.New(rand.NewPCG(uint64(k), uint64(n)))
	gap, extra := (n-k)/len(skipped), (n-k)%len(skipped)
	before := func(run int) int { return run*gap + run*extra/len(skipped) }
	for run := range skipped {
		skipped[run] = before(run) + random.IntN(before(run+1)-before(run)+1)
	}
	return func(i int) int { return i + skipped[i>>shift] }
}
