package limiter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/task"
)

// A Slot is one task's place under a Limiter, and that task's context.
type Slot struct {
	context.Context
	limiter *Limiter
	hold    atomic.Pointer[hold] // nil while a token is all there is to it, and over at the end
}

// A hold is the state of a Slot that is more than a token.
//
// Lending makes a chain of holds, outermost first, that together take the
// slots of the first. The limiter's mutex guards the chain.
type hold struct {
	leases   task.Leases
	refusals atomic.Int32
	slots    int

	lender  *hold // nil for the first of a chain
	lent    bool
	ended   bool
	waiters list.List[waiter] // inner tasks that wait to borrow it

	timed          bool
	asked, started time.Duration
	running        int // when it started
}

var over = new(hold)

// slotKey finds the innermost slot of one limiter that a context came from.
type slotKey struct {
	task.Key
	limiter *Limiter
}

// Value implements context.Context.
func (s *Slot) Value(key any) any {
	switch key := key.(type) {
	case slotKey:
		// A task that took no slot has none to lend, but one around it may.
		if h := s.hold.Load(); key.limiter == s.limiter && (h == nil || h == over || h.slots > 0) {
			return s
		}
	case task.SizedKey:
		return s
	case task.LeasesKey:
		if h := s.live(); h != nil {
			return &h.leases
		}
		return task.NoLeases
	}
	return s.Context.Value(key)
}

// live returns the hold, or nil if the task has ended.
func (s *Slot) live() *hold {
	if s.hold.Load() == nil {
		s.hold.CompareAndSwap(nil, &hold{slots: 1})
	}
	if h := s.hold.Load(); h != over {
		return h
	}
	return nil
}

// Overloaded implements task.Sized.
func (s *Slot) Overloaded() time.Duration {
	h := s.live()
	return s.limiter.refused(h != nil && h.refusals.Add(1) > 1)
}

// Release counts the task as finished with err, and passes its place on.
func (s *Slot) Release(err error) {
	l, h := s.limiter, s.hold.Swap(over)
	if h != nil || err != nil {
		l.release(h, err, true)
	} else if l.tokens.Add(1+oneSuccess)&(closed|overflow) != 0 {
		l.lock()
		l.unlock()
	}
}

// Abandon is Release for a task that never ran.
func (s *Slot) Abandon() { s.limiter.release(s.hold.Swap(over), task.ErrClosed, false) }

func (l *Limiter) release(h *hold, err error, ran bool) {
	if h == nil {
		h = &hold{slots: 1}
	}
	h.leases.Release()
	var now time.Duration
	if h.timed {
		now = notify.Now()
	}
	if ran && l.opts.Done != nil {
		defer l.opts.Done(h.started-h.asked, now-h.started, err)
	}
	l.lock()
	defer l.unlock()
	if err == nil {
		l.counts.Succeeded++
	} else {
		l.counts.Failed++
	}
	if ran && h.timed {
		l.endTiming(h, now, err != nil)
	}
	l.skew--
	l.end(h)
}

func (h *hold) canLend() bool { return h != nil && !h.ended && !h.lent }

func (h *hold) lendTo(inner *hold) { h.lent, inner.lender = true, h }

// offer lends h, if it is free, to the first inner task in its line.
func (l *Limiter) offer(h *hold) {
	if w := h.waiters.Front(); w != nil && h.canLend() {
		w.lenderNode.Remove()
		h.lendTo(w.hold)
		l.paced.Insert(&w.node, w, w.overtakes)
	}
}

// end gives the place back to the nearest lender that still runs, or else to
// the limiter. If h is itself lent, that is left to its borrower.
func (l *Limiter) end(h *hold) {
	h.ended = true
	for h.ended && !h.lent {
		if h.lender == nil {
			l.used -= h.slots
			l.skew += h.slots
			return
		}
		h = h.lender
		h.lent = false
	}
	l.offer(h)
}
