package sizing

import "time"

// nearlyAll is the share of refusals from which cuts follow each other unjudged.
const nearlyAll = 0.85

// A share above manyRefusals is let pass only after a second, deeper cut, and only for a while.
const manyRefusals = 0.25

const longestBackoff = 50 * time.Millisecond

// refusals is what the sizer knows of a backend that says "too much".
//
// A refusal starts an experiment with half the limit, which is undone like any
// other if the share of refusals stays. That share is then let pass.
type refusals struct {
	cutting bool // the limit on trial answers a refusal
	outage  bool // the cuts reached the floor, and it did not help

	tolerated float64 // the share that a cut did not lower
	cured     bool    // a lower limit has ended the errors, and there have been none at the best one since
}

// Overloaded takes a refusal into account; again says that it is not the task's first.
//
// A cut stops only new tasks, and those over the limit could hammer the backend
// until they are through. So it returns a pause for such a task, which doubles each time.
func (s *Sizer) Overloaded(now time.Duration, running int, again bool) (backoff time.Duration) {
	now = s.clock(now)
	s.Expire(now)
	s.heard, s.needed, s.running = now, now, running
	if s.cut(now); !again || running <= s.limit && !s.drain.on {
		return 0
	}
	return min(now-s.moved, longestBackoff)
}

func (s *Sizer) cut(now time.Duration) {
	q, r := &s.search, &s.refusals
	switch {
	case s.drain.on && s.drain.lowered:
		// The tasks that run were started under a higher limit, so their
		// complaints say nothing about this one.
	case r.outage:
		s.moveTo(s.limit/2, now, whyRefused)
		q.best = s.limit
	case s.limit > q.best:
		if !s.usual() {
			s.lose(now, false)
		}
	case s.limit < q.best && !r.cutting:
		// An experiment with fewer is under way, and will count this.
	case s.limit < q.best && q.measured.badShare() < nearlyAll:
	case s.limit == q.best && s.usual() && (r.tolerated <= manyRefusals || now < q.restEnd):
	case s.limit == s.floor:
		if r.cutting || s.window.bad >= leastTasks && s.window.badShare() >= nearlyAll {
			s.search, *r = search{best: s.limit}, refusals{outage: true}
		}
	default:
		if s.limit < q.best { // the cut before goes unjudged, and this one is held against both
			q.above, q.best = q.best, s.limit
			s.try(s.limit/2, now, whyRefused)
			s.drain.measures = true
		} else {
			s.beginHastily(s.limit/2, now, whyRefused)
		}
		r.cutting = true
	}
}

// usual reports whether the refusals of this window, and one more, are what this backend gives at any load.
func (s *Sizer) usual() bool {
	share, w := s.refusals.tolerated, &s.window
	return share > 0 && share < nearlyAll && w.bad <= 3*share*max(w.good+w.bad, float64(s.limit))+2
}

// observeOutage doubles the limit with each round in which tasks succeed again.
func (s *Sizer) observeOutage(sample Sample) {
	if s.drain.on {
		s.observeDrain(sample)
	}
	if sample.Refusals > 0 || sample.Failed == sample.Tasks {
		s.window = window{from: sample.End, to: sample.End}
		return
	}
	s.window.add(sample)
	s.round = s.window.round()
	if s.window.good < float64(s.limit)/2 {
		return
	}
	if s.limit >= leastTasks {
		s.forget(sample.End, whyRecovered)
		return
	}
	s.limit, s.why = s.clamp(scale(s.limit, 2)), whyRecovered
	s.search.best, s.window = s.limit, window{from: sample.End, to: sample.End}
}
