package sched_test

// The forms, in fake time, in a process whose readings are made up.

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/internal/group"
	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/loop"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/pipe"
	"github.com/grain/grain/internal/pool"
	"github.com/grain/grain/internal/sched"
)

// A process has two processors. Each running task holds a share of its memory, or a subprocess that computes.
type process struct {
	running, peak atomic.Int64
	fit           uint64 // tasks, in its memory; or 0
	subprocesses  bool
}

func (p *process) Procs() int          { return 2 }
func (p *process) Collections() uint64 { return 0 }
func (p *process) MemoryLimit() uint64 { return p.fit << 20 }

func (p *process) Goroutines() (runnable, notInGo int) {
	if p.subprocesses {
		return 0, int(p.running.Load())
	}
	return 0, 0
}

func (p *process) Threads(int) (int, bool) { return int(p.running.Load()), true }

func (p *process) Heap() (objects, live uint64) {
	held := uint64(p.running.Load()) << 20
	return held, held
}

func (p *process) options() *sched.Options {
	opts := new(sched.Options)
	opts.Process, opts.Queue, opts.MaxWait = p, -1, notify.Forever
	return opts
}

func (p *process) task(d time.Duration) func(context.Context, int) error {
	return func(context.Context, int) error {
		now := p.running.Add(1)
		defer p.running.Add(-1)
		for peak := p.peak.Load(); now > peak && !p.peak.CompareAndSwap(peak, now); {
			peak = p.peak.Load()
		}
		time.Sleep(d)
		return nil
	}
}

type item = func(context.Context, int) error

// Items that come one by one leave no doubt of which have taken their memory.
const apart = 250 * time.Microsecond

var forms = map[string]func(ctx context.Context, n int, fn item, opts *sched.Options) error{
	"Run": func(ctx context.Context, n int, fn item, opts *sched.Options) error {
		g := new(group.Group)
		return g.Run(ctx, opts, func(context.Context) error {
			for i := range n {
				g.Go(func(ctx context.Context) error { return fn(ctx, i) })
				time.Sleep(apart)
			}
			return nil
		})
	},
	"ForEach": func(ctx context.Context, n int, fn item, opts *sched.Options) error {
		opts.Unordered = true
		return pipe.ForEach(ctx, func(_ context.Context, yield func(int) bool) error {
			for i := 0; i < n && yield(i); i++ {
				time.Sleep(apart)
			}
			return nil
		}, fn, opts)
	},
	"Pool": func(ctx context.Context, n int, fn item, opts *sched.Options) error {
		p := new(pool.Pool[int])
		p.Init(fn, func(int, error) {}, nil, opts)
		for i := range n {
			_ = p.Submit(ctx, i, true)
			time.Sleep(apart)
		}
		return p.Close(ctx)
	},
	"Limiter": func(ctx context.Context, n int, fn item, opts *sched.Options) error {
		l := new(limiter.Limiter)
		l.Init(&opts.Options)
		var callers sync.WaitGroup
		for i := range n {
			callers.Go(func() { _ = l.Do(ctx, 1, func(ctx context.Context) error { return fn(ctx, i) }) })
			time.Sleep(apart)
		}
		callers.Wait()
		return nil
	},
}

func TestTasksFitInMemory(t *testing.T) {
	const n, fit, takes = 240, 16, 100 * time.Millisecond
	for name, run := range forms {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, start := &process{fit: fit}, time.Now()
				err := run(t.Context(), n, p.task(takes), p.options())
				if took := time.Since(start); err != nil || p.peak.Load() >= 2*fit || took > n*takes/(fit/2) {
					t.Errorf("%d tasks at once where %d fit, for %v: %v", p.peak.Load(), fit, took, err)
				}
			})
		})
	}
}

func TestLoopRetiresItsWorkersWhenTheHeapFills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fit = 16
		p := &process{fit: fit}
		task := p.task(100 * time.Millisecond)
		err := loop.Run(t.Context(), 900, loop.Items(func(ctx context.Context, i int) error {
			if time.Sleep(time.Duration(1+i%20) * time.Millisecond); i == 450 { // so the first round takes its memory too late to be seen
				p.peak.Store(0)
			}
			return task(ctx, i)
		}), false, p.options())
		if err != nil || p.peak.Load() >= 2*fit {
			t.Errorf("%d tasks at once in the second half, where %d fit: %v", p.peak.Load(), fit, err)
		}
	})
}

// Tasks of Run may wait for each other, which no reading can show.
func TestNoTaskOfRunStarves(t *testing.T) {
	for name, c := range map[string]struct {
		*process
		within time.Duration
	}{
		"subprocesses compute": {&process{subprocesses: true}, time.Second},
		"the heap is full":     {&process{fit: 32}, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const n = 30
				start, task := time.Now(), c.task(time.Minute)
				_ = forms["Run"](t.Context(), n, func(ctx context.Context, i int) error {
					if waited := time.Since(start); i == n-1 && (waited > c.within || waited < 100*time.Millisecond) {
						t.Errorf("the last task started after %v, want it held back, but for at most %v", waited, c.within)
					}
					return task(ctx, i)
				}, c.options())
			})
		})
	}
}
