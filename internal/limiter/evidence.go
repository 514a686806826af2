package limiter

import (
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

// After tinyStreak tasks in a row within tinyTask, timing costs more than it can
// tell. After a failure every task is timed, until cleanStreak have succeeded.
const (
	tinyTask    = 2 * time.Microsecond
	tinyStreak  = 32
	cleanStreak = 256
)

// timing is what a task's sample needs.
type timing struct {
	timed          bool
	asked, started time.Duration
	running        int // when it started
	epoch          uint32
}

// evidence is what a limiter gathers for its sizer, under its mutex.
type evidence struct {
	gate      sizing.Gate
	tiny      int // how many of the latest tasks were
	unclean   int
	refused   bool          // a caller has been turned away by the limit,
	refusedAt time.Duration // and when

	// A probe is a goroutine that a task starts. It gets a processor as soon as that task blocks.
	probing          bool
	probedAt, lookAt time.Duration
	took             time.Duration // the latest task

	lookTimer  *time.Timer // set while the gate holds work back
	stallTimer *time.Timer // set while a lowered limit holds work back
}

// untimed is how many tasks may run before the sizer needs to hear of the next.
func (e *evidence) untimed(limit *sizing.Limit) int {
	switch {
	case limit.Lowered() || e.unclean > 0:
		return 0
	case e.tiny >= tinyStreak:
		return max(limit.N()/2, min(e.gate.Procs(), limit.N()))
	}
	// Some of the timed ones must start beside few others, for comparison.
	return min(e.gate.Procs(), max(limit.N()/8, 1))
}

func (l *Limiter) initLimit() {
	l.evidence.gate.Init(l.opts.Readings(), false)
	l.limit.Init(&l.opts.Options, l.evidence.gate.Procs())
}

func (l *Limiter) refresh() {
	e := &l.evidence
	if l.limit.Fixed() {
		return
	}
	e.gate.Refresh()
	l.changed(l.limit.Refresh(e.gate.Procs(), notify.Now))
	if !e.gate.Open() && !e.probing && e.lookTimer == nil {
		e.gate.Expire(notify.Now())
		l.changed(l.limit.Follow(&e.gate))
	}
}

// holdsBack reports whether a higher limit would start more tasks.
func (l *Limiter) holdsBack() bool {
	if w := l.waiters.Front(); w != nil {
		return !l.fits(w.needs)
	}
	return l.watchers.Len() > 0 && !l.fits(1)
}

func (l *Limiter) tell(now time.Duration, news func(*sizing.Sizer)) {
	l.changed(l.limit.Tell(now, news))
}

func (l *Limiter) startTiming(h *hold) {
	if l.limit.Fixed() && l.opts.Done == nil {
		return
	}
	now, e := notify.Now(), &l.evidence
	h.timed, h.started, h.running, h.epoch = true, now, l.used, l.limit.Epoch()
	if l.limit.Fixed() {
		return
	}
	if !e.gate.HasMemory(now, l.used) {
		l.changed(l.limit.Follow(&e.gate))
	}
	if !e.gate.Open() || e.gate.Finished(now, e.took, l.used) && (l.holdsBack() || l.used > 2*e.gate.Procs()) {
		l.probe(now)
	}
}

// probe has the gate read, if it is time.
func (l *Limiter) probe(now time.Duration) {
	switch e := &l.evidence; {
	case now < e.lookAt && !e.gate.Open():
	case !e.probing:
		e.probing, e.probedAt = true, now
		go l.runProbe(now)
	case sizing.Overtaken(now-e.probedAt, e.took): // behind a crowd it could wait for a second
		l.look(now, now-e.probedAt, sizing.Overtaking)
	case sizing.Overdue(now-e.probedAt) && l.holdsBack():
		l.look(now, now-e.probedAt, sizing.Task)
	}
}

func (l *Limiter) runProbe(launched time.Duration) {
	started := notify.Now()
	notify.Yield()
	lag := notify.Now() - started
	l.lock()
	defer l.unlock()
	e, by := &l.evidence, sizing.Yielded
	// Callers who have never waited are made to only if their own tasks do not block.
	switch e.probing = false; {
	case sizing.Overtaken(started-launched, e.took):
		lag, by = started-launched, sizing.Overtaking
	case l.holdsBack():
	case e.gate.Open() && !e.gate.Crowd(l.used):
		lag = 0
	default:
		lag = min(lag, started-launched)
	}
	l.look(notify.Now(), lag, by)
}

func (l *Limiter) look(now, lag time.Duration, by sizing.Looker) {
	e := &l.evidence
	e.lookAt = now + e.gate.Look(now, lag, l.used, by)
	l.changed(l.limit.Follow(&e.gate))
}

func (l *Limiter) endTiming(h *hold, now time.Duration, failed bool) {
	e := &l.evidence
	if e.unclean = max(e.unclean-1, 0); failed && !l.limit.Fixed() {
		e.unclean = cleanStreak
	}
	if !h.timed {
		return
	}
	sample := sizing.Sample{
		Start: h.started, End: now, Epoch: h.epoch, Tasks: 1, Failed: failed, Refusals: int(h.refusals.Load()),
		Running: h.running, Peers: l.used,
		Held: l.holdsBack() || e.refused && e.refusedAt >= h.started && e.refusedAt <= now,
	}
	e.took = now - h.started
	// No time at all may be any part of a coarse clock's tick.
	if e.tiny = min(e.tiny+1, tinyStreak); e.took > tinyTask || e.took == 0 || failed || sample.Refusals > 0 {
		e.tiny = 0
	}
	l.changed(l.limit.Observe(&sample))
}

// Refused tells the limiter of a refusal that no one task had, and reports whether it sizes itself.
func (l *Limiter) Refused() bool {
	_, heard := l.refused(1)
	return heard
}

// refused takes a task's nth refusal.
func (l *Limiter) refused(nth int) (backoff time.Duration, heard bool) {
	l.lock()
	defer l.announceAndUnlock()
	now := notify.Now()
	l.evidence.tiny = 0
	l.tell(now, func(s *sizing.Sizer) { backoff = s.Overloaded(now, l.used, nth) })
	return backoff, !l.limit.Fixed()
}

func (l *Limiter) noteRefusal() {
	if !l.limit.Fixed() && !l.fits(1) {
		l.evidence.refused, l.evidence.refusedAt = true, notify.Now()
	}
}

// noteDemand tells the sizer if a lowered limit holds work back, and returns when to tell it again.
func (l *Limiter) noteDemand() (again time.Duration) {
	if !l.limit.Lowered() || !l.holdsBack() {
		return 0
	}
	now := notify.Now()
	if !l.evidence.gate.Open() {
		l.probe(now)
	}
	l.tell(now, func(s *sizing.Sizer) { again = s.Waiting(now, l.used) })
	return again
}

// watchForStall keeps the controller informed when no task finishes to do that.
func (l *Limiter) watchForStall() {
	e := &l.evidence
	switch {
	case e.gate.Open() || l.limit.Fixed() || !l.holdsBack():
		stop(&e.lookTimer)
	case e.lookTimer == nil && !e.probing:
		l.after(&e.lookTimer, e.lookAt-notify.Now(), func() { l.probe(max(notify.Now(), e.lookAt)) })
	}
	switch {
	case !l.limit.Lowered() || l.used == 0:
		stop(&e.stallTimer)
	case e.stallTimer == nil && l.holdsBack():
		before := l.limit.N()
		l.after(&e.stallTimer, l.noteDemand(), func() { l.noteDemand() })
		if l.limit.N() != before {
			l.dispatch()
		}
	}
}
