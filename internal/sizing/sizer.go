// Package sizing decides how many tasks may run at once.
//
// The limit starts at the ceiling, and only evidence lowers it. A [Sizer] gets
// that evidence from tasks as they finish. It reads no clock and starts nothing:
// the same samples always give the same limits.
//
// It changes the limit as an experiment (search.go): it lets the tasks of the
// old limit drain, measures a window (sample.go), and keeps the better limit.
// Latency against a baseline would need no experiments, but a baseline drifts,
// and tasks of mixed length look like congestion. Here latency and errors that
// rise with the load only prompt an experiment, as a refusal does (refusal.go).
package sizing

import (
	"math"
	"time"
)

const (
	// memory is how long a lowered limit lasts once it holds no work back.
	memory = 5 * time.Second

	// A lowered limit doubles when nothing has finished for this long, or for
	// stallRounds rounds. Tasks that were refused may be backing off, and get longer.
	stallTime, refusedStallTime = 100 * time.Millisecond, time.Second
	stallRounds                 = 4
)

// Reasons for a change of the limit, as users see them.
const (
	whyExpired     = "the evidence for a lower limit is old"
	whyStalled     = "no task has finished for a while"
	whyRefused     = "a backend refused work"
	whyRecovered   = "the backend serves again"
	whySlows       = "trying fewer: tasks take longer in a crowd"
	whyFails       = "trying fewer: tasks fail more in a crowd"
	whyComputing   = "tasks wait for a processor"
	whyFewer       = "trying fewer"
	whyMore        = "trying more"
	whyMoreFailed  = "more workers brought errors"
	whyMoreUseless = "more workers did no better"
	whyFewerWorse  = "fewer workers did worse"
	whyPaused      = "a pause cut the trial short"
)

// A Sizer is a limit, with what has been learned on the way to it.
type Sizer struct {
	floor, ceiling int
	limit          int
	why            string

	window window
	drain  drain
	search search

	round    time.Duration // of the latest window that had one
	moved    time.Duration // when the limit last changed
	heard    time.Duration // when a task last finished or was refused
	needed   time.Duration // when the limit last held work back
	refusals refusals
	running  int // tasks running at the latest news

	// Many tasks have been in cgo or a subprocess, where only throughput shows whether they compute.
	outside bool
	askedAt time.Duration

	computing bool // the runtime has shown that tasks compete, so more workers get no benefit of the doubt
}

// A drain is the wait, after a change, for the tasks that started before it.
type drain struct {
	on, lowered bool
	measures    bool // the change came in mid-round, so these tasks tell most about the old limit
	left, quota int  // such tasks still running; finishes of any task to come before giving up on them
}

// New returns a Sizer whose limit is the ceiling.
func New(floor, ceiling int, now time.Duration) *Sizer {
	s := &Sizer{floor: floor, ceiling: ceiling}
	s.forget(now, "")
	return s
}

// Limit is how many tasks may run at once.
func (s *Sizer) Limit() int { return s.limit }

// Why is the reason for the latest change.
func (s *Sizer) Why() string { return s.why }

// Inlined, it would put a whole Sizer on the small stack of every worker that might call it.
//
//go:noinline
func (s *Sizer) forget(now time.Duration, why string) {
	*s = Sizer{floor: s.floor, ceiling: s.ceiling, limit: s.ceiling, why: why, moved: now, heard: now, needed: now}
	s.window = window{from: now, to: now}
	s.search = search{best: s.limit}
}

// SetCeiling moves the ceiling, and starts again from there.
func (s *Sizer) SetCeiling(ceiling int, now time.Duration, why string) {
	s.ceiling = ceiling
	s.forget(now, why)
}

// Interrupt drops what is being measured, as the work was stopped for a while.
func (s *Sizer) Interrupt(now time.Duration) {
	s.moveTo(s.search.best, now, whyPaused)
	s.search = search{best: s.limit}
	s.heard, s.needed = now, now
}

// Observe takes a sample into account.
func (s *Sizer) Observe(sample Sample) {
	now := s.clock(sample.End)
	s.Expire(sample.Start)
	if sample.Held {
		s.needed = now
	}
	if s.window.samples == 0 && !s.drain.on && s.limit == s.ceiling {
		s.window.from = sample.Start // not the idle time before it
	}
	s.heard, s.running = now, sample.Peers-1
	switch {
	case s.refusals.outage:
		s.observeOutage(sample)
	case s.drain.on:
		s.observeDrain(sample)
	case sample.Start < s.moved && sample.spoiled() > 0: // an earlier limit's trouble
	default:
		s.window.add(sample)
		if round := s.window.round(); s.window.good > 0 || round > s.round {
			s.round = round
		}
		s.consider(now)
	}
}

func (s *Sizer) observeDrain(sample Sample) {
	d, q := &s.drain, &s.search
	d.quota--
	if sample.Start < s.moved || sample.Start == s.moved && sample.Running > s.limit {
		d.left--
		if d.measures {
			q.measured.add(sample)
			s.round = max(s.round, q.measured.round())
		}
	} else if s.limit > q.best && s.refusals.cured && sample.spoiled() > 0 && 4*(sample.End-sample.Start) >= sample.End-s.moved {
		s.lose(sample.End, false)
		return
	}
	patience := 2 * s.round
	if d.measures && q.measured.good == 0 {
		patience = max(patience, mostRounds*(s.moved-q.measured.from)) // the answers take longer than the errors so far
	}
	if d.left <= 0 || d.quota <= 0 && sample.End-s.moved >= patience {
		if d.measures {
			q.measured.dropRamp()
			q.topRate = q.measured.rate()
		}
		s.drain = drain{}
		s.window = window{from: sample.End, to: sample.End}
	}
}

// Waiting tells the sizer that the limit holds work back. It returns how soon
// to say so again, if that goes on.
func (s *Sizer) Waiting(now time.Duration, running int) time.Duration {
	now = s.clock(now)
	s.Expire(now)
	s.needed = now
	if running == 0 {
		s.heard = now
	}
	if s.limit < s.ceiling && now-s.heard >= s.patience() {
		s.heard, s.running = now, running
		s.moveTo(scale(s.limit, 2), now, whyStalled)
		s.search = search{best: s.limit, eager: true}
		s.refusals.cutting = false
	}
	return s.heard + s.patience() - now
}

func (s *Sizer) patience() time.Duration {
	if s.refusals.outage || s.refusals.cutting {
		return max(refusedStallTime, stallRounds*s.round)
	}
	return max(stallTime, stallRounds*s.round)
}

// Expire drops a lowered limit that has held nothing back for a long time.
func (s *Sizer) Expire(now time.Duration) {
	idle := max(memory, stallRounds*s.round)
	if now-s.heard > idle && s.limit == s.ceiling || now-s.needed > idle && s.limit < s.ceiling {
		s.forget(now, whyExpired)
	}
}

// clock keeps time from going back, as news can be held up on its way. If it has
// gone far back, as from one synctest bubble to the next, the sizer starts again.
func (s *Sizer) clock(now time.Duration) time.Duration {
	if now < s.heard-memory {
		s.forget(now, whyExpired)
	}
	return max(now, s.heard)
}

// moveTo changes the limit, and begins a new window.
func (s *Sizer) moveTo(limit int, now time.Duration, why string) {
	limit = s.clamp(limit)
	s.window = window{from: now, to: now}
	if limit != s.limit {
		s.drain = drain{on: s.running > 0, lowered: limit < s.limit, left: s.running, quota: s.running}
		s.limit, s.why, s.moved, s.needed = limit, why, now, now
	}
}

func (s *Sizer) clamp(limit int) int { return min(max(limit, s.floor), s.ceiling) }

// scale multiplies a limit by a factor, and moves it by one at least.
func scale(limit int, factor float64) int {
	scaled := int(min(math.Round(float64(limit)*factor), math.MaxInt32))
	if factor > 1 {
		return max(scaled, min(limit, math.MaxInt-1)+1)
	}
	return min(scaled, limit-1)
}
