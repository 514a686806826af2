package sched

import (
	"context"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/pace"
	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/task"
)

// A Job is an item on its way through a Runner.
type Job[T any] struct {
	Item     T
	Since    time.Duration   // when it began to wait, if there is an observer
	Values   context.Context // the submitter's, under KeepValues
	Priority int
	Err      error // of its latest attempt

	attempts int
}

// A Feed is what a form gives its Runner for one worker. Its methods are called with no lock held.
type Feed[T any] interface {
	// Peek reports whether Take would find an item, and its priority.
	Peek() (priority int, ok bool)
	// Take claims the next new item.
	Take() (Job[T], bool)
	// Run makes one attempt.
	Run(ctx context.Context, item T) error
	// Finish follows the last attempt. It calls Worker.Finish, once it has
	// stopped whatever the error stops.
	Finish(item T, err error, crashed bool)
}

// A Runner runs the items of any form whose options ask for more than a call:
// a rate, a limiter's slot, a timeout, an observer, retries. The forms' own hot
// loops know none of these, and so pay nothing for them.
type Runner[T any] struct {
	group   *Group
	timeout time.Duration
	inRetry bool // it counts attempts, and the caller is itself past its first

	// One worker at a time waits for the pace and the limiter, and takes its item
	// only then. So items stay queued and in order until they really start, and a
	// call has one place in its limiter's line however much work it has.
	gate atomic.Bool
	pace pace.Pace // the gate's holder's

	anyDue atomic.Bool // written under the scheduler's mutex, which guards the rest
	paused list.Heap[Job[T]]
	due    list.Heap[Job[T]]
	alarm  notify.Signal // wakes the goroutine that ends pauses; nil unless it runs
}

// NewRunner returns a Runner for g, or nil if its options need none.
func NewRunner[T any](g *Group) *Runner[T] {
	if !g.opts.NeedsRunner() {
		return nil
	}
	r := &Runner[T]{group: g, timeout: g.opts.Timeout, pace: pace.Pace{Rate: g.opts.Rate}}
	r.inRetry = g.opts.Retry.Attempts > 0 && retry.Attempt(g.base) != 1
	if l := g.opts.Within; l != nil && l.Timeout() > 0 && (r.timeout == 0 || l.Timeout() < r.timeout) {
		r.timeout = l.Timeout()
	}
	return r
}

// Work is the group's Source.Work.
func (r *Runner[T]) Work(w *Worker, feed Feed[T]) {
	w.Stride()
	for fed, more := (fedRunner[T]{r, feed}), true; more; {
		more = fed.runNext(w)
	}
}

type fedRunner[T any] struct {
	*Runner[T]
	feed Feed[T]
}

// runNext is a function of its own so that no finished item stays on the stack during a wait.
func (r fedRunner[T]) runNext(w *Worker) bool {
	job, ok := r.next(w)
	if ok {
		w.Found()
		r.attempt(w, &job)
	}
	return ok
}

func (r fedRunner[T]) next(w *Worker) (job Job[T], ok bool) {
	if !r.group.opts.Gated() {
		return r.take(w)
	}
	w.search()
	if !r.gate.CompareAndSwap(false, true) {
		return job, false
	}
	w.gated = true
	if r.pass(w) {
		// The wait may have been long: the limit may have shrunk, or the call failed.
		if job, ok = r.take(w); ok {
			r.pace.Start()
		} else if slot := w.slot; slot != nil {
			w.slot = nil
			slot.Abandon()
		}
	}
	w.gated = false
	r.gate.Store(false)
	if ok && !r.group.opts.Fixed {
		w.meter.begin(notify.Now(), r.group.limit.N()-int(r.group.room.Load()))
	}
	return job, ok
}

// pass waits for the pace first, so as not to sit on a slot that others could use.
func (r fedRunner[T]) pass(w *Worker) bool {
	g := r.group
	priority, ok := r.peek(w)
	if !ok {
		return false
	}
	if delay := r.pace.Delay(); delay > 0 {
		notify.Signal(nil).Park(g.ctx.Done(), delay)
		r.pace.Woke()
		if priority, ok = r.peek(w); !ok {
			return false
		}
	}
	if g.opts.Within == nil {
		return true
	}
	var err error
	w.slot, err = g.opts.Within.Acquire(g.ctx, w.frame, priority)
	return err == nil
}

func (r fedRunner[T]) peek(w *Worker) (priority int, ok bool) {
	if w.MustLeave() || r.group.ctx.Err() != nil {
		return 0, false
	}
	if r.anyDue.Load() {
		r.group.Lock()
		if ok = r.due.Len() > 0; ok {
			priority = int(^r.due.Lowest())
		}
		r.group.Unlock()
	}
	if ok {
		return priority, true
	}
	return r.feed.Peek()
}

// take prefers a retry that is due to a new item.
func (r fedRunner[T]) take(w *Worker) (job Job[T], ok bool) {
	if w.MustLeave() {
		return job, false
	}
	if g := r.group; r.anyDue.Load() {
		g.Lock()
		if ok = r.due.Len() > 0 && g.room.Load() >= 0; ok {
			job = r.due.Pop()
			r.recount()
		}
		g.Unlock()
	}
	if ok {
		return job, true
	}
	return r.feed.Take()
}

func (r fedRunner[T]) attempt(w *Worker, job *Job[T]) {
	opts := r.group.opts
	var ctx context.Context = w.frame
	if w.slot != nil {
		ctx = w.slot
	}
	if job.Values != nil {
		pprof.SetGoroutineLabels(job.Values)
		defer pprof.SetGoroutineLabels(w.frame)
	}
	if job.attempts++; job.attempts > 1 || r.inRetry {
		ctx = retry.WithAttempt(ctx, job.attempts)
	}
	var started time.Duration
	if opts.Done != nil {
		started = notify.Now()
	}
	crashed := false
	// Deferred for Goexit. It is outside the guard, which must not catch a panic in a pool's failed.
	defer func() { r.end(w, job, started, crashed) }()
	task.Guard(opts.Errors, func() {
		if r.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, r.timeout)
			defer cancel()
		}
		if job.Values != nil {
			ctx = task.WithValues(ctx, job.Values) // outermost, where the next Submit will look for it
		}
		job.Err = r.feed.Run(ctx, job.Item)
	}, func(crash error) { job.Err, crashed = crash, true })
}

func (r fedRunner[T]) end(w *Worker, job *Job[T], started time.Duration, crashed bool) {
	opts := r.group.opts
	if job.Err == nil {
		w.Ran(1)
	} else {
		w.RanBadly()
	}
	paused := false
	defer func() { // an observer that panics must not leave the item unfinished
		if !paused {
			r.feed.Finish(job.Item, job.Err, crashed)
		}
	}()
	if opts.Done != nil {
		opts.Done(started-job.Since, notify.Now()-started, job.Err)
	}
	if job.Err == nil || crashed {
		return
	}
	if pause, again := opts.Retry.Next(job.attempts, job.Err); again {
		if paused = r.pause(job, pause); paused {
			w.Release(job.Err)
		}
	}
}
