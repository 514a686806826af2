package sched

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/sizing"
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
func (g *Group) Init(s *Scheduler, opts *Options, source Source, ctx, parent, base context.Context) { //nolint:revive // they are kept, and govern no wait here
	g.init(ctx, s, opts, source)
	g.base, g.poll, s.root = base, s.pollOf(parent), g
}

// InitLoop makes g the group of f's loop, and returns the worker that f's goroutine now is.
func (g *Group) InitLoop(f *Frame, opts *Options, source Source) *Worker {
	g.init(f.Context, f.sched, opts, source)
	g.base, g.poll = f.Context, f.poll
	if opts.Resized != nil {
		f.sched.root = g // such a loop never nests
	}
	g.active++
	g.updateRoom()
	return g.newWorker(f)
}

func (g *Group) init(ctx context.Context, s *Scheduler, opts *Options, source Source) {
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

func (g *Group) stopped() bool { return g.halted || g.ctx.Err() != nil }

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
