package grain

import (
	"context"
	"sync"
	"time"
)

// A Limiter is one limit shared by many callers: directly with [Limiter.Do],
// and by loops, groups, pipes and pools with [Within]. It needs no closing.
//
// Nesting on one limiter cannot deadlock. A task that holds a slot, and passes
// its own context to Do or to a call Within the same limiter, lends that slot to
// one inner task at a time. Pools borrow nothing, and two limiters taken in
// opposite orders can deadlock as two locks can.
type Limiter struct {
	cfg      *config
	governor governor

	mu        sync.Mutex
	counts    Stats        // Running is slots taken; Limit and Queued are not kept here
	waiters   line[waiter] // for a free slot, or a lent one if that comes first
	borrowers line[waiter] // have a lent slot, and wait only for the pace
	followers line[crew]   // have a producer that waits for the limit to grow
	callers   int          // how many waiters and borrowers are calls of Do
	spare     line[waiter] // dropped when idle, as their channels may belong to a synctest bubble
	pace      pace
	paceTimer *time.Timer // set while a waiter waits only for the pace
}

// A waiter is a task that has yet to be let in.
type waiter struct {
	slot        *slot
	isDo        bool
	place       place[waiter] // in waiters or borrowers
	lenderPlace place[waiter] // in the line of the slot that it may borrow
	admitted    chan struct{}
}

// NewLimiter returns a limiter. Its [Queue] and [MaxWait] apply to Do only.
func NewLimiter(opts ...Option) *Limiter {
	cfg := configure("NewLimiter", formLimiter, opts)
	l := &Limiter{cfg: cfg, pace: cfg.pace}
	l.governor.init(&l.mu, l, cfg.workers, cfg.fixed)
	return l
}

// Do waits for a slot, longest waiter first, runs fn on the caller's goroutine
// and returns its error. It returns without running fn if ctx ends first, and
// with [ErrFull] if [Queue] or [MaxWait] turns the caller away. A panic in fn
// frees the slot and passes through unchanged.
func (l *Limiter) Do(ctx context.Context, fn func(ctx context.Context) error) error {
	needFunc("Limiter.Do", "fn", fn == nil)
	s, err := l.acquire(ctx, true)
	if err != nil {
		return err
	}
	succeeded := false
	defer func() { s.release(succeeded) }()
	err = fn(s)
	succeeded = err == nil
	return err
}

// Stats returns a snapshot of the limiter, tasks under [Within] included. A
// task that has lent its slot is not Running, and a call or pool that waits
// counts once in Queued, however much work it has.
func (l *Limiter) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.load().Stats
}

// acquire waits for a slot, for a call of Do or for a worker under Within.
func (l *Limiter) acquire(ctx context.Context, isDo bool) (*slot, error) {
	s := &slot{task: task{Context: ctx, governor: &l.governor}, limiter: l}
	outer, _ := ctx.Value(slotKey{l}).(*slot)
	err := contextError(ctx)

	l.mu.Lock()
	if err == nil && !l.admitAtOnce(s, outer) {
		err = l.wait(s, outer, isDo)
	}
	if err != nil && isDo {
		l.counts.Rejected++
	}
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	// The slot and the end of the context may have come together.
	if err := contextError(ctx); err != nil {
		s.release(false)
		return nil, err
	}
	return s, nil
}

func (l *Limiter) admitAtOnce(s, outer *slot) bool {
	switch {
	case l.paceTimer != nil || l.pace.delay() > 0:
		return false
	case outer.canLend():
		outer.lendTo(s)
	case l.waiters.len > 0 || l.counts.Running >= l.governor.current():
		return false
	}
	l.admit(s)
	return true
}

func (l *Limiter) admit(s *slot) {
	if s.lender == nil {
		l.counts.Running++
	}
	l.counts.Accepted++
	l.pace.start()
}

// wait lines s up, and gives up the mutex until it is admitted or turned away.
func (l *Limiter) wait(s, outer *slot, isDo bool) error {
	l.governor.wake()
	maxWait := time.Duration(unset)
	if isDo {
		if maxWait = l.cfg.maxWait; maxWait == 0 || l.callers == l.cfg.queue {
			return ErrFull
		}
		l.callers++
	}
	w := l.spare.front()
	if w == nil {
		w = &waiter{admitted: make(chan struct{}, 1)}
	}
	w.slot, w.isDo = s, isDo
	l.waiters.join(&w.place, w)
	if outer != nil && !outer.ended {
		outer.waiters.join(&w.lenderPlace, w)
		outer.offer()
	}
	l.dispatch()

	l.mu.Unlock()
	err := await(s.Context, w.admitted, maxWait)
	l.mu.Lock()

	if w.place.in == nil {
		if err == nil { // or else the token is still to be taken
			w.slot = nil
			l.spare.join(&w.place, w)
		}
		return nil
	}
	l.remove(w)
	if s.lender != nil {
		s.end()
	}
	l.dispatch()
	return err
}

func (l *Limiter) remove(w *waiter) {
	w.place.leave()
	w.lenderPlace.leave()
	if w.isDo {
		l.callers--
	}
}

// dispatch admits every waiter that can start now, and keeps the timers in
// step: an idle limiter has none.
func (l *Limiter) dispatch() {
	for {
		w := l.borrowers.front()
		if w == nil && l.counts.Running < l.governor.current() {
			w = l.waiters.front()
		}
		if w == nil {
			break
		}
		if l.paceTimer != nil {
			return
		}
		if delay := l.pace.delay(); delay > 0 {
			l.dispatchAfter(delay)
			return
		}
		l.remove(w)
		l.admit(w.slot)
		signal(w.admitted)
	}
	if l.paceTimer != nil {
		l.paceTimer.Stop()
		l.paceTimer = nil
	}
	if l.counts.Running == 0 {
		l.governor.sleep()
		l.spare = line[waiter]{}
	}
}

func (l *Limiter) dispatchAfter(delay time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.paceTimer == timer { // or else it was stopped too late
			l.paceTimer = nil
			l.pace.woke()
			l.dispatch()
		}
	})
	l.paceTimer = timer
}

func (l *Limiter) load() load {
	now := load{Stats: l.counts, held: l.waiters.len, paced: l.paceTimer != nil}
	now.Limit, now.Queued = l.governor.current(), l.waiters.len+l.borrowers.len
	if now.Queued > l.callers || l.followers.len > 0 && now.Running >= now.Limit {
		// A worker or a producer waits on behalf of any number of tasks.
		now.held = max(now.held, now.Limit)
	}
	return now
}

func (l *Limiter) resized() {
	l.dispatch()
	for c := l.followers.front(); c != nil; c = l.followers.front() {
		c.gate.follower.leave()
		// Not from here: crews take their own mutex before the limiter's.
		go func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.feed.limitChanged()
		}()
	}
}

// follow counts c as demand, and tells it of the next change of the limit.
func (l *Limiter) follow(c *crew) {
	if l.cfg.fixed {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followers.join(&c.gate.follower, c)
	l.governor.wake()
}

func (l *Limiter) unfollow(c *crew) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.gate.follower.leave()
}
