package sched

import (
	"cmp"
	"context"
	"errors"
	"log"
	"slices"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/task"
)

// panicPatience is how long a panic may wait for the rest of its call before it is logged.
const panicPatience = 2 * time.Second

// A Call is a group that someone waits for: a loop, Run or Pipe. It gathers
// errors and crashes, and hands them to the caller when all tasks have ended.
type Call struct {
	Group
	scope *task.Scope
	stats func() task.Stats

	stopWatch notify.Signal
	watchOver chan struct{}

	// Guarded by the scheduler's mutex.
	failures    []failure
	interrupted bool // the parent ended before the first failure
	crash       error
	overdue     *time.Timer
}

type failure struct {
	position uint64
	err      error
}

// Begin follows the group's Init. Stopping the call cancels scope.
func (c *Call) Begin(scope *task.Scope) {
	c.scope = scope
	if _, apart := c.source.(Impatient); c.drains && !apart {
		c.site.family = familyOf(c.opts, c.sched.outer, &c.sched.family, c.sched.gate.Procs())
	}
	if c.opts.Resized != nil {
		c.crashed = c.CrashedLocked
	}
}

// Scoped returns ctx for code that belongs to the call but is not one of its tasks.
func (c *Call) Scoped(ctx context.Context) context.Context {
	return context.WithValue(ctx, task.SizedKey{}, &c.Group)
}

// StartWatch starts the reports of Watch. It calls stats with the mutex held.
func (c *Call) StartWatch(stats func() task.Stats) {
	c.stats, c.stopWatch, c.watchOver = stats, notify.NewSignal(), make(chan struct{})
	go func() {
		defer close(c.watchOver)
		c.Guard(func() {
			every := c.opts.WatchEvery
			for begun := notify.Now(); !c.stopWatch.Park(nil, every-(notify.Now()-begun)%every); {
				c.opts.Watch(c.snapshot())
			}
		})
	}()
}

func (c *Call) snapshot() task.Stats {
	c.Lock()
	defer c.Unlock()
	return c.stats()
}

// Guard runs fn, and stops the call if it crashes. It needs no lock.
func (c *Call) Guard(fn func()) { task.Guard(c.opts.Errors, fn, c.Crashed) }

// Fail records a task's error. Unless the call keeps going, the first one stops it. It needs no lock.
func (c *Call) Fail(position uint64, err error) {
	c.Lock()
	defer c.Unlock()
	if !c.opts.KeepGoing && len(c.failures) > 0 {
		return
	}
	c.Record(position, err)
	if !c.opts.KeepGoing {
		c.Stop(err)
	}
}

// Record notes an error for Err. Unless the call keeps going, it replaces the one before.
func (c *Call) Record(position uint64, err error) {
	if !c.opts.KeepGoing {
		c.failures = c.failures[:0]
	}
	c.Interrupt()
	c.failures = append(c.failures, failure{position, err})
}

// Interrupt notes that the call gave up before its failure, if any, was due.
func (c *Call) Interrupt() { c.interrupted = c.scope.Parent().Err() != nil }

// Crashed stops the call. Of several crashes the first panic is kept. It needs no lock.
func (c *Call) Crashed(crash error) {
	c.Lock()
	defer c.Unlock()
	c.CrashedLocked(crash)
}

// CrashedLocked is Crashed with the mutex held.
func (c *Call) CrashedLocked(crash error) {
	if c.crash == nil || task.IsGoexit(c.crash) {
		c.crash = crash
		if !task.IsGoexit(crash) {
			// Whatever waits for the task without watching its context would hide the panic for ever.
			c.overdue = time.AfterFunc(panicPatience, func() {
				log.Printf("grain: a call cannot pass on this panic until the rest of it returns, which should watch its context: %v", crash)
			})
		}
	}
	c.Stop(crash)
}

// Stop cancels the call's context. A loop starts no more items; other calls run what they have taken.
func (c *Call) Stop(cause error) {
	if c.drains {
		c.cancelled = true
		c.updateRoom()
	} else {
		c.Halt()
	}
	c.scope.Cancel(cause)
}

// Finish waits for everything that the call started, and then repeats its crash,
// if any. It is deferred, as the caller's goroutine may be exiting, and needs no lock.
// Once the group is idle it calls seal with the mutex held, unless that is nil,
// and waits on if that reports new work.
func (c *Call) Finish(seal func() bool) {
	if c.watchOver != nil {
		c.Lock()
		c.Wait()
		c.Unlock()
		c.stopWatch.Send()
		<-c.watchOver // its last report may have added work
	}
	c.Lock()
	for c.Wait(); seal != nil && !seal(); {
		c.Wait()
	}
	c.halted = true // with no alert: there is nobody to tell
	c.scope.Cancel(nil)
	c.retire()
	c.Unlock()
	if c.watchOver != nil {
		final := c.snapshot()
		final.Queued, final.Failed = 0, final.Accepted-final.Succeeded
		c.Guard(func() { c.opts.Watch(final) })
	}
	if c.overdue != nil {
		c.overdue.Stop()
	}
	task.Rethrow(c.crash)
}

// retire takes a finished call out of its scheduler, which may serve an outer one.
func (c *Call) retire() {
	s := c.sched
	c.review()
	c.heldNode.Remove()
	c.site.family.forget(&c.Group)
	if c.alerting {
		c.alerting = false
		s.alerts.Add(-1)
	}
	c.finished = true
	if m := s.monitor; m != nil && s.busy == 0 {
		m.poke.Send()
	}
	s.busy++ // the caller goes back to its own work
}

// Failures returns the recorded errors, by position.
func (c *Call) Failures() (errs []error) {
	slices.SortFunc(c.failures, func(a, b failure) int { return cmp.Compare(a.position, b.position) })
	for _, f := range c.failures {
		errs = append(errs, f.err)
	}
	return errs
}

// Err is the result of a finished call; undone says whether it left any work.
func (c *Call) Err(undone bool) error {
	if len(c.failures) == 0 && !undone {
		return nil
	}
	parent, keepGoing := c.scope.Parent(), c.opts.KeepGoing
	var errs []error
	if c.interrupted || undone && (len(c.failures) == 0 || keepGoing) {
		errs = append(errs, task.ContextError(parent))
	}
	echoes := len(errs) > 0 && !keepGoing
	for _, err := range c.Failures() {
		if !echoes || !task.IsEcho(parent, err) {
			errs = append(errs, err)
		}
	}
	if len(errs) == 1 && !keepGoing {
		return task.Failure(c.opts.Errors, errs[0])
	}
	return task.Failure(c.opts.Errors, errors.Join(errs...))
}
