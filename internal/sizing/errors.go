package sizing

import (
	"cmp"
	"math"
	"time"
)

// errors is what the sizer knows of tasks that fail or are refused.
//
// A cut watches the tasks that run when it begins, and takes a place away for
// each of them that ends badly. That leaves as many as the backend serves. If
// tasks go on failing, a second cut shows whether their share is any lower.
type errors struct {
	fresh  share // of the tasks that began in this state
	trend  trend // of their failing
	recent share // of all since the cuts began

	cohort  share // the tasks that the present cut watches
	refused bool  // one of them was
	from    int   // the limit before the cut
	least   int   // a limit that had no such errors, if the cut answers a trial of more; or 0
	began   time.Duration
	nextTry time.Duration // of a task that is refused again and again

	last     share // the cohort of the cut before, while nothing else has moved the limit
	lastFrom int

	usual    share         // what fails at any load; empty unless a cut has been undone
	learning float64       // how many tasks it needs before it counts; 0 if there is none
	usualAt  time.Duration // when a task last ended badly
	undone   int           // cuts in a row
	retestAt time.Duration
}

// Overloaded takes a task's nth refusal into account.
//
// A cut stops only new tasks, and those over the limit could hammer the backend
// until they are through. So it returns a pause for such a task, and spaces
// their tries as the backend's answers are.
func (s *Sizer) Overloaded(now time.Duration, running, nth int) (backoff time.Duration) {
	now = s.clock(now)
	s.expire(now)
	s.heard, s.needed, s.running = now, now, running
	switch e := &s.errors; {
	case s.state == cutting:
		if e.refused = true; nth == 2 && s.earlier > 0 { // it will not end before it is through
			s.takePlace()
		}
	case s.state != outage && (nth == 1 || s.earlier <= 0) && s.unusual(now, true):
		s.cut(now, running, whyRefused)
		if e.refused = true; nth > 1 {
			s.takePlace()
		}
	}
	if nth == 1 || running <= s.limit && s.state != cutting {
		return 0
	}
	e := &s.errors
	e.nextTry = max(cmp.Or(e.nextTry, now), now) + min(cmp.Or(s.round, now-e.began)/time.Duration(s.limit), tuning.longestGap)
	return e.nextTry - now
}

// observeErrors reports whether the sample is dealt with.
func (s *Sizer) observeErrors(sample *Sample, now time.Duration) bool {
	e, fresh := &s.errors, sample.Epoch == s.epoch
	if e.recent.add(sample); sample.bad() {
		e.usualAt = now
	}
	switch {
	case s.state == cutting:
		s.observeCut(sample, now)
		return true
	case s.state == outage:
		if !sample.bad() {
			e.last, e.learning, e.usual = share{}, 0, share{}
			s.Raise(scale(s.limit, 2), now, whyRecovered)
		}
		return true
	case !fresh:
		return false
	}
	bad := e.fresh.bad
	e.fresh.add(sample)
	e.trend.add(sample.Running, e.fresh.bad-bad)
	if e.learning > 0 && s.state != rising && e.usual.tasks < e.learning+float64(tuning.longRest) {
		e.usual.add(sample)
	}
	retest := e.learning > 0 && now >= e.retestAt && sample.bad() && s.state == steady && s.worthACut()
	if !retest && (!s.failsWithLoad(sample) || !s.unusual(now, false)) {
		return false
	}
	s.cut(now, sample.Peers, whyFailed)
	s.running, s.earlier = s.running-1, s.earlier-1
	s.observeCut(sample, now)
	return true
}

// failsWithLoad reports whether errors are worth a cut, though no task has asked for one.
func (s *Sizer) failsWithLoad(sample *Sample) bool {
	e, w := &s.errors, &s.window
	switch {
	case sample.Failed && e.last.tasks > 0 && w.held > 0:
		return true
	case w.samples >= float64(w.peak) && 2*w.bad > w.tasks:
		return s.limit > s.floor && w.held > 0 || s.worthACut()
	case !sample.Failed:
		return false
	case s.state == rising && e.fresh.bad > 1 && e.fresh.above(s.search.measured.share) > tuning.likely:
		return true
	}
	return s.state == steady && w.bad >= 2*tuning.leastSamples && s.worthACut()
}

func (s *Sizer) worthACut() bool {
	w := &s.window
	return s.limit > s.floor && w.ratio() > tuning.rareErrors && (w.crowded() || s.errors.trend.rises())
}

// unusual reports whether the share of bad tasks is another than this backend gives at any load.
func (s *Sizer) unusual(now time.Duration, refused bool) bool {
	e := &s.errors
	if now-e.usualAt > max(tuning.memory, time.Duration(tuning.longRest)*s.round/8) {
		e.usual, e.learning = share{}, 0
	}
	switch {
	case e.learning == 0:
		return true
	case e.usual.tasks < e.learning && s.state == starting:
		return false
	}
	return refused && e.usual.ratio() >= tuning.nearlyAll || math.Abs(s.window.above(e.usual)) > tuning.clearly
}

func (s *Sizer) cut(now time.Duration, running int, why string) {
	e, from := &s.errors, s.limit
	if s.state == falling || s.state == rising {
		e.last = share{}
	}
	if e.recent.tasks > float64(tuning.ceiling) || e.began == 0 {
		e.recent = e.last
	}
	e.cohort, e.refused, s.running = share{tasks: float64(max(running, 1))}, false, running
	if e.from, e.began, e.least, e.learning = from, now, 0, 0; s.state == rising && s.search.measured.ratio() < 1-tuning.leastShare {
		e.least = s.search.best
	}
	limit := min(running, from) - 1
	if why == whyRefused && running < from {
		limit = max(limit, from/2) // one refusal is too little to make callers wait who never have
	}
	s.enter(cutting, max(limit, e.least), now, why)
}

func (s *Sizer) takePlace() {
	e := &s.errors
	if e.cohort.bad = min(e.cohort.bad+1, e.cohort.tasks); e.cohort.bad > 1 {
		s.limit = s.clamp(min(s.limit, max(int(e.cohort.tasks-e.cohort.bad), e.least)))
	}
}

func (s *Sizer) observeCut(sample *Sample, now time.Duration) {
	e := &s.errors
	if sample.Epoch != s.epoch && sample.bad() && sample.Refusals < 2 {
		s.takePlace()
	}
	// Some of the cohort may never end.
	if s.earlier > 0 && s.window.samples < tuning.leastSamples*float64(s.limit) {
		return
	}
	// The task that sets a cut off always fails, and so is left out of the shares.
	after, before := share{e.cohort.tasks - 1, e.cohort.bad - 1}, share{e.last.tasks - 1, e.last.bad - 1}
	switch q := &s.search; {
	case e.last.tasks == 0 || after.bad < before.ratio()*after.tasks/2:
		e.last, e.lastFrom = e.cohort, e.from
		q.best, q.measured = s.limit, window{}
		if s.rest(now, ""); e.least == 0 {
			q.rests, q.restEnd = 0, now+(q.restEnd-now)/4 // it may have gone too far
		} else {
			q.restEnd = max(q.restEnd, now+time.Duration(tuning.shortRest)*s.round)
		}
	case e.refused && e.recent.ratio() >= tuning.nearlyAll:
		s.enter(outage, s.floor, now, whyRefused)
	default:
		limit, rests := e.lastFrom, q.rests
		wait := max(s.round, s.window.round(), tuning.leastWindow) * time.Duration(min(4*tuning.shortRest<<min(e.undone, 16), 2*tuning.longRest))
		s.errors = errors{learning: float64(limit), usualAt: now, undone: e.undone + 1, retestAt: now + wait}
		s.enter(starting, limit, now, whyFailAnyway)
		s.search = search{best: s.limit, rests: rests}
	}
}
