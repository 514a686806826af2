package limiter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/task"
)

// A Slot is one task's place under a Limiter, and that task's context.
// Each call allocates one, so it is kept small.
type Slot struct {
	context.Context
	owner *owner
	hold  atomic.Pointer[hold] // nil while a token is all there is to it, and over at the end
}

// An owner is where a slot is from, and whom it is for.
type owner struct {
	limiter *Limiter
	client  *Client // nil for a call of Do
}

// A hold is the state of a Slot that is more than a token. The limiter's mutex guards it.
//
// Lending makes a chain of holds, outermost first, of which only the last is
// running. Each takes from the limiter what it needs beyond those before it.
type hold struct {
	leases   task.Leases
	refusals atomic.Int32

	// These never change.
	client   *Client // nil for a call of Do
	outer    *hold   // of the task that called for it, whether or not that lent its slot
	weighted bool    // it asked for a slot at least

	taken int // from the limiter
	total int // with what was lent
	lacks int // of that, while it is among the growing

	lender, borrower *hold
	ended            bool
	left             bool // it has given up its slots, and runs on
	claims           *claims

	// See budget.go.
	blocked int // how many of the tasks that it waits for are blocked
	idles   int // its part of the limiter's idle slots

	timing
}

var over = &hold{weighted: true}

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
		if h := s.hold.Load(); key.limiter == s.limiter() && (h == nil || h.weighted) {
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

// slotOf returns the slot of l that ctx came from, or nil.
func (l *Limiter) slotOf(ctx context.Context) *Slot {
	s, _ := ctx.Value(slotKey{limiter: l}).(*Slot)
	return s
}

// orToken returns h or, if that is nil, a hold of one token.
func (s *Slot) orToken(h *hold) *hold {
	if h == nil {
		return &hold{client: s.owner.client, weighted: true, taken: 1, total: 1}
	}
	return h
}

func (s *Slot) limiter() *Limiter { return s.owner.limiter }

// live returns the hold, or nil if s is nil or its task has ended.
func (s *Slot) live() *hold {
	if s == nil {
		return nil
	}
	if s.hold.Load() == nil {
		s.hold.CompareAndSwap(nil, s.orToken(nil))
	}
	if h := s.hold.Load(); h != over {
		return h
	}
	return nil
}

// Overloaded implements task.Sized.
func (s *Slot) Overloaded() (backoff time.Duration, outer context.Context) {
	refusal := 1
	if h := s.live(); h != nil {
		refusal = int(h.refusals.Add(1))
	}
	backoff, heard := s.limiter().refused(refusal)
	if heard {
		return backoff, nil
	}
	return 0, s.Context
}

// Release counts the task as finished with err, and passes its place on.
func (s *Slot) Release(err error) {
	l := s.limiter()
	if h := s.hold.Swap(over); h != nil || err != nil {
		l.release(s.orToken(h), err)
	} else if tokens := l.tokens.Add(1 + oneSuccess); tokens&(closed|manyBack) != 0 {
		if l.lock(); tokens&manyBack != 0 {
			l.refresh()
		}
		l.unlock()
	}
}

// Abandon is Release for a task that never ran, and so is not counted.
func (s *Slot) Abandon() {
	l := s.limiter()
	h := s.orToken(s.hold.Swap(over))
	l.lock()
	defer l.unlock()
	l.skew--
	l.end(h)
}

func (l *Limiter) release(h *hold, err error) {
	h.leases.Release()
	var now time.Duration
	if h.timed {
		now = notify.Now()
	}
	if l.opts.Done != nil {
		defer l.opts.Done(h.started-h.asked, now-h.started, err)
	}
	l.lock()
	defer l.announceAndUnlock()
	if err == nil {
		l.counts.Succeeded++
	} else {
		l.counts.Failed++
	}
	l.skew--
	if h.left { // how long it idled says nothing about load
		return
	}
	l.endTiming(h, now, err != nil)
	l.end(h)
}

// Leave gives up the slot of a task that goes on running, but mostly idles from
// now on. ctx is the context that Do passed to the task. If the user has given
// the limiter a size, that is a hard cap, and the task keeps its slot.
func Leave(ctx context.Context) {
	s, _ := ctx.Value(task.SizedKey{}).(*Slot)
	l, h := s.limiter(), s.live()
	l.lock()
	defer l.unlock()
	if h != nil && !h.ended && l.opts.Workers == 0 && !l.limit.Fixed() {
		h.left = true
		l.end(h)
	}
}

// end gives back what h took, and the rest to the nearest lender that still
// runs. If h is itself lent, that is left to its borrower.
func (l *Limiter) end(h *hold) {
	h.ended = true
	l.countIdle(h)
	if h.claims != nil && h.claims.reclaiming != nil { // a goroutine of the task has outlived it
		l.answer(h.claims.reclaiming)
	}
	for h.ended && h.borrower == nil {
		l.take(-h.taken)
		h.taken = 0
		if h = h.lender; h == nil {
			return
		}
		h.borrower = nil
	}
	l.offer(h)
}
