package limiter

// A task that has borrowed slots and needs more is blocked, and so is every task
// that waits for it: the one that called for it, and those that have lent to its
// client. Their slots are idle. Once all slots in use are, nothing will come
// free, and next lets a task run over the limit.

// block follows a task that h waits for, or h itself, as it is blocked (1) or no longer is (-1).
func (l *Limiter) block(h *hold, delta int) {
	for ; h != nil && flips(&h.blocked, delta); h = h.outer {
		l.countIdle(h)
		if c := h.client; c != nil && flips(&c.blocked, delta) {
			for loan := range c.lenders.All() {
				l.block(loan.hold, delta)
			}
		}
	}
}

// flips adds delta to a count, and reports whether that has left 0 or reached it.
func flips(count *int, delta int) bool {
	*count += delta
	return *count == max(delta, 0)
}

// countIdle follows each change of whether h is blocked or could lend. Slots that are lent count with their borrower.
func (l *Limiter) countIdle(h *hold) {
	idles := 0
	if h.blocked > 0 && h.canLend() {
		idles = h.total - h.lacks
	}
	l.idle += idles - h.idles
	h.idles = idles
}
