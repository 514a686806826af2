// Package runner runs the items of any form whose options ask for more than a
// call: a rate, a limiter's slot, a timeout, an observer, retries. The forms'
// own hot loops know none of these, and so pay nothing for them.
package runner

import (
	"context"
	"fmt"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/sched"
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
	// Fail stops whatever an item's last error stops, before its slot can go to another.
	Fail(item T, err error, crashed bool)
	// Finish counts the item, once it has given up its slot.
	Finish(item T, err error)
}

// A Draining feed is one whose items start even when their context has ended.
type Draining[T any] interface {
	// Ended reports whether the context of the next new item has.
	Ended() bool
	// Cancelled reports whether that of an item has, although the call goes on.
	Cancelled(item T) bool
	// Drop takes the place of all the rest for an item that would have had to wait.
	Drop(item T)
}

// A Runner serves one group.
type Runner[T any] struct {
	// OwnTimeout says that the feed applies Timeout itself.
	OwnTimeout bool
	// Timeout is how long an attempt may take, or 0.
	Timeout time.Duration

	group *sched.Group
	opts  *sched.Options
	first int // what Attempt says of a first attempt, unless that is 0 and the caller's context can say
	gate  gate

	anyDue atomic.Bool // written under the scheduler's mutex, which guards the rest
	paused list.Heap[Job[T]]
	due    list.Heap[Job[T]]
	alarm  notify.Signal // wakes the goroutine that ends pauses; nil unless it runs
}

// New returns a Runner for g, or nil if its options need none.
func New[T any](g *sched.Group) *Runner[T] {
	opts := g.Options()
	if !opts.NeedsRunner() {
		return nil
	}
	r := &Runner[T]{group: g, opts: opts, Timeout: opts.Timeout}
	if outer := retry.Attempt(g.Context()); outer != 1 || sched.Enclosing(g.Context()) != nil {
		if r.first = outer; opts.Retry.Attempts > 0 {
			r.first = 1
		}
	}
	if l := opts.Within; l != nil && l.Timeout() > 0 && (r.Timeout == 0 || l.Timeout() < r.Timeout) {
		r.Timeout = l.Timeout()
	}
	r.gate.init(opts)
	return r
}

// Work is the group's Source.Work.
func (r *Runner[T]) Work(w *sched.Worker, feed Feed[T]) {
	me := worker[T]{Runner: r, w: w, feed: feed, ctx: w.Frame()}
	if r.first > 0 { // a recursion then finds both answers here, and not at its top
		if task.Prioritized() {
			me.ctx = task.WithPriority(me.ctx, task.Priority(me.ctx))
		}
		me.ctx = retry.WithAttempt(me.ctx, r.first)
	}
	me.draining, _ = feed.(Draining[T])
	for me.runNext() {
	}
}

type worker[T any] struct {
	*Runner[T]
	w        *sched.Worker
	ctx      context.Context // what its tasks' contexts derive from
	feed     Feed[T]
	draining Draining[T]   // the feed again, or nil
	slot     *limiter.Slot // under Within, the running task's
}

// runNext is a function of its own so that no finished item stays on the stack during a wait.
func (me *worker[T]) runNext() bool {
	job, ok := me.next()
	switch {
	case !ok:
	case job.attempts > 0 && me.cancelled(job.Item):
		me.abandonSlot()
		me.finish(&job, false)
	default:
		me.w.Found()
		me.attempt(&job)
	}
	return ok
}

func (me *worker[T]) cancelled(item T) bool { return me.draining != nil && me.draining.Cancelled(item) }

// peek reports whether there is a job to start, and whether that is a retry.
// One that is due goes before new items of its own priority or lower.
func (me *worker[T]) peek() (priority int, isRetry, ok bool) {
	if me.w.MustLeave() {
		return 0, false, false
	}
	priority, ok = me.feed.Peek()
	if me.anyDue.Load() && !me.group.Ended() {
		me.group.Lock()
		defer me.group.Unlock()
		if me.due.Len() > 0 && (!ok || me.due.Lowest() <= list.Rank(priority)) {
			return int(^me.due.Lowest()), true, true
		}
	}
	return priority, false, ok
}

func (me *worker[T]) take() (job Job[T], ok bool) {
	for me.anyDue.Load() {
		if _, isRetry, _ := me.peek(); !isRetry {
			break
		}
		me.group.Lock()
		if ok = me.due.Len() > 0 && !me.w.MustLeave(); ok {
			job = me.due.Pop()
			me.recount()
		}
		me.group.Unlock()
		if ok {
			return job, true
		}
	}
	if me.w.MustLeave() {
		return job, false
	}
	return me.feed.Take()
}

func (me *worker[T]) attempt(job *Job[T]) {
	ctx := me.ctx
	if me.slot != nil {
		ctx = me.slot
		me.group.CountSlots(1)
	}
	if job.Values != nil {
		pprof.SetGoroutineLabels(job.Values)
		defer pprof.SetGoroutineLabels(me.w.Frame())
	}
	if job.attempts++; job.attempts > 1 {
		ctx = retry.WithAttempt(ctx, job.attempts)
	}
	var started time.Duration
	if me.opts.Done != nil {
		started = notify.Now()
	}
	crashed, before := false, job.Err
	// Deferred for Goexit. It is outside the guard, which must not catch a panic in a pool's failed.
	defer func() { me.end(job, before, started, crashed) }()
	task.Guard(me.opts.Errors, func() {
		if me.Timeout > 0 && !me.OwnTimeout {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, me.Timeout)
			defer cancel()
		}
		if job.Values != nil {
			ctx = task.WithValues(ctx, job.Values) // outermost, where the next Submit will look for it
		}
		job.Err = me.feed.Run(ctx, job.Item)
	}, func(crash error) { job.Err, crashed = crash, true })
}

// end follows an attempt. before is the error of the one before it, if any.
func (me *worker[T]) end(job *Job[T], before error, started time.Duration, crashed bool) {
	if job.Err == nil {
		me.w.Ran(1)
	} else {
		me.w.RanBadly()
	}
	paused := false
	defer func() { // an observer that panics must not leave the item unfinished
		if !paused {
			me.finish(job, crashed)
		}
	}()
	if me.opts.Done != nil {
		me.opts.Done(started-job.Since, notify.Now()-started, job.Err)
	}
	if job.Err == nil || crashed || me.opts.Retry.Attempts == 0 {
		return
	}
	if pause, again := me.opts.Retry.Next(job.attempts, job.Err); again && !me.cancelled(job.Item) {
		if paused = me.pause(job, pause); paused {
			me.release(job.Err)
			return
		}
	}
	if before != nil && task.IsEcho(me.group.Context(), job.Err) {
		job.Err = fmt.Errorf("%w (the attempt before: %w)", job.Err, before)
	}
	job.Err = retry.Spend(job.Err)
}

func (me *worker[T]) finish(job *Job[T], crashed bool) {
	if job.Err != nil {
		me.feed.Fail(job.Item, job.Err, crashed)
	}
	// Deferred, as the limiter's observer may panic.
	defer me.feed.Finish(job.Item, job.Err)
	me.release(job.Err)
}

func (me *worker[T]) release(err error) {
	if slot := me.slot; slot != nil {
		me.slot = nil
		me.group.CountSlots(-1)
		slot.Release(err)
	}
}

func (me *worker[T]) abandonSlot() {
	if slot := me.slot; slot != nil {
		me.slot = nil
		slot.Abandon()
	}
}
