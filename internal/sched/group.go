package sched

import (
	"context"
	"runtime/pprof"
	"sync"
	"sync/atomic"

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
	site      *site
	opts      *Options
	source    Source
	ctx       context.Context // the call's or the pool's
	drains    bool            // its items start even when ctx has ended
	room      atomic.Int64    // limit less active, or -1 while halted or paused; written under the mutex
	searching atomic.Int32
	closing   atomic.Bool   // no producer is worth waiting for
	holds     atomic.Uint32 // how often the limit has been found to hold work back
	slots     atomic.Int32  // under Within, the tasks that hold one
	lead      lead
	own       site // unless it is a loop's

	// Guarded by the scheduler's mutex.
	limit          sizing.Limit
	active         int
	workers        []*Worker  // all there have been, with their counts
	shed           task.Stats // the counts of those that are no longer listed
	finishedItems  uint64     // as far as Settle knows
	idle           *Worker    // the first of those that have left, for reuse
	few            [fewWorkers]*Worker
	unused         []framedWorker
	halted, paused bool
	cancelled      bool // it drains, and its call has been stopped
	finished       bool // its call has returned
	alerting       bool // counted in the scheduler's alerts
	pausing, due   int  // items between attempts
	joining        int8
	overdue        int // workers that are to join whatever the gate says
	heldNode       list.Node[Group]
	familyNode     list.Node[Group] // guarded by the family's mutex
	settled        sync.Cond
	crashed        func(error) // gets an observer's panic; nil lets it crash the program
}

// fewWorkers is how many a group has room for without allocating a list of them.
const fewWorkers = 4

// Init makes g the outermost group of s. Until Halt it starts every item, whether
// or not ctx has ended. Tasks' contexts derive from base.
func (g *Group) Init(s *Scheduler, opts *Options, source Source, ctx, base context.Context) { //nolint:revive // they are kept, and govern no wait here
	s.initGate(opts)
	g.own.Context, g.own.sched, g.own.poll, g.own.depth = base, s, s.Poll(), s.depth()
	g.own.group.Store(g)
	g.init(ctx, &g.own, opts, source)
	g.drains, s.root = true, g
	if g.own.depth > deep {
		ctx.Done() // as for a Frame
	}
}

// InitLoop makes g the group of f's loop, and returns the worker that f's goroutine now is.
func (g *Group) InitLoop(f *Frame, opts *Options, source Source) *Worker {
	g.init(f.Context, f.site, opts, source)
	if opts.Resized != nil {
		f.sched.root = g // such a loop never nests
	}
	g.active++
	g.updateRoom()
	w := g.newWorker(f)
	w.beginMeter(notify.Now(), 1)
	return w
}

func (g *Group) init(ctx context.Context, at *site, opts *Options, source Source) {
	s := at.sched
	g.sched, g.site, g.opts, g.source, g.ctx = s, at, opts, source, ctx
	g.lead.group, g.settled.L = g, &s.mu
	g.workers = g.few[:0]
	g.limit.Init(&opts.Options.Options, s.gate.Procs())
	g.updateRoom()
}

// Lock takes the scheduler's mutex, which guards g. Methods need it unless they say otherwise.
func (g *Group) Lock() { g.sched.Lock() }

// Unlock releases it.
func (g *Group) Unlock() { g.sched.Unlock() }

// Source needs no lock.
func (g *Group) Source() Source { return g.source }

// Options needs no lock.
func (g *Group) Options() *Options { return g.opts }

// Owns reports whether ctx belongs to one of g's tasks. It needs no lock.
func (g *Group) Owns(ctx context.Context) bool { return ctx.Value(groupKey{group: g}) != nil }

// Procs is GOMAXPROCS. It needs no lock.
func (g *Group) Procs() int { return g.sched.gate.Procs() }

// Active returns the number of workers.
func (g *Group) Active() int { return g.active }

// HasRoom reports whether g's own limit allows another worker.
func (g *Group) HasRoom() bool { return g.active < g.limit.N() }

// Open reports whether new tasks may start at all.
func (g *Group) Open() bool { return !g.halted && !g.paused }

// Pausing returns how many items wait for the pause before a retry to end.
func (g *Group) Pausing() int { return g.pausing }

// Workers returns all that there have been, by their ID.
func (g *Group) Workers() []*Worker { return g.workers }

// Retrying returns how many items are between attempts.
func (g *Group) Retrying() int { return g.pausing + g.due }

// SetRetrying records how many items wait for a pause to end, and how many for a worker after it.
func (g *Group) SetRetrying(pausing, due int) {
	g.pausing, g.due = pausing, due
	g.source.Changed()
	g.Staff()
}

// CountSlots follows a task that takes or gives up a slot of the limiter. It needs no lock.
func (g *Group) CountSlots(delta int32) { g.slots.Add(delta) }

// Context is the call's or the pool's. It needs no lock.
func (g *Group) Context() context.Context { return g.ctx }

// Ended reports whether that context has. It needs no lock.
func (g *Group) Ended() bool { return g.ctx.Err() != nil }

// Backlog is about how many new items wait for a worker. It needs no lock.
func (g *Group) Backlog() int {
	g.Lock()
	defer g.Unlock()
	return g.source.Backlog()
}

func (g *Group) stopped() bool { return g.halted || !g.drains && g.Ended() }

// Halt stops new tasks for good.
func (g *Group) Halt() {
	g.halted = true
	g.updateRoom()
	g.review()
}

// Halted reports whether Halt has been called.
func (g *Group) Halted() bool { return g.halted }

// ExpectNoMore tells the workers not to linger at an empty queue. It needs no lock.
func (g *Group) ExpectNoMore() { g.closing.Store(true) }

// Label gives the calling goroutine the group's profiler labels. It needs no lock.
func (g *Group) Label() {
	if !g.sched.unlabelled() { // or else it keeps what it inherited from the caller's goroutine
		pprof.SetGoroutineLabels(g.ctx)
	}
}

// Wait returns when the workers have left, and no item is still to run.
func (g *Group) Wait() {
	g.ExpectNoMore()
	g.sched.promiseAnnouncer()
	for g.active > 0 || g.limit.Unannounced() || !g.stopped() && (g.backlog() > 0 || g.pausing > 0 && !g.Ended()) {
		g.settled.Wait()
	}
}

// Signal has those who Wait look again.
func (g *Group) Signal() { g.settled.Broadcast() }
