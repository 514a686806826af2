package sizing

import (
	"cmp"
	"math"
	"time"
)

type state uint8

// The package's comment says what these mean.
const (
	starting state = iota
	rising
	falling
	steady
	cutting
	outage
)

// A Sizer is a limit, with what has been learned on the way to it.
type Sizer struct {
	floor, ceiling int
	limit          int
	why            string
	state          state
	epoch          uint32 // tells the tasks that began in this state from those before

	window   window
	settling int // samples to come before a round is over
	earlier  int // tasks of the states before that still run
	search   search
	errors   errors

	round   time.Duration // of the latest window that had one
	heard   time.Duration // when a task last finished or was refused
	needed  time.Duration // when the limit last held work back
	tick    time.Duration // as in a window
	running int           // tasks running at the latest news

	gatedRate float64 // throughput before a limiter's gate narrowed
	gated     window  // the tasks since then that had a processor nearly to themselves
}

// NewSizer returns one that starts at limit.
func NewSizer(floor, limit, ceiling int, now time.Duration) *Sizer {
	s := &Sizer{floor: floor, ceiling: ceiling}
	s.restart(limit, now, "")
	s.epoch = 0 // the tasks that run already are its first round
	return s
}

// restart forgets all that has been learned.
//
//go:noinline // It would put a whole Sizer on the small stack of every worker that might call it.
func (s *Sizer) restart(limit int, now time.Duration, why string) {
	*s = Sizer{floor: s.floor, ceiling: s.ceiling, epoch: s.epoch, running: s.running, heard: now, needed: now}
	s.enter(starting, limit, now, why)
	s.search.best = s.limit
}

// enter changes the state and the limit, and begins a new window.
func (s *Sizer) enter(next state, limit int, now time.Duration, why string) {
	if limit = s.clamp(limit); limit != s.limit {
		s.limit, s.why, s.needed = limit, why, now
	}
	s.state, s.epoch, s.settling = next, s.epoch+1, max(s.running, limit)
	s.earlier = s.running
	s.window, s.errors.fresh, s.errors.trend = window{from: now, to: now, ramp: true}, share{}, trend{}
}

func (s *Sizer) clamp(limit int) int { return min(max(limit, s.floor), s.ceiling) }

// Observe takes a sample into account.
func (s *Sizer) Observe(sample *Sample) {
	now := s.clock(sample.End)
	s.expire(sample.Start)
	if sample.Held {
		s.needed = now
	}
	ticked, fresh, w := now > s.heard, sample.Epoch == s.epoch, &s.window
	if ticked {
		s.tick = min(cmp.Or(s.tick, now-s.heard), now-s.heard)
	}
	s.heard, s.running = now, sample.Peers-1
	if s.state == starting && w.finished == 0 && fresh {
		w.from = sample.Start // not the idle time before it
	}
	if s.running >= s.limit && !sample.bad() || s.state == outage { // no window is being measured
		s.round = max(s.round, (sample.End-sample.Start)/time.Duration(sample.Tasks))
	}
	w.to, w.tick = now, s.tick
	w.finished += float64(sample.Tasks)
	if s.settling--; !fresh {
		s.earlier--
	}
	if fresh || !w.ramp {
		w.add(sample, s.limit, s.state == starting)
	}
	if s.observeErrors(sample, now) {
		return
	}
	s.observeThroughput(sample, now, ticked)
}

// Waiting tells the sizer that the limit holds work back. It returns how soon
// to say so again, if that goes on.
func (s *Sizer) Waiting(now time.Duration, running int) time.Duration {
	now = s.clock(now)
	s.expire(now)
	if s.needed, s.running = now, running; running == 0 {
		s.heard = now
	}
	patience := max(tuning.stall, tuning.stallRounds*s.round)
	if s.limit < s.ceiling && now-s.heard >= patience {
		s.Raise(scale(s.limit, 2), now, whyStalled)
	}
	return s.heard + patience - now
}

// Raise lifts the limit, and has it look further up from there.
func (s *Sizer) Raise(limit int, now time.Duration, why string) {
	if s.clamp(limit) > s.limit {
		s.heard = now
		s.enter(starting, limit, now, why)
		s.search = search{best: s.limit}
	}
}

// Interrupt drops what is being measured, as the work was stopped for a while.
func (s *Sizer) Interrupt(now time.Duration) {
	s.heard, s.needed = now, now
	switch s.state {
	case starting, rising, falling:
		s.enter(starting, s.search.best, now, whyPaused)
	case steady:
		s.enter(steady, s.limit, now, "")
	}
}

// needs is how many tasks the throughput before the gate narrowed takes, by Little's
// law. For tasks that compute that is GOMAXPROCS. If it is more, the load was others'.
func (s *Sizer) needs() int32 {
	if s.gated.samples < 2*tuning.leastSamples {
		return 0
	}
	return int32(min(s.gatedRate*s.gated.quickest, math.MaxInt32)) // the others may have been preempted
}

// stale reports whether nothing has renewed the evidence for a long time.
func (s *Sizer) stale(now time.Duration) bool {
	since := s.heard
	if s.limit < s.ceiling {
		since = s.needed
	}
	return now-since > max(tuning.memory, tuning.stallRounds*s.round)
}

func (s *Sizer) expire(now time.Duration) {
	if s.stale(now) {
		s.restart(s.ceiling, now, whyExpired)
	}
}

// clock keeps time from going back, as news can be held up on its way. If it has
// gone far back, as from one synctest bubble to the next, the sizer starts again.
func (s *Sizer) clock(now time.Duration) time.Duration {
	if now < s.heard-tuning.memory {
		s.restart(s.ceiling, now, whyExpired)
	}
	return max(now, s.heard)
}

// scale multiplies a limit by a factor, and moves it by one at least.
func scale(limit int, factor float64) int {
	scaled := int(min(math.Round(float64(limit)*factor), math.MaxInt32))
	if factor > 1 {
		return max(scaled, min(limit, math.MaxInt-1)+1)
	}
	return min(scaled, limit-1)
}
