package sched

import (
	"sync"
	"sync/atomic"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/sizing"
)

// A Family is a self-sized loop or stream, and those that nest in it, to any depth.
//
// The first worker of each takes the place of the task that called it. So the
// innermost tasks are one more than the other workers, and only those are bounded.
type Family struct {
	extra   atomic.Int32
	most    int32
	awaited atomic.Bool

	mu      sync.Mutex // taken under any scheduler's
	waiting list.List[Group]
}

// familyOf returns the family of a call in a task of outer, which may be nil. own is for one that has to begin its own.
func familyOf(opts *Options, outer *Frame, own *Family, procs int) *Family {
	switch {
	case opts.Fixed:
		return nil
	case outer.Adopts(opts):
		return outer.family
	}
	own.most = sizing.Nested(opts.Ceiling(procs)) - 1
	return own
}

// Adopts reports whether a call in f's task joins f's family. f may be nil.
func (f *Frame) Adopts(opts *Options) bool {
	return f != nil && f.family != nil && opts.Workers == 0 && opts.MinWorkers == 0
}

func (f *Family) full() bool { return f != nil && f.extra.Load() >= f.most }

func (f *Family) take() bool {
	if f == nil {
		return true
	}
	for n := f.extra.Load(); n < f.most; n = f.extra.Load() {
		if f.extra.CompareAndSwap(n, n+1) {
			f.passOn()
			return true
		}
	}
	return false
}

func (f *Family) give() {
	if f != nil {
		f.extra.Add(-1)
		f.passOn()
	}
}

// await has g staffed when there is room. It writes awaited and its caller then
// reads extra, and give does the reverse, so one of the two sees the other.
func (f *Family) await(g *Group) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !g.familyNode.Listed() {
		f.waiting.PushBack(&g.familyNode, g)
		f.awaited.Store(true)
	}
}

func (f *Family) forget(g *Group) {
	if f != nil && f.awaited.Load() {
		f.mu.Lock()
		defer f.mu.Unlock()
		g.familyNode.Remove()
	}
}

// passOn offers room to the group that has waited longest. That may belong to
// another scheduler, whose mutex must not be taken under the caller's.
func (f *Family) passOn() {
	if !f.awaited.Load() || f.full() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	g := f.waiting.Front()
	if g == nil {
		f.awaited.Store(false)
		return
	}
	g.familyNode.Remove()
	go func() {
		g.Lock()
		defer g.Unlock()
		if g.Staff(); !g.lead.node.Listed() {
			f.passOn()
		}
	}()
}
