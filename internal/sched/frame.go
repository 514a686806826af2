package sched

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/task"
)

// A Frame is one goroutine's part in one call, and the context of the tasks
// that it runs there.
//
// A loop starts as no more than a Frame, linked below that of the task which
// called it. Spares walk those links from the top, and so steal the largest
// pieces first. Only a loop that gets help, fails or is refused is promoted to a
// Group, so most of a recursion costs one allocation a call and no lock.
type Frame struct {
	*site
	stack    atomic.Pointer[lead]  // lists the frames that this is one of; nil in a worker's until a loop nests
	inner    atomic.Pointer[Frame] // the latest loop that a task of this frame called
	leases   task.Leases
	refusals atomic.Int32
	ended    atomic.Bool
}

// A site is what the frames of one call have in common.
type site struct {
	context.Context
	sched  *Scheduler
	poll   context.Context       // can end without an alert, and is asked before each task; or nil
	family *Family               // or nil
	loop   Loop                  // nil for frames that began with their group
	group  atomic.Pointer[Group] // set once, under the scheduler's mutex
	depth  int32                 // how many tasks this is nested in
}

// A LoopFrame is the Frame of a loop's caller.
type LoopFrame struct {
	Frame
	own site
}

// Walks along the frames of a recursion are cut short past this depth. Nearer
// the top that would cost more than it saves.
const deep = 32

// A Loop is the work of a Frame that has no Group yet. Its methods are called with the scheduler's mutex held.
type Loop interface {
	// Open reports whether there are items that nobody has claimed.
	Open() bool
	// NewGroup makes the group, whose first worker is the frame's goroutine.
	NewGroup() *Group
}

type (
	frameKey struct{ task.Key }
	// groupKey finds out whether a context belongs to a task of one group.
	groupKey struct {
		task.Key
		group *Group
	}
)

// Enclosing returns the frame of the innermost task that ctx came from, or nil.
func Enclosing(ctx context.Context) *Frame {
	if f, ok := ctx.(*Frame); ok {
		return f
	}
	f, _ := ctx.Value(frameKey{}).(*Frame)
	return f
}

// Value implements context.Context.
func (f *Frame) Value(key any) any {
	switch key := key.(type) {
	case frameKey, task.SizedKey:
		return f
	case task.LeasesKey:
		if f.ended.Load() {
			return task.NoLeases
		}
		return &f.leases
	case groupKey:
		if key.group == f.group.Load() {
			return f
		}
	}
	if f.depth > deep && task.IsLabelsKey(key) && f.sched.unlabelled() {
		return nil
	}
	return f.Context.Value(key)
}

// Overloaded implements task.Sized.
func (f *Frame) Overloaded() (backoff time.Duration, outer context.Context) {
	nth := int(f.refusals.Add(1))
	f.sched.Lock()
	g := f.Promote()
	g.Staff() // spares no longer find its work through the stack
	f.sched.Unlock()
	return g.refused(nth)
}

// Scheduler returns the scheduler whose mutex guards f's group.
func (f *Frame) Scheduler() *Scheduler { return f.sched }

// Promoted reports whether f has a group.
func (f *Frame) Promoted() bool { return f.group.Load() != nil }

// Promote returns f's group, which it makes if need be. The mutex is held.
func (f *Frame) Promote() *Group {
	if !f.Promoted() {
		f.group.Store(f.loop.NewGroup())
	}
	return f.group.Load()
}

// Alerted reports whether a group of the scheduler has to stop or shrink. With
// Interrupted it is the cheap first test for MustLeave. As one method they would not be inlined.
func (f *Frame) Alerted() bool { return f.sched.alerts.Load() != 0 }

// Interrupted reports whether a context has ended that raises no alert.
func (f *Frame) Interrupted() bool { return f.poll != nil && f.poll.Err() != nil }

// MustLeave reports whether the goroutine may start no further task here.
func (f *Frame) MustLeave() bool {
	g := f.group.Load()
	return g != nil && g.room.Load() < 0 || f.Err() != nil
}

// A Root is the scheduler of an outermost loop, with its caller's stack.
type Root struct {
	Scheduler
	stack lead
}

// BeginRoot makes f the first frame of r. Its tasks get the context scope, which derives from ctx.
func (f *LoopFrame) BeginRoot(ctx, scope context.Context, opts *Options, loop Loop, r *Root) {
	f.site = &f.own
	r.Init(ctx)
	r.initGate(opts)
	f.family = familyOf(opts, r.outer, &r.family, r.gate.Procs())
	r.busy, r.stack.top = 1, &f.Frame
	f.Context, f.loop, f.sched, f.poll = scope, loop, &r.Scheduler, r.Poll()
	f.setDepth(r.depth())
	f.stack.Store(&r.stack)
}

func (f *Frame) setDepth(depth int32) {
	if f.depth = depth; depth > deep {
		f.Done() // a context that is real need not ask those around it for Err
	}
}

// BeginNested is BeginRoot for a loop called by a task of outer. own is nil if outer adopts it.
func (f *LoopFrame) BeginNested(ctx, scope context.Context, opts *Options, loop Loop, outer *Frame, own *Family) {
	f.site = &f.own
	if f.family = outer.family; own != nil {
		f.family = familyOf(opts, outer, own, outer.sched.gate.Procs())
	}
	f.Context, f.loop, f.sched, f.poll = scope, loop, outer.sched, outer.poll
	f.setDepth(outer.depth + 1)
	if outer.stack.Load() == nil {
		outer.stack.CompareAndSwap(nil, &lead{top: outer})
	}
	f.stack.Store(outer.stack.Load())
	if direct, _ := ctx.(*Frame); direct != outer {
		f.poll = ctx
		f.sched.noteLabels(ctx)
	}
	last := outer.inner.Load()
	// End marks outer and then reads its link, so one of the two sees the other.
	if !last.over() || !outer.inner.CompareAndSwap(last, &f.Frame) || outer.ended.Load() {
		// This goroutine is not outer's, but one that its task started.
		f.sched.Lock()
		f.stack.Store(&lead{top: &f.Frame})
		f.poll = ctx
		f.sched.Unlock()
	}
}

// Offer follows Begin for a loop that has work for n more goroutines. If fixed,
// they need no evidence that its tasks wait.
func (f *Frame) Offer(n int, fixed bool) {
	if !f.stack.Load().listed.Load() {
		f.offer(n, fixed)
	}
}

func (f *Frame) offer(n int, fixed bool) {
	s := f.sched
	s.Lock()
	defer s.Unlock()
	s.list(f.stack.Load())
	if !fixed {
		n = min(n, s.gate.Width()-s.busy)
	}
	s.wake(n)
}

// End follows the last task of the frame's goroutine.
func (f *Frame) End() {
	f.ended.Store(true)
	f.leases.Release()
	if last := f.inner.Load(); last.over() {
		if f.depth > deep {
			f.inner.CompareAndSwap(last, nil)
		}
	} else {
		// A loop has outlived the task that started it. Its context is about to end
		// with no group left to say so.
		f.sched.alerts.Add(1)
	}
}

// Unlink follows End for a nested frame that holds on to something of the user's.
func (f *Frame) Unlink(outer *Frame) {
	if f.over() {
		outer.inner.CompareAndSwap(f, nil)
	}
}

// over reports whether f, which may be nil, and all the frames below it have ended.
func (f *Frame) over() bool {
	for ; f != nil; f = f.inner.Load() {
		if !f.ended.Load() {
			return false
		}
	}
	return true
}

// firstOpen returns the outermost loop of a stack that has work and no group.
func (l *lead) firstOpen() *Frame {
	f := l.top
	if l.resume != nil && !l.resume.ended.Load() {
		f = l.resume
	}
	for l.resume = nil; f != nil; f = f.inner.Load() {
		if f.depth > deep {
			l.resume = f
		}
		if f.loop != nil && !f.Promoted() && f.loop.Open() {
			return f
		}
	}
	return nil
}
