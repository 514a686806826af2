package sched

import (
	"math"

	"github.com/grain/grain/internal/notify"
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
		g.workers, g.idle, g.unused = g.few[:0], nil, nil
	}
}

// Stats returns a snapshot. counts gives the items accepted, and how many of them have yet to
// start. It is called after the workers are read, so that no item is finished but not accepted.
func (g *Group) Stats(counts func() (accepted, waiting uint64)) task.Stats {
	s := g.Tally()
	accepted, waiting := counts()
	unfinished := accepted - s.Finished()
	s.Accepted, s.Limit = accepted, g.Limit()
	if gate := &g.sched.gate; !g.limit.Fixed() {
		now := notify.Now()
		if s.Limit = g.limit.Fresh(g.opts.Readings().Procs(), now); gate.Narrow() && (g.active > 0 || !gate.Stale(now)) {
			s.Limit = min(s.Limit, max(g.active, gate.Width(), g.opts.MinWorkers))
		}
	}
	s.Running = int(min(unfinished-min(waiting+uint64(g.Retrying()), unfinished), uint64(g.active)))
	if g.opts.Within != nil {
		s.Running = min(s.Running, max(s.Limit, int(g.slots.Load()))) // a task gives up its slot a moment before it is counted
	}
	s.Queued = int(min(unfinished-uint64(s.Running), math.MaxInt32))
	return s
}
