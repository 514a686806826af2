package grainbench

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/sweep"
	"github.com/grain/grain/internal/workload"
)

func TestEveryCaseRunsEachItemOnce(t *testing.T) {
	for _, n := range []int{1, 7, 2500} {
		for _, step := range fullPlan(n, 3) {
			calls := make([]atomic.Int32, n)
			l := loop{n: n, fn: func(_ context.Context, i int) error { calls[i].Add(1); return nil }}
			if err := l.pass(t.Context(), step.Case); err != nil {
				t.Fatal(err)
			}
			for i := range calls {
				if got := calls[i].Load(); got != 1 {
					t.Fatalf("%v ran item %d of %d %d times", step.Case, i, n, got)
				}
			}
		}
	}
}

func TestShapesHaveTheirConcurrency(t *testing.T) {
	for c, want := range map[sweep.Case]time.Duration{
		{Shape: sweep.Serial}:                     24 * time.Second,
		{Shape: sweep.Goroutines}:                 time.Second,
		{Shape: sweep.Pool, Workers: 4, Batch: 1}: 6 * time.Second,
		{Shape: sweep.Pool, Workers: 4, Batch: 4}: 8 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			l := loop{n: 24, fn: func(context.Context, int) error { time.Sleep(time.Second); return nil }}
			start := time.Now()
			if err := l.pass(t.Context(), c); err != nil || time.Since(start) != want {
				t.Errorf("%v took %v with error %v, want %v", c, time.Since(start), err, want)
			}
			if items, nanos := l.timedItems.Load(), l.timedNanos.Load(); c.Shape == sweep.Pool && (items != 24 || nanos != 24e9) {
				t.Errorf("%v timed %d items at %d ns in all", c, items, nanos)
			}
		})
	}
}

func TestPoolMeasuresTheWaitForItsLastWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seconds := []time.Duration{10, 1, 1, 1, 2, 2, 2}
		l := loop{n: len(seconds), fn: func(_ context.Context, i int) error { time.Sleep(seconds[i] * time.Second); return nil }}
		err := l.pass(t.Context(), sweep.Case{Shape: sweep.Pool, Workers: 4, Batch: 1})
		if want := 3 * 7 * time.Second / 4; err != nil || l.idle != want {
			t.Errorf("three of four workers wait 7 s, which gave a mean of %v and error %v, want %v", l.idle, err, want)
		}
	})
}

func TestSpreadFallsInStepWithNoPattern(t *testing.T) {
	const k, n = 768, 768 * 60
	item := spread(k, n)
	for _, period := range []int{2, 3, 4, 5, 10} {
		hits := 0
		for i := range k {
			if item(i)%period == 0 {
				hits++
			}
		}
		if want := k / period; hits < want*2/3 || hits > want*3/2 {
			t.Errorf("%d items are multiples of %d, want about %d", hits, period, want)
		}
	}
}

func TestFailureStopsThePass(t *testing.T) {
	errItem := errors.New("bad item")
	for _, c := range []sweep.Case{{Shape: sweep.Goroutines}, {Shape: sweep.Pool, Workers: 2, Batch: 1}} {
		for want, fail := range map[error]func() error{
			errItem:   func() error { return errItem },
			errExited: func() error { runtime.Goexit(); return nil },
		} {
			synctest.Test(t, func(t *testing.T) {
				l := loop{n: 2 * workload.QueueLength, fn: func(ctx context.Context, i int) error {
					if i == 1 {
						return fail()
					}
					<-ctx.Done()
					return ctx.Err()
				}}
				err := l.pass(t.Context(), c)
				if at, ok := errors.AsType[*grain.IndexError](err); !errors.Is(err, want) || ok && at.Index != 1 {
					t.Errorf("%v returned %v, want %v at item 1", c, err, want)
				}
			})
		}
	}
}

func TestSpread(t *testing.T) {
	for _, n := range []int{1, 2, 33, 1000, 1 << 20} {
		for k := 1; k <= n; k += 1 + k/3 {
			item := spread(k, n)
			for i := range min(k, 5000) {
				if i > 0 && item(i) <= item(i-1) || item(i) < 0 {
					t.Fatalf("%d of %d: item %d is %d", k, n, i, item(i))
				}
			}
			if last := item(k - 1); last >= n || n >= 1000 && k >= 16 && last < n*9/10 {
				t.Fatalf("%d of %d ends at %d", k, n, last)
			}
		}
	}
}
