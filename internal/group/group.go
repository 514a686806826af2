// Package group runs the tasks of one call of Run.
package group

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/line"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// Func is a task.
type Func = func(context.Context) error

type entry struct {
	fn    Func
	since time.Duration // if there is an observer
}

// A job is an entry that has been claimed.
type job struct {
	fn       Func
	position uint64 // 0 is the body's
}

// A Group is a queue of functions, and their workers.
type Group struct {
	runner   *runner.Runner[job]
	priority int
	poll     context.Context // the caller's, unless that can never end
	body     context.Context
	undone   atomic.Bool  // a task was dropped, or began when the caller's context had ended
	awaited  atomic.Bool  // there are submitters; written under the mutex
	retrying atomic.Int64 // a copy of the group's count, for Submit

	call       sched.Call
	scope      task.Scope
	scheduler  sched.Scheduler
	submitters line.Line[Func] // guarded by the mutex

	// Guarded by the tail's lock.
	sealed bool
	until  uint64 // the first ticket for which Submit must look for room again
	ahead  sched.Lookahead
	tasks  queue.Queue[entry]
}

// Run calls body, and then waits for the tasks.
func (g *Group) Run(ctx context.Context, opts *sched.Options, body Func) error {
	c := &g.call
	g.scope.Init(ctx)
	g.scheduler.Init(ctx)
	g.tasks.Init()
	c.Init(&g.scheduler, opts, g, &g.scope, &g.scope)
	c.Begin(&g.scope)
	if g.runner, g.poll = runner.New[job](&c.Group), g.scheduler.Poll(); g.runner != nil {
		g.priority = task.Priority(ctx)
	}
	g.body = c.Scoped(&g.scope)
	if opts.Watch != nil {
		c.StartWatch(g.stats)
	}
	ended := ctx.Err() != nil
	func() {
		defer c.Finish(g.seal)
		if !ended {
			c.Guard(func() {
				if err := body(g.body); err != nil {
					c.Fail(0, err)
				}
			})
		}
	}()
	c.Lock()
	abandoned := g.runner.Drain()
	c.Unlock()
	for _, j := range abandoned {
		c.Fail(j.Item.position, j.Err)
	}
	return c.Err(ended || g.undone.Load() || len(abandoned) > 0)
}

// seal refuses further tasks, unless a goroutine outside the group has just added one.
func (g *Group) seal() bool {
	ticket := g.tasks.Lock()
	defer g.tasks.Unlock(ticket)
	g.sealed = ticket == g.tasks.Claimed()
	return g.sealed
}

// Go queues fn, and reports false if Run has returned.
func (g *Group) Go(fn Func) bool {
	ticket := g.tasks.Lock()
	if g.sealed {
		g.tasks.Unlock(ticket)
		return false
	}
	g.push(ticket, fn)
	if g.call.NeedsStaff() {
		g.call.LockAndStaff()
	}
	return true
}

// push also unlocks the tail.
func (g *Group) push(ticket uint64, fn Func) {
	slot := g.tasks.Slot(ticket)
	if slot.fn = fn; g.runner != nil && g.call.Options().Done != nil {
		slot.since = notify.Now()
	}
	g.tasks.Publish(ticket)
}

// Work implements sched.Source.
func (g *Group) Work(w *sched.Worker) {
	if g.runner != nil {
		f := &feed{Group: g, w: w}
		defer g.tasks.Leave(&f.reader)
		g.call.Guard(func() { g.runner.Work(w, f) })
		return
	}
	var r queue.Reader[entry]
	running := false
	defer func() {
		if g.tasks.Leave(&r); running {
			crash := task.Crash(g.call.Options().Errors, recover())
			g.fail(0, crash, true)
			w.Finish(crash)
		}
	}()
	for {
		slot, ticket := sched.Claim(w, &g.tasks, &r)
		if running = slot != nil; !running {
			return
		}
		fn := slot.fn
		slot.fn = nil
		g.claimed()
		if err := fn(w.Frame()); err != nil {
			g.fail(ticket+1, err, false)
			w.Finish(err)
			w.RanBadly()
		} else {
			w.Succeeded()
		}
	}
}

// Started implements sched.Impatient.
func (g *Group) Started() uint64 { return g.tasks.Claimed() }

// Backlog implements sched.Source.
func (g *Group) Backlog() int { return g.tasks.Len() }

func (g *Group) stats() task.Stats {
	return g.call.Stats(func() (uint64, uint64) {
		claimed := g.tasks.Claimed()
		issued := g.tasks.Issued()
		return issued, issued - claimed
	})
}

// claimed precedes each task.
func (g *Group) claimed() {
	if g.awaited.Load() || g.poll != nil {
		g.noteClaim()
	}
}

func (g *Group) noteClaim() {
	if g.poll != nil && g.poll.Err() != nil && !g.undone.Load() {
		g.undone.Store(true)
	}
	if g.awaited.Load() {
		g.call.Lock()
		defer g.call.Unlock()
		g.admit()
	}
}

func (g *Group) fail(position uint64, err error, crashed bool) {
	if crashed {
		g.call.Crashed(err)
	} else {
		g.call.Fail(position, err)
	}
}

// A feed is the runner.Feed for a worker.
type feed struct {
	*Group
	w      *sched.Worker
	reader queue.Reader[entry]
}

func (f *feed) Peek() (int, bool) { return f.priority, f.tasks.Len() > 0 }

func (f *feed) Take() (runner.Job[job], bool) {
	slot, ticket := sched.Claim(f.w, &f.tasks, &f.reader)
	if slot == nil {
		return runner.Job[job]{}, false
	}
	e := queue.Take(slot)
	f.claimed()
	return runner.Job[job]{Item: job{e.fn, ticket + 1}, Since: e.since, Priority: f.priority}, true
}

func (f *feed) Run(ctx context.Context, j job) error { return j.fn(ctx) }

func (f *feed) Fail(j job, err error, crashed bool) { f.fail(j.position, err, crashed) }

func (f *feed) Finish(_ job, err error) { f.w.Finish(err) }

func (f *feed) Ended() bool { return f.call.Ended() }

func (f *feed) Cancelled(job) bool { return false }

func (f *feed) Drop(job) {
	f.undone.Store(true)
	f.w.Count(0, 1)
}
