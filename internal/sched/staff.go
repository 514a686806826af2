package sched

import (
	"math"
	"time"

	"github.com/grain/grain/internal/notify"
)

func (g *Group) backlog() int {
	if g.due == 0 || g.Ended() {
		return g.source.Backlog()
	}
	return min(g.source.Backlog(), math.MaxInt32-g.due) + g.due
}

// free is how many more workers need no evidence that tasks wait.
func (g *Group) free() int {
	room := int(g.room.Load())
	if g.limit.Fixed() {
		return room
	}
	return min(room, max(g.sched.gate.Width()-g.sched.busy, g.overdue, max(g.opts.MinWorkers, 1)-g.active))
}

// wanted is how many more workers could find a task.
func (g *Group) wanted() int {
	wanted := g.wantedAlone()
	if wanted > 0 && g.active > 0 && g.site.family.full() {
		if g.site.family.await(g); g.site.family.full() {
			return 0
		}
	}
	return wanted
}

func (g *Group) wantedAlone() int {
	searching := int(g.searching.Load())
	switch {
	case g.room.Load() <= 0:
		return 0
	case g.opts.Gated():
		return min(g.backlog(), 1) - searching
	case searching > int(g.joining) && g.free() <= 0:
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
	if (g.active == 0 || g.active >= g.limit.N() && !g.lead.listed.Load()) && g.source.Backlog() > 0 {
		g.refresh()
	}
	free := 0
	if g.review() {
		free = max(min(g.wanted(), g.free()), 0)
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
	if g.due > 0 && g.active == 0 && g.Ended() {
		g.settled.Broadcast() // no worker will come for the retries that it waits for
	}
	if g.wanted() > 0 {
		g.sched.list(l)
		return true
	}
	g.overdue = 0
	if !g.holdsBack() {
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
		g.holds.Add(1)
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
	w.beginMeter(now, 1)
	w.meter.first = true
	g.overdue = max(g.overdue-1, 0)
	w.Search()
	if g.lead.node.Listed() {
		g.sched.runq.PushBack(&g.lead.node, &g.lead) // groups take turns
	}
	g.source.Changed()
	g.joining, g.sched.joinedAt = 1, now // it is about to enter a task, so the next spare may as well start under this lock
	g.Staff()
	g.joining, g.sched.joinedAt = 0, 0
	return w
}

// Join makes the calling goroutine a worker, whatever the limit. It may report items, but not run them.
func (g *Group) Join() *Worker { return g.join(notify.Now()) }
