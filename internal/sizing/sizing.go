// Package sizing decides how many tasks to run at once. It is a pure function
// from a Sizer and an Observation to the next Sizer: it reads no clock and
// starts nothing, so it can be tested in simulated time.
//
// It steers on successes per second, since that is what more workers are for,
// and since counts are free where timing each task is not. Latency against a
// baseline was the alternative, but the baseline drifts, and tasks of mixed
// length look like congestion.
//
// Three things move the limit:
//
//   - A search (search.go) tries a neighbouring limit for one window of
//     measurement (window.go), and keeps it if it scores better. Its steps
//     shrink as it closes in, and then it rests, for every trial has a cost.
//   - When nothing finishes and cores are idle, the tasks are waiting and there
//     is no rate to steer on. The limit then doubles blindly, so that a short
//     job is not over before the search has begun.
//   - Overloaded cuts the limit, and makes the search wary of that level.
package sizing

import "time"

const (
	minInterval = time.Millisecond
	maxInterval = time.Second

	// looksPerWindow bounds the error that the spacing of observations adds to a rate.
	looksPerWindow = 32

	// A rest needs only rough rates until its last sharpWindows, which trials are
	// judged against, so it looks every other round or every restInterval. Looks are not
	// free: the runtime rounds waits to milliseconds, so one timer delays others.
	restInterval = 10 * time.Millisecond
	sharpWindows = 2

	// blindPause, for each worker, is the wait before the limit doubles blindly
	// again. It keeps a high ceiling from being reached before any answer can come.
	blindPause = 100 * time.Microsecond
	blindFree  = 32 // up to this limit there is no such wait
)

// An Observation is what has happened since the one before.
type Observation struct {
	Elapsed           time.Duration
	Succeeded, Failed uint64
	Running           int  // tasks in progress now
	Held              int  // tasks that a higher limit would start now
	Paced             bool // a rate, not the limit, holds work back
	CoresBusy         bool // no processor is idle
}

// Fills reports whether the work uses the given limit. If it does not, its
// rate says nothing about that limit.
func (o Observation) Fills(limit int) bool {
	return !o.Paced && (o.Held > 0 || o.Running >= limit-limit/4)
}

// A Sizer is a limit, with what has been learned on the way to it.
type Sizer struct {
	limit, procs, ceiling int

	window window
	search search

	round    time.Duration // how long a task took in the last window
	silence  time.Duration // since a task last finished
	patience time.Duration // the silence that counts as a stall
	blind    bool          // the limit has grown during this silence
}

// FirstLimit is one task for each processor, if the ceiling allows.
func FirstLimit(procs, ceiling int) int { return min(procs, ceiling) }

// New returns a Sizer that starts at [FirstLimit].
func New(procs, ceiling int) Sizer {
	s := Sizer{limit: FirstLimit(procs, ceiling), procs: procs, ceiling: ceiling}
	s.restart(up)
	return s
}

// Limit is how many tasks should run at once.
func (s Sizer) Limit() int { return s.limit }

// Interval is how long to wait before the next observation.
func (s Sizer) Interval() time.Duration {
	least := minInterval
	if s.search.resting > sharpWindows {
		least = min(max(2*s.round, minInterval), restInterval)
	}
	return min(max(s.window.age/looksPerWindow, least), maxInterval)
}

// Resume prepares for observations after a gap in them.
func (s Sizer) Resume() Sizer {
	s.silence, s.blind = 0, false
	s.window = newWindow(s.limit)
	return s
}

// Observe takes one observation into account.
func (s Sizer) Observe(o Observation) Sizer {
	if s.stalled(o) {
		s.growBlindly(o)
		return s
	}
	if m, done := s.window.add(o, s.limit, s.search.step == coarse); done {
		// Doubling the load on a backend that collapses makes a round four times as long.
		s.round, s.patience = m.round, 6*m.round
		if m.filled {
			s.judge(m)
		}
	}
	return s
}

// Overloaded cuts the limit because a backend has refused work.
func (s Sizer) Overloaded() Sizer {
	refusedAt := s.limit
	if s.limit > s.search.base {
		s.moveTo(s.search.base)
		s.rest()
		if refusedAt-s.limit > 1 { // there is room left to find below the refusal
			s.search.resting, s.search.nextRest, s.search.step = 0, shortRest, coarse
		}
	} else {
		cut := (s.limit + 2) / 3
		if s.search.step == coarse { // the limit is still a rough guess, and may be far too high
			cut = (s.limit + 1) / 2
		}
		s.moveTo(max(1, s.limit-cut))
		s.search = search{base: s.limit, step: fine, heading: up, turned: true, nextRest: shortRest}
	}
	s.search.wall = refusedAt
	return s
}

// stalled keeps track of silence, and reports whether it calls for more workers.
func (s *Sizer) stalled(o Observation) bool {
	s.silence += o.Elapsed
	if o.Succeeded+o.Failed > 0 {
		if s.blind {
			s.patience, s.search.firstAnswer = 3*s.silence, s.silence
		}
		s.silence, s.blind = 0, false
		return false
	}
	if s.blind && s.limit > blindFree && (s.window.age+o.Elapsed)/blindPause < time.Duration(s.limit) {
		return false
	}
	// Tasks that back off after a refusal are silent too.
	refused := s.search.wall > 0
	return s.silence > s.patience && o.Held > 0 && !o.Paced && !o.CoresBusy && !refused && s.limit < s.ceiling
}

func (s *Sizer) growBlindly(o Observation) {
	s.moveTo(s.above(s.limit, 2, o.Running+min(o.Held, s.limit)))
	s.blind = true
	s.restart(down) // it has probably gone too far
}

// above returns a limit higher than from by the given factor. It stays near the
// demand, since a limit that is never reached is never measured.
func (s *Sizer) above(from int, factor float64, demand int) int {
	gain := min(max(1, int(float64(from)*(factor-1))), max(demand-from, from/4+1))
	return from + min(gain, s.ceiling-from)
}

func (s *Sizer) moveTo(limit int) {
	if limit != s.limit {
		s.window = newWindow(max(limit, s.limit))
		s.limit = limit
	}
}
