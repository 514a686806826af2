package sched

import (
	"context"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
	"github.com/grain/grain/internal/task"
)

// Limit is the most tasks that could run now. It needs no lock.
func (g *Group) Limit() int {
	if l := g.opts.Within; l != nil {
		return min(g.limit.N(), l.Limit())
	}
	return g.limit.N()
}

// Width is the part of Limit that the tasks have shown a use for, given what it was before.
func (g *Group) Width(before int) int {
	switch {
	case g.limit.Fixed():
		return g.Limit()
	case g.sched.gate.Narrow():
		before = 0
	}
	return min(max(before, g.active, g.sched.gate.Procs(), g.opts.MinWorkers), g.Limit())
}

func (g *Group) updateRoom() {
	room := int64(g.limit.N() - g.active)
	if g.halted || g.paused {
		room = -1
	}
	g.room.Store(room)
	if alert := (room < 0 || g.cancelled) && !g.finished; alert != g.alerting {
		if g.alerting = alert; alert {
			g.sched.alerts.Add(1)
		} else {
			g.sched.alerts.Add(-1)
		}
	}
}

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

// StartNarrow follows InitLoop for a loop that has n items left.
func (g *Group) StartNarrow(n uint64) {
	g.limit.StartNarrow(n)
	g.updateRoom()
}

// Quickened ends a narrow start, as a worker has found the items to be quick.
func (g *Group) Quickened() { g.resized(g.limit.Widen()) }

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
		s.gate.Refresh()
	}
	if !g.limit.Refresh(g.sched.gate.Procs(), notify.Now) {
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
func (g *Group) Overloaded() (time.Duration, context.Context) { return g.refused(1) }

func (g *Group) refused(nth int) (backoff time.Duration, outer context.Context) {
	if l := g.opts.Within; l != nil && l.Refused() {
		return 0, nil
	}
	g.Lock()
	defer g.Unlock()
	now := notify.Now()
	g.resized(g.limit.Tell(now, func(s *sizing.Sizer) { backoff = s.Overloaded(now, max(g.active-int(g.searching.Load()), 1), nth) }))
	g.Announce()
	return backoff, g.site.Context
}

// Announce tells the observer of changes of the limit, and gives up the mutex meanwhile.
func (g *Group) Announce() {
	if !g.limit.Unannounced() {
		return
	}
	defer g.settled.Broadcast()
	announce := func() { g.limit.Announce(g.Lock, g.Unlock) }
	if g.crashed == nil {
		announce()
	} else {
		task.Guard(g.opts.Errors, announce, g.crashed)
	}
}
