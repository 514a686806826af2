package limiter

import (
	"context"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/task"
)

type request struct {
	slots    int
	isDo     bool
	priority int
}

// A waiter is a task that has yet to be let in.
type waiter struct {
	request
	hold       *hold
	node       list.Node[waiter] // in waiters or paced
	lenderNode list.Node[waiter] // in the line of the slot that it may borrow
	answered   notify.Signal
	displaced  bool // the answer is no
}

func (w *waiter) overtakes(other *waiter) bool { return w.priority > other.priority }

func (l *Limiter) acquireSlowly(ctx, parent context.Context, outer *Slot, r request) (*Slot, error) {
	both := &struct {
		slot Slot
		hold hold
	}{Slot{Context: parent, limiter: l}, hold{slots: r.slots}}
	s, h := &both.slot, &both.hold
	s.hold.Store(h)
	if l.opts.Done != nil {
		h.asked = notify.Now()
	}
	var lender *hold
	if outer != nil && r.slots > 0 {
		lender = outer.live()
	}
	err := task.ContextError(ctx)

	l.lock()
	waited := false
	if err == nil && !l.admitAtOnce(h, lender) {
		waited, err = true, l.wait(ctx, h, lender, r)
	}
	if err != nil && r.isDo {
		l.counts.Rejected++
	}
	l.unlock()
	if err != nil {
		return nil, err
	}
	if waited && ctx.Err() != nil { // the slot and the end of the context came together
		s.Abandon()
		return nil, task.ContextError(ctx)
	}
	return s, nil
}

func (l *Limiter) admitAtOnce(h, lender *hold) bool {
	l.refresh()
	switch {
	case l.paceTimer != nil || l.pace.Delay() > 0:
		return false
	case h.slots == 0:
	case lender.canLend():
		lender.lendTo(h)
	case l.waiters.Len() > 0 || !l.fits(h.slots):
		return false
	}
	l.admit(h)
	return true
}

// fits lets a task that wants more than the limit run alone.
func (l *Limiter) fits(slots int) bool { return slots <= l.limit.N()-l.used || l.used == 0 }

func (l *Limiter) admit(h *hold) {
	if h.lender == nil {
		l.used += h.slots
		l.skew -= h.slots
	}
	l.skew++
	l.pace.Start()
	l.startTiming(h)
}

// wait lines h up, and gives up the mutex until it is admitted or turned away.
func (l *Limiter) wait(ctx context.Context, h, lender *hold, r request) error {
	w := l.spare.Front()
	if w == nil {
		w = &waiter{answered: notify.NewSignal()}
	}
	w.request, w.hold, w.displaced = r, h, false
	line, maxWait := &l.waiters, notify.Forever
	if r.slots == 0 {
		line = &l.paced
	}
	line.Insert(&w.node, w, w.overtakes)
	if lender != nil && !lender.ended {
		lender.waiters.Insert(&w.lenderNode, w, w.overtakes)
		l.offer(lender)
	}
	if r.isDo {
		l.callers++
		maxWait = l.opts.MaxWait
	}
	l.dispatch() // w may have overtaken all who do not fit
	l.noteDemand()
	if r.isDo && w.node.Listed() && l.opts.Queue >= 0 && l.callers > l.opts.Queue {
		l.displace(w)
	}
	if w.node.Listed() && maxWait > 0 {
		l.unlock()
		w.answered.Park(ctx.Done(), maxWait)
		l.lock()
	}
	admitted := !w.node.Listed() && !w.displaced
	if w.node.Listed() {
		l.turnAway(w)
	}
	w.answered.Clear()
	w.hold = nil
	l.spare.PushBack(&w.node, w)
	switch {
	case admitted:
		return nil
	case ctx.Err() != nil:
		return task.ContextError(ctx)
	}
	return task.ErrFull
}

// displace makes room in a queue that is one too long. The lowest and newest
// caller goes, which is newcomer unless that has a higher priority.
func (l *Limiter) displace(newcomer *waiter) {
	last := newcomer
	if back := l.waiters.Back(); back != nil && newcomer.overtakes(back) {
		for w := range l.waiters.All() {
			if w.isDo && newcomer.overtakes(w) {
				last = w
			}
		}
	}
	l.turnAway(last)
	last.displaced = true
	last.answered.Send()
}

func (l *Limiter) turnAway(w *waiter) {
	l.remove(w)
	if w.hold.lender != nil {
		l.end(w.hold)
	}
	l.noteRefusal()
}

func (l *Limiter) remove(w *waiter) {
	w.node.Remove()
	w.lenderNode.Remove()
	if w.isDo {
		l.callers--
	}
}

// dispatch admits every waiter that can start now, and keeps the timers in
// step: an idle limiter has none.
func (l *Limiter) dispatch() {
	for {
		w := l.paced.Front()
		if first := l.waiters.Front(); w == nil && first != nil && l.fits(first.slots) {
			w = first
		}
		if w == nil {
			stop(&l.paceTimer)
			break
		}
		if l.paceTimer != nil {
			break
		}
		if delay := l.pace.Delay(); delay > 0 {
			l.after(&l.paceTimer, delay, l.pace.Woke)
			break
		}
		l.remove(w)
		l.admit(w.hold)
		w.answered.Send()
	}
	l.watchForStall()
	if l.used == 0 && l.waiters.Len()+l.paced.Len() == 0 {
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
