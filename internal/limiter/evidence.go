package limiter

import (
	"runtime"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

const (
	// After tinyStreak tasks in a row within tinyTask, timing costs more than it can tell.
	tinyTask   = 2 * time.Microsecond
	tinyStreak = 32

	// While many more tasks run than there are processors, one in each probeEvery
	// starts a goroutine. That gets a processor as soon as the task blocks, so if
	// lateProbes in a row have to wait for probeLate, the tasks are computing.
	probeEvery, probeLate = 4 * time.Millisecond, 2 * time.Millisecond
	lateProbes            = 3
)

// timing is what a task's sample needs.
type timing struct {
	timed          bool
	asked, started time.Duration
	running        int // when it started
}

// evidence is what a limiter gathers for its sizer, under its mutex.
type evidence struct {
	procs     int
	tiny      int           // how many of the latest tasks were
	refused   bool          // a caller has been turned away by the limit,
	refusedAt time.Duration // and when

	probing  bool
	probedAt time.Duration
	late     int

	stallTimer *time.Timer // set while a lowered limit holds work back
}

// untimed is how many tasks may run before the sizer needs to hear of the next.
func (e *evidence) untimed(limit *sizing.Limit) int {
	switch {
	case e.tiny >= tinyStreak:
		return limit.N()
	case limit.Lowered():
		return 0
	}
	// Some of the timed ones must start beside few others, for comparison.
	return min(e.procs, max(limit.N()/8, 1))
}

func (l *Limiter) refresh() {
	if !l.limit.Fixed() {
		l.evidence.procs = runtime.GOMAXPROCS(0)
		l.changed(l.limit.Refresh(l.evidence.procs))
	}
}

// holdsBack reports whether a higher limit would start more tasks.
func (l *Limiter) holdsBack() bool {
	if w := l.waiters.Front(); w != nil {
		return !l.fits(w.needs)
	}
	return l.watchers.Len() > 0 && !l.fits(1)
}

// crowded reports whether many more tasks run than there are processors.
func (l *Limiter) crowded() bool { return l.used > l.evidence.procs+l.evidence.procs/2 }

func (l *Limiter) tell(now time.Duration, news func(*sizing.Sizer)) {
	l.changed(l.limit.Tell(now, news))
}

func (l *Limiter) startTiming(h *hold) {
	if l.limit.Fixed() && l.opts.Done == nil {
		return
	}
	h.timed, h.started, h.running = true, notify.Now(), l.used
	e := &l.evidence
	if l.limit.Fixed() || !l.crowded() || e.tiny >= tinyStreak || (h.started-e.probedAt).Abs() < probeEvery {
		return
	}
	if e.probedAt = h.started; e.probing {
		l.judgeProbe(h.started, true, 1) // behind a crowd it could wait for a second
	} else {
		e.probing = true
		go l.probe(h.started)
	}
}

func (l *Limiter) probe(launched time.Duration) {
	now := notify.Now()
	l.lock()
	defer l.unlock()
	l.evidence.probing = false
	l.judgeProbe(now, now-launched >= probeLate, 0)
}

// judgeProbe follows a probe that has run, or is overdue. own is 1 if a task calls it.
func (l *Limiter) judgeProbe(now time.Duration, late bool, own int) {
	e := &l.evidence
	// Other goroutines can make it late too, while most of the tasks are blocked.
	if e.late++; !late || notify.Simulated(now) || sizing.Runnable()+own < max(l.used, e.procs) {
		e.late = 0
	}
	needed := lateProbes
	if l.used < 5*e.procs { // so few could be runnable by chance, in a process that is busy with other things
		needed *= 5
	}
	if e.late >= needed && l.crowded() {
		l.tell(now, func(s *sizing.Sizer) { s.Computing(now, l.used, e.procs) })
	}
}

func (l *Limiter) endTiming(h *hold, now time.Duration, failed bool) {
	e := &l.evidence
	sample := sizing.Sample{
		Start: h.started, End: now, Tasks: 1, Refusals: int(h.refusals.Load()),
		Running: h.running, Peers: l.used,
		Held: l.holdsBack() || e.refused && e.refusedAt >= h.started && e.refusedAt <= now,
	}
	if failed {
		sample.Failed = 1
	}
	if e.tiny = min(e.tiny+1, tinyStreak); now-h.started > tinyTask || failed || sample.Refusals > 0 {
		e.tiny = 0
	}
	l.changed(l.limit.Observe(sample, sample.Held))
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
	l.tell(now, func(s *sizing.Sizer) { backoff = s.Overloaded(now, l.used, nth > 1) })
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
	l.tell(now, func(s *sizing.Sizer) { again = s.Waiting(now, l.used) })
	return again
}

// watchForStall keeps the sizer informed when no task finishes to do that.
func (l *Limiter) watchForStall() {
	e := &l.evidence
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
