package runner

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/pace"
	"github.com/grain/grain/internal/sched"
)

// At the gate, one worker at a time waits for the pace and the limiter, and
// takes its item only then. So items stay queued and in order until they really
// start, and a call has one place in its limiter's line however much work it has.
type gate struct {
	held     atomic.Bool
	priority atomic.Int64 // at which its holder waits
	pace     pace.Pace    // the holder's
	client   limiter.Client
}

func (g *gate) init(opts *sched.Options) {
	if opts.Gated() {
		g.pace.Rate, g.client.Signal = opts.Rate, notify.NewSignal()
	}
}

// Interrupt makes the worker at the gate look again at what it waits for. r may be nil.
func (r *Runner[T]) Interrupt() {
	if r != nil {
		r.gate.client.Signal.Send()
	}
}

// Arrived follows the arrival of an item, which must not wait at the priority of a lower one. r may be nil.
func (r *Runner[T]) Arrived(priority int) {
	if r != nil && r.opts.Within != nil && int64(priority) > r.gate.priority.Load() {
		r.Interrupt()
	}
}

// Lend lets the tasks use the slot of a caller that waits for them. The result is nil if it has none. r may be nil.
func (r *Runner[T]) Lend(ctx context.Context) *limiter.Loan {
	if r == nil || r.opts.Within == nil {
		return nil
	}
	return r.opts.Within.Lend(ctx, &r.gate.client)
}

// A passage is how a visit to the gate ends.
type passage int

const (
	passed      passage = iota
	interrupted         // it had to wait, and something has changed meanwhile
	refused             // it would have to wait, and may not
)

func (me *worker[T]) next() (job Job[T], ok bool) {
	if !me.opts.Gated() {
		return me.take()
	}
	g := &me.gate
	if me.w.Search(); !g.held.CompareAndSwap(false, true) {
		return job, false
	}
	me.w.KeepSearching(true)
	defer func() {
		me.w.KeepSearching(false)
		g.held.Store(false)
	}()
	if !me.wait() {
		return job, false
	}
	// The wait may have been long: the limit may have shrunk, or the call failed.
	if job, ok = me.take(); ok {
		g.pace.Start()
		me.w.RestartMeter()
	} else {
		me.abandonSlot()
	}
	return job, ok
}

// wait reports whether a job has leave to start.
func (me *worker[T]) wait() bool {
	g := &me.gate
	for last := passed; ; {
		g.client.Signal.Clear()
		g.priority.Store(math.MinInt64) // first, so that an item which peek misses interrupts
		priority, isRetry, ok := me.peek()
		ended := me.group.Ended() || !isRetry && me.draining != nil && me.draining.Ended()
		if !ok || ended && me.draining == nil {
			return false
		}
		g.priority.Store(int64(priority))
		switch {
		case ended && last == interrupted:
			me.drop(me.group.Backlog()) // they were all waiting
			last = passed
		case ended && last == refused:
			me.drop(1)
			last = passed
		default:
			if last = me.pass(priority, !ended); last == passed {
				return true
			}
		}
	}
}

// pass waits for the pace first, so as not to sit on a slot that others could use.
func (me *worker[T]) pass(priority int, patient bool) passage {
	g, ctx := &me.gate, me.group.Context()
	if delay := g.pace.Delay(); delay > 0 {
		if !patient {
			return refused
		}
		g.client.Signal.Park(ctx.Done(), delay)
		g.pace.Woke()
		return interrupted
	}
	if me.opts.Within == nil {
		return passed
	}
	var err error
	switch me.slot, err = me.opts.Within.Acquire(ctx, me.ctx, &g.client, priority, patient); {
	case err == nil:
		return passed
	case patient:
		return interrupted
	}
	return refused
}

func (me *worker[T]) drop(n int) {
	for range n {
		job, ok := me.feed.Take()
		if !ok {
			return
		}
		me.draining.Drop(job.Item)
	}
}
