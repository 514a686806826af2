package sched

import (
	"math"

	"github.com/grain/grain/internal/task"
)

// Tally adds up the workers' counts.
func (g *Group) Tally() task.Stats {
	s := g.shed
	for _, w := range g.workers {
		s.Succeeded += w.succeeded.Load()
		s.Failed += w.failed.Load()
	}
	return s
}

// Settled is how many items are known to have finished.
func (g *Group) Settled() uint64 { return g.finishedItems }

// Settle adds to that what w has finished, and reports whether there was any.
func (g *Group) Settle(w *Worker) bool {
	news := w.Finished() - w.settled
	w.settled += news
	g.finishedItems += news
	return news > 0
}

// SettleAll is Settle for every worker.
func (g *Group) SettleAll() {
	for _, w := range g.workers {
		g.Settle(w)
	}
}

// keptWorkers is how many an idle group keeps for reuse.
const keptWorkers = 256

// Shed gives back the memory of a burst of workers, once all have left.
func (g *Group) Shed() {
	if len(g.workers) > keptWorkers {
		g.SettleAll()
		g.shed, g.few = g.Tally(), [fewWorkers]*Worker{}
		g.workers, g.idle = g.few[:0], nil
	}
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
		s.Running = min(s.Running, max(s.Limit, int(g.slots.Load()))) // a task gives up its slot a moment before it is counted
	}
	s.Queued = int(min(unfinished-uint64(s.Running), math.MaxInt32))
	return s
}
