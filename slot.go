package grain

// A slot is one task's hold on a Limiter, and that task's context.
//
// Lending makes a chain of slots, outermost first, that together take one
// place under the limit. The limiter's mutex guards the chain.
type slot struct {
	task
	limiter *Limiter
	lender  *slot // nil for the first of a chain
	lent    bool
	ended   bool
	waiters line[waiter] // inner tasks that wait to borrow it
}

// slotKey finds the innermost slot of one limiter that a context came from.
type slotKey struct{ limiter *Limiter }

func (s *slot) Value(key any) any {
	if key, ok := key.(slotKey); ok && key.limiter == s.limiter {
		return s
	}
	return s.task.Value(key)
}

func (s *slot) canLend() bool { return s != nil && !s.ended && !s.lent }

func (s *slot) lendTo(inner *slot) { s.lent, inner.lender = true, s }

// offer lends s, if it is free, to the inner task that has waited longest.
func (s *slot) offer() {
	if w := s.waiters.front(); w != nil && s.canLend() {
		w.lenderPlace.leave()
		s.lendTo(w.slot)
		s.limiter.borrowers.join(&w.place, w)
	}
}

// release counts the task as finished and passes its place on.
func (s *slot) release(succeeded bool) {
	s.returnLeases()
	l := s.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if succeeded {
		l.counts.Succeeded++
	} else {
		l.counts.Failed++
	}
	s.end()
	l.dispatch()
}

// end gives the place back to the nearest lender that still runs, or else to
// the limiter. If s is itself lent, that is left to its borrower.
func (s *slot) end() {
	s.ended = true
	for s.ended && !s.lent {
		if s.lender == nil {
			s.limiter.counts.Running--
			return
		}
		s = s.lender
		s.lent = false
	}
	s.offer()
}
