package sched

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
	"github.com/grain/grain/internal/task"
)

// A Source is the work of one form. All but Work are called with the scheduler's mutex held.
type Source interface {
	// Work runs tasks until there are none, w must leave, or one crashes.
	Work(w *Worker)
	// Backlog is 0 if no item waits for a worker, and otherwise about how many do.
	Backlog() int
	// Blocked reports whether a producer waits for room that a higher limit would give.
	Blocked() bool
	// Changed follows a change of the limit or of the number of workers.
	Changed()
}

// A Group is the workers of one call or pool.
type Group struct {
	// Read for every task, and seldom written.
	sched     *Scheduler
	opts      *Options
	source    Source
	ctx       context.Context // ends when no more tasks are to start
	base      context.Context // what the workers' frames derive from
	poll      context.Context // as in Frame
	room      atomic.Int64    // limit less active, or -1 while halted or paused; written under the mutex
	searching atomic.Int32
	closing   atomic.Bool // no producer is worth waiting for
	lead      lead

	// Guarded by the scheduler's mutex.
	limit          sizing.Limit
	active         int
	workers        []*Worker // all there have been, with their counts
	idle           *Worker   // the first of those that have left, for reuse
	few            [fewWorkers]*Worker
	halted, paused bool
	finished       bool // its call has returned
	alerting       bool // counted in the scheduler's alerts
	pausing, due   int  // items between attempts; the Runner writes them
	heldNode       list.Node[Group]
	settled        sync.Cond
	crashed        func(error) // gets an observer's panic; nil lets it crash the program
}

// fewWorkers is how many a group has room for without allocating a list of them.
const fewWorkers = 4

// Init makes g the outermost group of s. It starts no task once ctx has ended,
// and parent is the part of ctx that can end without Halt. Tasks' contexts derive from base.
func (g *Group) Init(s *Scheduler, opts *Options, source Source, ctx, parent, base context.Context) {
	g.init(s, opts, source, ctx)
	g.base, g.poll, s.root = base, s.pollOf(parent), g
}

// InitLoop makes g the group of f's loop, and returns the worker that f's goroutine now is.
func (g *Group) InitLoop(f *Frame, opts *Options, source Source) *Worker {
	g.init(f.sched, opts, source, f.Context)
	g.base, g.poll = f.Context, f.poll
	if opts.Resized != nil {
		f.sched.root = g // such a loop never nests
	}
	g.active++
	g.updateRoom()
	return g.newWorker(f)
}

func (g *Group) init(s *Scheduler, opts *Options, source Source, ctx context.Context) {
	g.sched, g.opts, g.source, g.ctx = s, opts, source, ctx
	g.lead.group, g.settled.L = g, &s.mu
	g.workers = g.few[:0]
	g.limit.Init(&opts.Options.Options, s.procs)
	g.updateRoom()
}

// Lock takes the scheduler's mutex, which guards g. Methods need it unless they say otherwise.
func (g *Group) Lock() { g.sched.Lock() }

// Unlock releases it.
func (g *Group) Unlock() { g.sched.Unlock() }

// Options needs no lock.
func (g *Group) Options() *Options { return g.opts }

// Owns reports whether ctx belongs to one of g's tasks. It needs no lock.
func (g *Group) Owns(ctx context.Context) bool { return ctx.Value(groupKey{group: g}) != nil }

// Active returns the number of workers.
func (g *Group) Active() int { return g.active }

// HasRoom reports whether g's own limit allows another worker.
func (g *Group) HasRoom() bool { return g.active < g.limit.N() }

// Workers returns all that there have been, by their ID.
func (g *Group) Workers() []*Worker { return g.workers }

// Retrying returns how many items are between attempts.
func (g *Group) Retrying() int { return g.pausing + g.due }

// Limit is the most tasks that could run now. It needs no lock.
func (g *Group) Limit() int {
	if l := g.opts.Within; l != nil {
		return min(g.limit.N(), l.Limit())
	}
	return g.limit.N()
}

// Width is the part of Limit that the tasks have shown a use for, given what it was before.
func (g *Group) Width(before int) int {
	switch s := g.sched; {
	case g.limit.Fixed():
		return g.Limit()
	case s.monitor.narrowed():
		before = 0
	}
	return min(max(before, g.active, g.sched.procs, g.opts.MinWorkers), g.Limit())
}

func (g *Group) updateRoom() {
	room := int64(g.limit.N() - g.active)
	if g.halted || g.paused {
		room = -1
	}
	g.room.Store(room)
	if alert := room < 0 && !g.finished; alert != g.alerting {
		if g.alerting = alert; alert {
			g.sched.alerts.Add(1)
		} else {
			g.sched.alerts.Add(-1)
		}
	}
}

func (g *Group) stopped() bool { return g.halted || g.ctx.Err() != nil }

func (g *Group) backlog() int { return min(g.source.Backlog(), math.MaxInt32-g.due) + g.due }

// free is how many more workers need no evidence that tasks wait.
func (g *Group) free() int {
	room := int(g.room.Load())
	if g.limit.Fixed() {
		return room
	}
	return min(room, max(g.sched.width-g.sched.busy, max(g.opts.MinWorkers, 1)-g.active))
}

// wanted is how many more workers could find a task.
func (g *Group) wanted() int {
	searching := int(g.searching.Load())
	switch {
	case g.room.Load() <= 0:
		return 0
	case g.opts.Gated():
		return min(g.backlog(), 1) - searching
	case searching > 0 && g.free() <= 0:
		return 0 // they are not all blocked
	}
	return min(g.backlog()-searching, int(g.room.Load()))
}

// holdsBack reports whether a higher limit would start more tasks.
func (g *Group) holdsBack() bool {
	return g.active >= g.limit.N() && !g.halted && !g.paused && (g.backlog() > 0 || g.source.Blocked())
}

// NeedsStaff tells a producer that has just added work whether to call Staff. It needs no lock.
func (g *Group) NeedsStaff() bool { return g.searching.Load() == 0 && !g.lead.listed.Load() }

// LockAndStaff is Staff without the lock.
func (g *Group) LockAndStaff() {
	g.Lock()
	defer g.Unlock()
	g.Staff()
}

// Staff sees to it that the backlog gets workers.
func (g *Group) Staff() {
	if g.active == 0 || g.active >= g.limit.N() && !g.lead.listed.Load() {
		g.refresh()
	}
	free := 0
	if g.review() {
		free = max(min(g.wanted(), g.free()), 0)
		if free == 0 && g.wanted() == 1 {
			g.sched.streak = 0
		}
	}
	g.sched.wake(free)
}

// review puts g in the run queue or takes it out, and reports whether it wants a worker.
func (g *Group) review() bool {
	l := &g.lead
	if g.stopped() {
		l.node.Remove()
		g.settled.Broadcast()
		return false
	}
	if g.wanted() <= 0 && !g.holdsBack() {
		l.node.Remove()
		if l.listed.Load() {
			l.listed.Store(false)
		}
	}
	switch {
	case g.wanted() > 0:
		g.sched.list(l)
		return true
	case g.holdsBack():
		l.node.Remove()
		l.listed.Store(true)
		if g.limit.Lowered() && !g.heldNode.Listed() {
			m := g.sched.startMonitor()
			m.held.PushBack(&g.heldNode, g)
			m.poke.Send()
		}
	case l.listed.Load():
		return g.review() // the work was taken between the two looks
	}
	return false
}

// join makes the calling goroutine a worker.
func (g *Group) join(now time.Duration) *Worker {
	w := g.idle
	if w != nil {
		g.idle = w.next
		w.frame.ended.Store(false)
	} else {
		w = g.newWorker(nil)
	}
	g.active++
	g.sched.busy++
	g.updateRoom()
	w.meter.begin(now, g.active)
	w.search()
	if g.lead.node.Listed() {
		g.sched.runq.PushBack(&g.lead.node, &g.lead) // groups take turns
	}
	g.source.Changed()
	g.Staff()
	return w
}

// Join makes the calling goroutine a worker, whatever the limit. It may report items, but not run them.
func (g *Group) Join() *Worker { return g.join(notify.Now()) }

// Halt stops new tasks for good.
func (g *Group) Halt() {
	g.halted = true
	g.updateRoom()
	g.review()
}

// Halted reports whether Halt has been called.
func (g *Group) Halted() bool { return g.halted }

// SetPaused stops new tasks, or lets them start again.
func (g *Group) SetPaused(paused bool) {
	if paused == g.paused {
		return
	}
	g.paused = paused
	if now := notify.Now(); g.limit.Learning() {
		g.limit.Tell(now, func(s *sizing.Sizer) { s.Interrupt(now) })
	}
	g.resized(true)
}

// Resize fixes the limit.
func (g *Group) Resize(n int) {
	g.limit.Fix(n)
	g.resized(true)
}

func (g *Group) resized(changed bool) {
	if changed {
		g.updateRoom()
		g.source.Changed()
		g.Staff()
	}
}

// Refresh follows GOMAXPROCS, and drops old evidence.
func (g *Group) Refresh() {
	if g.refresh() {
		g.Staff()
	}
}

func (g *Group) refresh() bool {
	if g.limit.Fixed() {
		return false
	}
	if s := g.sched; g.active == 0 && len(g.workers) > 0 || s.monitor == nil && g.active >= g.limit.N() {
		s.setProcs()
	}
	if !g.limit.Refresh(g.sched.procs) {
		return false
	}
	g.updateRoom()
	g.source.Changed()
	return true
}

// noteDemand tells the sizer that its limit holds work back, and returns when to tell it again.
func (g *Group) noteDemand() (again time.Duration) {
	now := notify.Now()
	g.resized(g.limit.Tell(now, func(s *sizing.Sizer) { again = s.Waiting(now, g.active) }))
	return again
}

// Overloaded implements task.Sized, for a refusal that no one task had. It needs no lock.
func (g *Group) Overloaded() time.Duration { return g.refused(false) }

func (g *Group) refused(again bool) (backoff time.Duration) {
	if l := g.opts.Within; l != nil {
		return l.Overloaded()
	}
	g.Lock()
	defer g.Unlock()
	now := notify.Now()
	g.resized(g.limit.Tell(now, func(s *sizing.Sizer) { backoff = s.Overloaded(now, g.active, again) }))
	return backoff
}

func (g *Group) announce() {
	if g.crashed == nil {
		g.limit.Announce(&g.sched.mu)
	} else {
		task.Guard(g.opts.Errors, func() { g.limit.Announce(&g.sched.mu) }, g.crashed)
	}
	g.settled.Broadcast()
}

// ExpectNoMore tells the workers not to linger at an empty queue. It needs no lock.
func (g *Group) ExpectNoMore() { g.closing.Store(true) }

// Label gives the calling goroutine the group's profiler labels. It needs no lock.
func (g *Group) Label() { g.sched.label(g.ctx) }

// Wait returns when the workers have left, and no item is still to run.
func (g *Group) Wait() {
	g.ExpectNoMore()
	for g.active > 0 || g.limit.Unannounced() || !g.stopped() && g.backlog()+g.pausing > 0 {
		g.Await()
	}
}

// Await gives up the mutex until a worker leaves or Signal is called, or sooner.
func (g *Group) Await() {
	if g.limit.Unannounced() && !g.limit.Announcing() {
		g.announce()
	} else {
		g.settled.Wait()
	}
}

// Signal wakes those who Await.
func (g *Group) Signal() { g.settled.Broadcast() }

// Tally adds up the workers' counts.
func (g *Group) Tally() (s task.Stats) {
	for _, w := range g.workers {
		s.Succeeded += w.succeeded.Load()
		s.Failed += w.failed.Load()
	}
	return s
}

// Stats returns a snapshot. counts gives the items accepted, and how many of them have yet to
// start. It is called after the workers are read, so that no item is finished but not accepted.
func (g *Group) Stats(counts func() (accepted, waiting uint64)) task.Stats {
	if !g.limit.Fixed() && g.sched.monitor == nil {
		g.sched.setProcs()
	}
	g.Refresh()
	s := g.Tally()
	accepted, waiting := counts()
	unfinished := accepted - s.Finished()
	s.Accepted, s.Limit = accepted, g.Limit()
	if g.sched.monitor.narrowed() {
		s.Limit = g.Width(0)
	}
	s.Running = int(min(unfinished-min(waiting+uint64(g.Retrying()), unfinished), uint64(g.active)))
	if g.opts.Within != nil {
		s.Running = min(s.Running, s.Limit) // a task gives up its slot a moment before it is counted
	}
	s.Queued = int(min(unfinished-uint64(s.Running), math.MaxInt32))
	return s
}
