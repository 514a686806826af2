package sched

import (
	"time"

	"github.com/grain/grain/internal/notify"
)

// Tiny tasks need a lead of aheadTime, or a producer and its workers would spend their time waking each other.
const (
	aheadTime = time.Millisecond
	aheadMost = 4096
)

// firstAhead spares a small fan-out the turns that its producer and its workers would take.
const firstAhead = 16

// A Flow estimates how much a count grows in aheadTime. One goroutine at a time may use it.
type Flow struct {
	since  time.Duration
	before uint64 // the count by then
	rate   uint64 // in the period that ended then
	begun  bool
}

// Recent returns the estimate, up to aheadMost.
func (f *Flow) Recent(count uint64) uint64 {
	if count == 0 {
		return 0
	}
	now := notify.Now()
	if !f.begun {
		f.begun, f.since, f.before = true, now, count
	}
	if elapsed := now - f.since; elapsed >= aheadTime {
		f.rate = (count - f.before) * uint64(aheadTime) / uint64(elapsed)
		f.since, f.before = now, count
	}
	return min(max(f.rate, count-f.before), aheadMost)
}

// A Lookahead bounds the items that a producer hands over before a worker is
// ready for them. Each will run even if the call fails, and may hold memory.
type Lookahead struct{ started Flow }

// Size returns how many may wait, given how many have started. It needs no lock.
func (a *Lookahead) Size(g *Group, started uint64) uint64 {
	if g.opts.Gated() {
		return 1
	}
	room := uint64(max(g.room.Load(), 0))
	active := uint64(g.limit.N()) - min(room, uint64(g.limit.N()))
	joining := min(room, aheadMost)
	switch { // only a backlog brings workers, so let them double
	case g.opts.Fixed:
	case g.sched.closed.Load():
		joining = min(joining, max(active, 2))
	default:
		joining = min(joining, max(active, firstAhead))
	}
	// Slow tasks that began together end together, which is no flow.
	flow := a.started.Recent(started)
	return max(1, joining, flow-min(active, flow))
}
