package grainbench

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/sweep"
)

const (
	queueLength  = 1024 // batches that a pool's channel holds
	timedBatches = 256  // about how many batches of a pass are timed
)

type task = func(ctx context.Context, i int) error

// A loop runs fn over n items, pass after pass.
type loop struct {
	n  int
	fn task

	passes                 int // of a pool, so far
	timedItems, timedNanos atomic.Int64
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
	c := newCrew(ctx)
	for i := 0; i < l.n && c.ctx.Err() == nil; i++ {
		c.wg.Add(1)
		go c.work(func() error { return l.run(c.ctx, i, i+1) })
	}
	return c.wait()
}

func (l *loop) pool(ctx context.Context, workers, size int) error {
	batches := (l.n-1)/size + 1

	// Reading the clock costs more than a small task does, so only some batches
	// are timed, and only in passes 1, 2, 4, 8 and so on.
	l.passes++
	timing := l.passes&(l.passes-1) == 0
	stride := batches/timedBatches | 1

	c := newCrew(ctx)
	queue := make(chan int, min(batches, queueLength))
	worker := func() error {
		for batch := range queue {
			if c.ctx.Err() != nil {
				break
			}
			run := l.run
			if timing && batch%stride == 0 {
				run = l.runTimed
			}
			lo := batch * size
			if err := run(c.ctx, lo, lo+min(size, l.n-lo)); err != nil {
				return err
			}
		}
		return nil
	}
	c.wg.Add(workers)
	for range workers {
		go c.work(worker)
	}
	feed(c.ctx, queue, batches)
	return c.wait()
}

func (l *loop) runTimed(ctx context.Context, lo, hi int) error {
	start := time.Now()
	err := l.run(ctx, lo, hi)
	l.timedNanos.Add(int64(time.Since(start)))
	l.timedItems.Add(int64(hi - lo))
	return err
}

// feed sends 0 to n-1, or stops when ctx ends, and closes the channel.
func feed(ctx context.Context, queue chan<- int, n int) {
	defer close(queue)
	for i := range n {
		select {
		case queue <- i: // as cheap as the plain send of a hand-written pool
			continue
		default:
		}
		select {
		case queue <- i:
		case <-ctx.Done():
			return
		}
	}
}

// A crew is goroutines that stop at the first error. The shapes that grain is
// compared with use it so as to owe nothing to grain.
type crew struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

var errExited = errors.New("the function called runtime.Goexit, as b.Fatal does: return an error instead")

// work is the body of a goroutine that has been added to wg.
func (c *crew) work(fn func() error) {
	err := errExited
	defer func() {
		if err != nil {
			c.cancel(err)
		}
		c.wg.Done()
	}()
	err = fn()
}

func (c *crew) wait() error {
	defer c.cancel(nil)
	c.wg.Wait()
	return context.Cause(c.ctx)
}
