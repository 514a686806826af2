package bench

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/grain/grain"
)

// BenchmarkRecursion halves a range down to single elements, with no cut-off.
func BenchmarkRecursion(b *testing.B) {
	compare(b, "task=add", withGoroutines, slotJobs(addTask, scaled(1<<16)),
		impl{"grain", func(j *job) error { return j.halveByFor(j.ctx, 0, j.n) }},
		impl{"goroutines", func(j *job) error { j.halveByGo(0, j.n); return nil }},
		impl{"errgroup", func(j *job) error { return j.halveByErrGroup(0, j.n) }},
	)
}

func (j *job) halveByFor(ctx context.Context, lo, hi int) error {
	if hi-lo == 1 {
		return j.each(ctx, lo)
	}
	return grain.For(ctx, 2, func(ctx context.Context, half int) error {
		if half == 0 {
			return j.halveByFor(ctx, lo, (lo+hi)/2)
		}
		return j.halveByFor(ctx, (lo+hi)/2, hi)
	})
}

func (j *job) halveByGo(lo, hi int) {
	if hi-lo == 1 {
		j.do(lo)
		return
	}
	var wg sync.WaitGroup
	wg.Go(func() { j.halveByGo(lo, (lo+hi)/2) })
	j.halveByGo((lo+hi)/2, hi)
	wg.Wait()
}

func (j *job) halveByErrGroup(lo, hi int) error {
	if hi-lo == 1 {
		return j.each(j.ctx, lo)
	}
	var g errgroup.Group
	g.Go(func() error { return j.halveByErrGroup(lo, (lo+hi)/2) })
	return errors.Join(j.halveByErrGroup((lo+hi)/2, hi), g.Wait())
}

// withGoroutines is perTask, with the most goroutines that one task in 256 saw
// beyond those there were before.
func withGoroutines(b *testing.B, im impl, j *job) {
	const stride = 256
	before, seen, each := runtime.NumGoroutine(), make([]int, j.n/stride+1), j.each
	j.each = func(ctx context.Context, i int) error {
		if i%stride == 0 {
			seen[i/stride] = max(seen[i/stride], runtime.NumGoroutine()-before)
		}
		return each(ctx, i)
	}
	perTask(b, im, j)
	b.ReportMetric(float64(slices.Max(seen)), "goroutines")
}
