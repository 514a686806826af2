package limiter

import (
	"context"
	"math"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/task"
)

const topPriority = math.MaxInt

type request struct {
	slots    int
	priority int
	client   *Client // nil for a call of Do
	patient  bool
}

// A waiter is a task that has yet to be let in.
type waiter struct {
	request
	hold     *hold
	reclaims *hold // in place of hold, for a lender that waits to go on
	needs    int   // slots from the limiter

	place       list.Place[waiter] // in one of the limiter's lines
	lenderPlace list.Place[waiter] // among the claims on the slot that it may borrow
	victimPlace list.Place[waiter]
	spareNode   list.Node[waiter]

	answered  notify.Signal
	counted   bool // among the callers
	displaced bool // the answer is no
}

func (l *Limiter) acquireSlowly(ctx, parent context.Context, outer *Slot, r request) (*Slot, error) {
	both := &struct {
		slot Slot
		hold hold
	}{Slot{Context: parent, owner: &l.owner}, hold{weighted: r.slots > 0, total: r.slots, client: r.client}}
	s, h := &both.slot, &both.hold
	s.hold.Store(h)
	if l.opts.Done != nil {
		h.asked = notify.Now()
	}
	var (
		lender *hold
		err    error
	)
	if r.slots > 0 {
		lender = outer.live()
		h.outer = lender
		if outer != nil && parent == context.Context(outer) {
			s.Context = outer.Context // s answers all that outer would, so a recursion makes no long chain
		}
	}
	if r.client == nil { // a worker takes a slot that is free even then, for a task that must run
		err = task.ContextError(ctx)
	}
	l.lock()
	defer l.unlock()
	if err == nil && !l.admitAtOnce(h, lender) {
		err = l.wait(ctx, h, lender, r)
	}
	if err == nil {
		return s, nil
	}
	if r.client == nil {
		l.counts.Rejected++
	}
	return nil, err
}

func (l *Limiter) admitAtOnce(h, lender *hold) bool {
	l.refresh()
	needs := h.total
	switch {
	case l.paceTimer != nil || l.pace.Delay() > 0:
		return false
	case needs == 0:
	case lender.canLend() && lender.total >= needs:
		needs = l.lendTo(lender, h)
	case lender.canLend() || l.lined() > 0 || !l.fits(needs):
		return false
	}
	l.admit(h, needs)
	return true
}

// lined counts those who wait for slots.
func (l *Limiter) lined() int { return l.waiters.Len() + l.growing.Len() }

// fits lets a task that wants more than the limit run alone.
func (l *Limiter) fits(slots int) bool { return slots <= l.limit.N()-l.used || l.used == 0 }

func (l *Limiter) take(slots int) {
	l.used += slots
	l.skew -= slots
}

func (l *Limiter) admit(h *hold, needs int) {
	h.taken += needs
	l.take(needs)
	l.skew++
	l.pace.Start()
	l.startTiming(h)
}

// wait lines h up, and gives up the mutex until it is admitted or turned away.
func (l *Limiter) wait(ctx context.Context, h, lender *hold, r request) error {
	w := l.enter(h, lender, r)
	maxWait := notify.Forever
	if !r.patient {
		maxWait = 0
	} else if r.client == nil {
		maxWait = l.opts.MaxWait
	}
	l.noteDemand()
	if w.counted && l.opts.Queue >= 0 && l.callers > l.opts.Queue {
		l.displace(w)
	}
	parked := w.place.Queued() && maxWait > 0
	if parked {
		l.unlock()
		w.answered.Park(ctx.Done(), maxWait)
		l.lock()
	}
	admitted := !w.place.Queued() && !w.displaced
	if w.place.Queued() {
		l.turnAway(w)
	}
	if w.hold = nil; r.client == nil {
		w.answered.Clear()
		l.spare.PushBack(&w.spareNode, w)
	}
	switch {
	case parked && ctx.Err() != nil:
		if admitted { // the slot and the end of the context came together
			l.skew--
			l.end(h)
		}
		return task.ContextError(ctx)
	case admitted:
		return nil
	}
	return task.ErrFull
}

// enter puts a waiter in its lines, and admits it if it has overtaken all who do not fit.
func (l *Limiter) enter(h, lender *hold, r request) *waiter {
	w, rank := l.spare.Front(), list.Rank(r.priority)
	switch {
	case r.client != nil:
		w = &waiter{answered: r.client.Signal}
		r.client.waiting = w
	case w == nil:
		w = &waiter{answered: notify.NewSignal()}
	}
	w.spareNode.Remove()
	w.request, w.hold, w.needs, w.displaced = r, h, r.slots, false
	if w.counted = r.client == nil; w.counted {
		l.callers++
	}
	if r.slots == 0 {
		l.paced.Push(&w.place, w, rank)
	} else {
		l.waiters.Push(&w.place, w, rank)
		if w.counted && l.opts.Queue >= 0 {
			l.victims.PushAhead(&w.victimPlace, w, int64(r.priority))
		}
	}
	if lender != nil && !lender.ended {
		lender.claimed().inner.Push(&w.lenderPlace, w, rank)
		l.offer(lender)
	}
	l.dispatch()
	if w.place.Queued() && h.lender == nil {
		if loan := r.client.free(); loan != nil {
			l.lendOn(loan, w)
			l.dispatch()
		}
	}
	return w
}

// displace makes room in a queue that is one too long. The lowest and newest
// caller goes, which is newcomer unless that has a higher priority.
func (l *Limiter) displace(newcomer *waiter) {
	last := l.victims.Front()
	if last == nil || last.priority >= newcomer.priority {
		last = newcomer
	}
	l.turnAway(last)
	last.displaced = true
	last.answered.Send()
}

func (l *Limiter) turnAway(w *waiter) {
	l.remove(w)
	l.end(w.hold)
	l.noteRefusal()
}

func (l *Limiter) remove(w *waiter) {
	w.place.Remove()
	w.lenderPlace.Remove()
	w.victimPlace.Remove()
	if w.reclaims != nil {
		w.reclaims.claims.reclaiming = nil
	} else if w.hold.lacks > 0 {
		w.hold.lacks = 0
		l.block(w.hold, -1)
	}
	if w.counted {
		w.counted = false
		l.callers--
	}
	if w.client != nil {
		w.client.waiting = nil
	}
}

func (l *Limiter) answer(w *waiter) {
	l.remove(w)
	w.answered.Send()
}

// next returns the waiter whose turn it is, if it has what it needs.
func (l *Limiter) next() *waiter {
	if w := l.paced.Front(); w != nil {
		return w
	}
	if w := l.waiters.Front(); w != nil && (l.growing.Len() == 0 || w.reclaims != nil) && l.fits(w.needs) {
		return w
	}
	first := l.growing.Front()
	if first == nil || l.fits(first.needs) {
		return first
	}
	if l.idle < l.used {
		return nil
	}
	// Every holder waits for more. If none of them fits, the first runs over the limit.
	for w := range l.growing.All() {
		if l.fits(w.needs) {
			return w
		}
	}
	return first
}

// dispatch admits every waiter that can start now, and keeps the timers in
// step: an idle limiter has none.
func (l *Limiter) dispatch() {
	for {
		w := l.next()
		if w == nil {
			stop(&l.paceTimer)
			break
		}
		if w.reclaims != nil {
			l.answer(w)
			l.replace(w.reclaims)
			continue
		}
		if l.paceTimer != nil {
			break
		}
		if delay := l.pace.Delay(); delay > 0 {
			l.after(&l.paceTimer, delay, l.pace.Woke)
			break
		}
		l.admit(w.hold, w.needs)
		l.answer(w)
	}
	l.watchForStall()
	if l.used == 0 && l.lined()+l.paced.Len() == 0 {
		l.spare = list.List[waiter]{}
	}
}

// after sets a timer that calls fn with the mutex held, unless stop comes first.
func (l *Limiter) after(field **time.Timer, delay time.Duration, fn func()) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		l.lock()
		defer l.unlock()
		if *field == timer { // or else it was stopped too late
			*field = nil
			fn()
		}
	})
	*field = timer
}

func stop(field **time.Timer) {
	if *field != nil {
		(*field).Stop()
		*field = nil
	}
}
