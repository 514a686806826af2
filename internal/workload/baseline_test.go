package workload

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSplitSharesEvenly(t *testing.T) {
	for _, c := range []struct {
		parts int
		sizes []int // of the share that each item is in
	}{{2, nil}, {4, []int{1, 1}}, {1, []int{2, 2}}, {3, []int{3, 3, 3, 2, 2, 2, 2}}} {
		sizes := make([]int, len(c.sizes))
		Split(c.parts, len(sizes), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				sizes[i] += hi - lo
			}
		})
		if !slices.Equal(sizes, c.sizes) {
			t.Errorf("%d parts: shares are %v, want %v", c.parts, sizes, c.sizes)
		}
	}
}

func TestPoolsRunEveryItemOnTheirWorkers(t *testing.T) {
	const workers, n = 3, 12
	for name, start := range map[string]func(do func(int)) (submit func(int), stop func()){
		"channel": func(do func(int)) (func(int), func()) {
			p := NewChannelPool(workers, 2, do)
			return p.Submit, p.Close
		},
		"sharded": func(do func(int)) (func(int), func()) {
			p := NewShardedPool(workers, 2, do)
			return func(i int) { p.Submit(i, i) }, p.Close
		},
		"semaphore": func(do func(int)) (func(int), func()) {
			p := NewSemaphorePool(workers, do)
			return p.Submit, p.Close
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var seen atomic.Int64
			began := time.Now()
			submit, stop := start(func(i int) { time.Sleep(ms); seen.Add(1 << i) })
			for i := range n {
				submit(i)
			}
			stop()
			if took := time.Since(began); seen.Load() != 1<<n-1 || took != n/workers*ms {
				t.Errorf("%s ran the items %b in %v", name, seen.Load(), took)
			}
		})
	}
}

func TestFullChannelPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewChannelPool(1, 0, time.Sleep)
		defer p.Close()
		p.Submit(2 * ms)
		ctx, cancel := context.WithTimeout(t.Context(), ms)
		defer cancel()
		if p.TrySubmit(0) || p.SubmitContext(ctx, 0) || !p.SubmitContext(t.Context(), 0) {
			t.Error("want only the caller that waits long enough to be let in")
		}
	})
}
