package sched

import (
	"math"

	"github.com/grain/grain/internal/task"
)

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
