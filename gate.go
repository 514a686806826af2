package grain

import (
	"sync/atomic"
)

// A gate is where a crew with Rate or Within waits for leave to start a task.
//
// One worker at a time stands at it, and claims its task only once it is
// through. So tasks stay queued and in order until they really start, the work
// that the worker came for cannot vanish, and a call takes one place in its
// limiter's line however much work it has.
type gate struct {
	within   *Limiter
	occupied atomic.Bool
	pacing   atomic.Bool // the occupant is waiting for the pace
	follower place[crew] // in the limiter's followers, under its mutex
	pace     pace        // the occupant's to use
}

func newGate(cfg *config) *gate {
	if cfg.within == nil && cfg.pace.starts == 0 {
		return nil
	}
	return &gate{within: cfg.within, pace: cfg.pace}
}

// admit takes w through the gate and then calls take, which claims a ticket of
// t if there is one. It reports whether w has a task; if not, w should leave.
func (g *gate) admit(w *worker, t *tickets, take func() bool) (ok bool) {
	w.search()
	if !g.occupied.CompareAndSwap(false, true) {
		return false
	}
	if t.waiting() > 0 && !w.crew.mustLeave() && g.pass(w) {
		// The wait may have been long: the limit may have shrunk, or the call failed.
		if ok = !w.crew.mustLeave() && take(); ok {
			g.pace.start()
		} else {
			w.releaseSlot(false)
		}
	}
	g.occupied.Store(false)
	if ok {
		w.found()
	}
	return ok
}

// pass waits for the pace first, so as not to sit on a slot that others could use.
func (g *gate) pass(w *worker) bool {
	if delay := g.pace.delay(); delay > 0 {
		g.pacing.Store(true)
		_ = await(w, nil, delay) // ends by the delay or by the context, which is checked next
		g.pacing.Store(false)
		if w.Err() != nil {
			return false
		}
		g.pace.woke()
	}
	if g.within == nil {
		return true
	}
	var err error
	w.slot, err = g.within.acquire(w, false)
	return err == nil
}
