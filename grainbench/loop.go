package grainbench

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/sweep"
	"github.com/grain/grain/internal/workload"
)

const timedBatches = 256 // about how many batches of a pass are timed

type task = func(ctx context.Context, i int) error

// A loop runs fn over n items, pass after pass.
type loop struct {
	n  int
	fn task

	passes                 int // of a pool, so far
	timedItems, timedNanos atomic.Int64
	idle                   time.Duration // summed over those passes; see finish
}

func (l *loop) pass(ctx context.Context, c sweep.Case) error {
	switch c.Shape {
	case sweep.Serial:
		return l.run(ctx, 0, l.n)
	case sweep.Goroutines:
		return l.goroutines(ctx)
	case sweep.Pool:
		return l.pool(ctx, c.Workers, c.Batch)
	default:
		return grain.For(ctx, l.n, l.fn)
	}
}

// run is never inlined, so that every shape but grain's calls fn from the same
// machine code: for a task of a few cycles, alignment alone would pick a winner.
//
//go:noinline
func (l *loop) run(ctx context.Context, lo, hi int) error {
	fn := l.fn
	for i := lo; i < hi; i++ {
		if err := fn(ctx, i); err != nil {
			return &grain.IndexError{Index: i, Err: err}
		}
	}
	return nil
}

func (l *loop) goroutines(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	for i := 0; i < l.n && ctx.Err() == nil; i++ {
		wg.Add(1) // wg.Go would cost a second closure.
		go func() {
			defer wg.Done()
			guard(fail, func() error { return l.run(ctx, i, i+1) })
		}()
	}
	wg.Wait()
	return context.Cause(ctx)
}

func (l *loop) pool(ctx context.Context, workers, size int) error {
	batches := (l.n-1)/size + 1

	// Reading the clock costs more than a small task does, so only some batches
	// are timed, and only in passes 1, 2, 4, 8 and so on.
	l.passes++
	timing := l.passes&(l.passes-1) == 0
	stride := batches/timedBatches | 1

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var end finish
	pool := workload.NewChannelPool(workers, min(batches, workload.QueueLength), func(batch int) {
		if ctx.Err() != nil {
			return
		}
		if batch == batches-1 {
			end.begin()
		}
		run := l.run
		if timing && batch%stride == 0 {
			run = l.runTimed
		}
		lo := batch * size
		guard(fail, func() error { return run(ctx, lo, lo+min(size, l.n-lo)) })
		end.batchDone()
	})
	for batch := range batches {
		if !pool.SubmitContext(ctx, batch) {
			break
		}
	}
	pool.Close()
	l.idle += end.meanWait()
	return context.Cause(ctx)
}

func (l *loop) runTimed(ctx context.Context, lo, hi int) error {
	start := time.Now()
	err := l.run(ctx, lo, hi)
	l.timedNanos.Add(int64(time.Since(start)))
	l.timedItems.Add(int64(hi - lo))
	return err
}

// A finish is the end of a pool's pass, from the start of its last batch. Each
// worker that is done from then on only waits for the others.
type finish struct {
	start          atomic.Pointer[time.Time]
	workers, nanos atomic.Int64 // how many are done, and the sum of their times since start
}

func (f *finish) begin() { f.start.Store(new(time.Now())) }

func (f *finish) batchDone() {
	if start := f.start.Load(); start != nil {
		f.nanos.Add(int64(time.Since(*start)))
		f.workers.Add(1)
	}
}

// meanWait is for when all are done.
func (f *finish) meanWait() time.Duration {
	workers := f.workers.Load()
	if workers == 0 { // the pass failed
		return 0
	}
	return time.Since(*f.start.Load()) - time.Duration(f.nanos.Load()/workers)
}

var errExited = errors.New("the function called runtime.Goexit, as b.Fatal does: return an error instead")

// guard calls fail unless fn returns nil.
func guard(fail context.CancelCauseFunc, fn func() error) {
	err := errExited
	defer func() {
		if err != nil {
			fail(err)
		}
	}()
	err = fn()
}
