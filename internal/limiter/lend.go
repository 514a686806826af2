package limiter

import (
	"context"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
)

// claims are those who would borrow a hold.
type claims struct {
	inner      list.Queue[waiter]
	loans      list.List[Loan]
	reclaiming *waiter // the hold's own task, at the end of a Loan; or nil
}

func (h *hold) claimed() *claims {
	if h.claims == nil {
		h.claims = new(claims)
	}
	return h.claims
}

func (h *hold) canLend() bool { return h != nil && !h.ended && h.borrower == nil }

// lendTo returns how many more slots inner needs.
func (l *Limiter) lendTo(h, inner *hold) int {
	h.borrower, inner.lender = inner, h
	l.countIdle(h)
	inner.total = max(inner.total, h.total)
	return inner.total - h.total
}

// offer lends h, if it is free, to the first who waits for it.
func (l *Limiter) offer(h *hold) {
	if l.countIdle(h); h.claims == nil || !h.canLend() {
		return
	}
	if w := h.claims.reclaiming; w != nil {
		l.answer(w)
		return
	}
	if w := h.claims.inner.Front(); w != nil {
		l.lend(h, w)
		return
	}
	for loan := range h.claims.loans.All() {
		if w := loan.to.waiting; w != nil && w.hold.lender == nil && h.canLend() {
			l.lendOn(loan, w)
		} else {
			loan.to.loans.PushBack(&loan.offered, loan)
		}
	}
}

// lend moves w to the line of those who have what was lent, and wait for the rest.
func (l *Limiter) lend(h *hold, w *waiter) {
	w.lenderPlace.Remove()
	w.victimPlace.Remove()
	if w.needs = l.lendTo(h, w.hold); w.needs == 0 {
		l.paced.Push(&w.place, w, list.Rank(w.priority))
		return
	}
	l.growing.Push(&w.place, w, list.Rank(w.priority))
	w.hold.lacks = w.needs
	l.block(w.hold, 1)
}

// A Client is a call or a pool whose tasks take slots. One of its workers at a time waits for one.
type Client struct {
	// Signal ends that wait without a slot. The limiter uses it too.
	Signal notify.Signal
	owner  owner // of its tokens

	// Guarded by the limiter's mutex.
	waiting *waiter
	lenders list.List[Loan]
	loans   list.List[Loan] // of those, every one whose slot is free, and some others
	blocked int             // how many of its tasks are
}

// A Loan is the slot of a task that waits for a Client, whose tasks may use it meanwhile.
type Loan struct {
	limiter              *Limiter
	hold                 *hold
	borrower             *hold // the latest of the client's
	to                   *Client
	made, taken, offered list.Node[Loan]
}

// Lend begins a Loan, if ctx belongs to a task that holds a slot of l. Otherwise it returns nil.
func (l *Limiter) Lend(ctx context.Context, to *Client) *Loan {
	h := l.slotOf(ctx).live()
	if h == nil {
		return nil
	}
	loan := &Loan{limiter: l, hold: h, to: to}
	l.lock()
	defer l.unlock()
	h.claimed().loans.PushBack(&loan.made, loan)
	if to.lenders.PushBack(&loan.taken, loan); to.blocked > 0 {
		l.block(h, 1)
	}
	l.offer(h)
	return loan
}

func (l *Limiter) lendOn(loan *Loan, w *waiter) {
	loan.borrower = w.hold
	l.lend(loan.hold, w)
}

// free returns a loan that a task of c could use now, or nil. c may be nil.
func (c *Client) free() *Loan {
	for c != nil && c.loans.Len() > 0 {
		loan := c.loans.Front()
		if loan.offered.Remove(); loan.hold.canLend() {
			return loan
		}
	}
	return nil
}

// End returns when the lender has its slot back, or others in its place, or ctx has ended. The loan may be nil.
func (loan *Loan) End(ctx context.Context) {
	if loan == nil {
		return
	}
	l, h := loan.limiter, loan.hold
	l.lock()
	defer l.unlock()
	loan.made.Remove()
	loan.offered.Remove()
	if loan.taken.Remove(); loan.to.blocked > 0 {
		l.block(h, -1)
	}
	if h.ended || h.borrower == nil || h.borrower != loan.borrower {
		return
	}
	w := &waiter{request: request{priority: topPriority}, needs: h.total, reclaims: h, answered: notify.NewSignal()}
	l.waiters.Push(&w.place, w, list.Rank(w.priority))
	h.claims.reclaiming = w
	l.unlock()
	w.answered.Park(ctx.Done(), notify.Forever)
	l.lock()
	if w.place.Queued() {
		l.remove(w)
	}
}

// replace gives h's borrower slots of its own, so that h has its own back.
func (l *Limiter) replace(h *hold) {
	l.take(h.total)
	h.borrower.taken += h.total
	h.borrower.lender, h.borrower = nil, nil
	l.offer(h)
}
