package sizing

import (
	"math"
	"time"
)

const (
	// Steps of the search. It stops refining when its bounds are within finest.
	stride, coarse, medium, fine, finest = 4, 2, 1.25, 1.1, 1.12

	// A window has a round of tasks at least, and outlasts the scheduler's hiccups.
	coarseTime, fineTime = 10 * time.Millisecond, 25 * time.Millisecond
	leastTasks           = 4
	mostRounds           = 8

	// A call is spared experiments while it is short: at first for firstRounds and
	// firstTime, or for promptTime if latency already rises with the load.
	firstRounds           = 10
	firstTime, promptTime = 100 * time.Millisecond, 40 * time.Millisecond

	// Rests, in windows, double for as long as experiments find nothing. Below the
	// ceiling they end within longestRest, so that a recovery is noticed.
	shortRest, longRest = 8, 128
	longestRest         = 2 * time.Second

	// Up to this share of errors is not worth an experiment.
	rareErrors = 0.02

	// A latency that moves by this factor means that the work has changed.
	upheaval = 1.7
)

// search looks for the best limit by bracketing it.
type search struct {
	best     int    // any other limit is on trial
	measured window // at best

	below, above int     // the nearest limits known to be worse, or 0
	linear       bool    // the rate is linear from below to best
	step         float64 // the factor of the latest trial
	refine       bool    // there is reason to look between best and its bounds
	topRate      float64

	rests   int           // how many there have been since the last find
	restEnd time.Duration // if rests > 0
	eager   bool          // try more as soon as there is a window
}

// consider follows each sample outside a drain.
func (s *Sizer) consider(now time.Duration) {
	if s.limit != s.search.best {
		s.considerTrial(now)
	} else {
		s.considerRest(now)
	}
}

// enough reports whether the window can tell apart limits that differ by a factor.
func (s *Sizer) enough(factor float64) bool {
	w, least := &s.window, fineTime
	gap := math.Abs(math.Log(factor))
	if gap > 0.5 {
		least = coarseTime
	}
	n := w.concurrency()
	switch {
	case w.age() < least || !s.roundIn() || w.tasks < max(float64(w.peak), leastTasks):
		return false
	case w.good == 0 && w.age() < 2*s.round:
		return false // quick errors have come, and the successes are still to
	}
	return w.noise() <= gap/5 || w.tasks >= mostRounds*(n+leastTasks)
}

// roundIn reports whether the window has lasted a round. Successes can come in
// one burst at its end, so beside errors it must last a little longer.
func (s *Sizer) roundIn() bool {
	if s.window.bad > 0 {
		return s.window.age() >= s.round+s.round/16
	}
	return s.window.age() >= s.round
}

func (s *Sizer) considerRest(now time.Duration) {
	q, w := &s.search, &s.window
	if w.bad > 0 {
		s.refusals.cured = false
	}
	if s.considerErrors(now) || !s.enough(coarse) {
		return
	}
	rested := q.rests == 0 || now >= q.restEnd
	switch {
	case q.eager && w.held > 0:
		s.begin(coarse, now, whyMore)
	case q.rests == 0 && w.age() >= promptTime && (w.saturated() || w.steady()) && w.slowsWithLoad():
		s.beginHastily(int(w.heavy.concurrency()+1)/2, now, whySlows)
	case q.rests == 0:
		if w.age() >= firstTime && (s.outside && w.tasks >= float64(2*w.peak) || w.age() >= firstRounds*max(s.round, w.longRound())) {
			s.experiment(now)
		}
	case !s.enough(fine):
	case changed(w, &q.measured):
		// This window straddles the change, so the next one is the baseline.
		s.search = search{best: s.limit, eager: s.limit < s.ceiling}
		s.window = window{from: now, to: now}
	case rested:
		s.experiment(now)
	case w.age() >= q.restEnd-now:
		// The rest's last window is the baseline, and may as well be long.
	default:
		q.measured, s.window = *w, window{from: now, to: now}
	}
}

func changed(w, before *window) bool {
	return before.tasks > 0 && (slower(w, before, upheaval) || slower(before, w, upheaval))
}

// considerErrors tries a lower limit if errors come with the load, and reports whether it did.
func (s *Sizer) considerErrors(now time.Duration) bool {
	w := &s.window
	if s.search.rests > 0 && now < s.search.restEnd && w.badShare() <= 2*s.search.measured.badShare()+0.05 {
		return false
	}
	if w.bad < 2*leastTasks || w.serving() < 1 {
		return false
	}
	crowded := w.saturated() || w.steady()
	if w.good == 0 {
		// Errors can come by the thousand before the first success. The workers that
		// have brought none then stand for what the backend can serve.
		if !crowded || w.bad < float64(2*mostRounds*w.peak) || w.age() == 0 || w.serving() < float64(w.peak)/8 {
			return false
		}
	} else if !s.roundIn() || !w.failsWithLoad() && (!crowded || !w.floods()) {
		return false
	}
	return s.beginHastily(min(int(w.serving()+0.5), w.peak-1), now, whyFails)
}

// experiment tries a neighbouring limit for no reason but that time has passed.
func (s *Sizer) experiment(now time.Duration) {
	q, w := &s.search, &s.window
	step := medium
	if q.rests%2 == 0 {
		step = fine
	}
	var began bool
	switch {
	case w.saturated() && w.good == 0 && s.limit > s.floor:
		// A backend can be so overloaded that halving the load changes nothing.
		began = s.beginAt(s.limit/(8<<(q.rests%2)), now, whyFewer)
	case w.saturated() && w.badShare() > rareErrors && q.rests%2 == 0 && s.limit > s.floor:
		began = s.beginAt(s.servingLimit(), now, whyFewer)
	case w.saturated() && s.outside && q.rests == 0:
		w.counted = true
		began = s.beginAt(int(w.heavy.concurrency())/2, now, whyFewer)
	case w.saturated() && (s.limit == s.ceiling || q.rests == 0):
		began = s.begin(1.0/coarse, now, whyFewer)
	case w.saturated() && q.rests%3 == 2 && s.limit > s.floor:
		began = s.begin(1/medium, now, whyFewer)
	case w.held > 0:
		began = s.begin(step, now, whyMore)
	}
	if !began {
		q.measured, s.window = *w, window{from: now, to: now}
		if q.rests > 0 && w.held > 0 {
			s.rest(now)
		}
	}
}

// servingLimit is a lower limit that would leave out only the tasks that fail.
func (s *Sizer) servingLimit() int {
	return min(max(int(s.window.serving()+0.5), s.limit/8), s.limit-1)
}

// Computing tells the sizer that every task which runs wants a processor. That
// needs no experiment, but tasks may wait as well, so it then looks upwards.
func (s *Sizer) Computing(now time.Duration, running, procs int) {
	now = s.clock(now)
	q := &s.search
	if s.limit != q.best || s.drain.on || s.limit <= s.clamp(procs) || s.computing && (running <= 2*procs || now < q.restEnd) {
		return
	}
	s.running, s.heard, s.computing = running, now, true
	s.moveTo(procs, now, whyComputing)
	s.search = search{best: s.limit, eager: true}
}

func (s *Sizer) begin(factor float64, now time.Duration, why string) bool {
	return s.beginAt(scale(s.limit, factor), now, why)
}

// beginAt starts a search with a trial of the given limit, unless that is the present one.
func (s *Sizer) beginAt(trial int, now time.Duration, why string) bool {
	if trial = s.clamp(trial); trial == s.limit {
		s.search.eager = false
		return false
	}
	s.search = search{best: s.limit, measured: s.window, topRate: s.window.rate(), rests: s.search.rests, eager: s.search.eager}
	s.try(trial, now, why)
	return true
}

// beginHastily is beginAt before the present limit has had a whole window.
func (s *Sizer) beginHastily(trial int, now time.Duration, why string) bool {
	began := s.beginAt(trial, now, why)
	s.drain.measures = began
	return began
}

func (s *Sizer) try(trial int, now time.Duration, why string) {
	s.search.step = float64(s.clamp(trial)) / float64(s.search.best)
	s.moveTo(trial, now, why)
}

func (s *Sizer) considerTrial(now time.Duration) {
	q, w := &s.search, &s.window
	rising := s.limit > q.best
	if rising && w.blames(float64(min(s.limit, w.peak)-q.best)) && (s.refusals.cured || w.bad >= 3 && w.worseBy(&q.measured.tally) > clearly) {
		s.lose(now, false) // at once, as each error may be an item lost
		return
	}
	// A drop in rare errors takes a few of them to show, for which two rounds' work may be lost.
	missed := q.measured.badShare() * (w.good + w.bad)
	if !s.enough(q.step) || !rising && missed > 0 && missed < 8 && w.tasks*(1-q.step) < 2*w.concurrency() {
		return
	}
	if wins, linear := s.judge(); wins {
		s.win(now, linear && rising)
	} else {
		s.lose(now, linear)
	}
}

func (s *Sizer) win(now time.Duration, linear bool) {
	q := &s.search
	step := q.step
	if s.limit > q.best {
		q.below, q.linear = q.best, linear
		s.computing = s.computing && (!linear || q.step < coarse)
		if linear && s.window.badShare() <= rareErrors && q.above-s.limit <= s.limit/8+1 && q.above > s.limit+1 {
			q.above = 0 // the rate shows no sign of that bound, which may have been noise
		}
		if step *= step; !linear {
			step = medium
		}
		step = min(max(step, medium), stride)
	} else {
		q.above, s.computing = q.best, s.computing || s.outside
		if step = min(step*step, 1/medium); !s.outside {
			step = max(step, 1.0/coarse)
		}
		step = max(step, 1.0/stride)
	}
	lessBad := s.limit < q.best && (s.window.worseBy(&q.measured.tally) < -likely || s.window.good == 0)
	if lessBad {
		q.topRate = 0 // that rate was of errors
		s.refusals.cured = s.window.bad == 0
		q.above = min(q.above, 2*s.limit)
	}
	q.best, q.measured, q.topRate = s.limit, s.window, max(q.topRate, s.window.rate())
	q.refine, q.rests, q.eager = true, 0, false
	s.refusals.cutting = false
	if s.window.bad == 0 && step < 1 {
		s.refusals.tolerated = 0
	}
	next := s.clamp(scale(q.best, step))
	switch {
	case step > 1 && q.above == 0 && next > q.best && s.window.held > 0:
		s.try(next, now, whyMore)
	case lessBad && s.window.bad > 0 && s.clamp(s.servingLimit()) > q.below && q.best > s.floor:
		s.try(s.servingLimit(), now, whyFewer)
	case step < 1 && !lessBad && q.below == 0 && next < q.best && s.window.saturated():
		s.try(next, now, whyFewer)
	default:
		s.refine(now)
	}
}

func (s *Sizer) lose(now time.Duration, linear bool) {
	q := &s.search
	if s.refusals.cutting && s.window.badShare() > manyRefusals && s.limit > max(q.best/4, s.floor) {
		s.try(s.limit/4, now, whyRefused) // both limits may be far above what the backend takes
		return
	}
	if s.refusals.cutting {
		s.refusals = refusals{tolerated: max(q.measured.badShare(), s.window.badShare())}
		defer func() { q.eager = q.best < s.ceiling && s.limit == q.best }() // an earlier cut may have been for nothing too
	}
	if s.limit < q.best {
		q.below, q.linear = s.limit, linear
		q.refine = q.refine || !linear && q.step < 1/medium/fine
	} else if q.above = s.limit; q.eager && q.best > s.floor && q.measured.saturated() {
		q.eager, q.refine = false, true
		s.try(scale(q.best, 1.0/coarse), now, whyFewer)
		return
	} else if s.refusals.cured {
		q.refine = true // errors show so soon that a closer look costs little
	}
	s.refine(now)
}

// refine tries the middle of the wider gap around the best limit, or rests.
func (s *Sizer) refine(now time.Duration) {
	q := &s.search
	best := float64(q.best)
	down, up := 1.0, 1.0
	if q.below > 0 && q.best-q.below > 1 && !q.linear {
		down = best / float64(q.below)
	}
	if q.above-q.best > 1 && q.measured.held > 0 {
		up = float64(q.above) / best
	}
	switch {
	case !q.refine || max(down, up) <= finest:
		s.moveTo(q.best, now, s.whyNot())
		s.rest(now)
	case up >= down:
		s.tryBetween(scale(q.best, math.Sqrt(up)), now)
	default:
		s.tryBetween(scale(q.best, 1/math.Sqrt(down)), now)
	}
}

func (s *Sizer) tryBetween(trial int, now time.Duration) {
	switch {
	case s.limit != s.search.best:
		s.try(trial, now, s.whyNot())
	case trial > s.limit:
		s.try(trial, now, whyMore)
	default:
		s.try(trial, now, whyFewer)
	}
}

// whyNot says what was wrong with the limit that has lost its trial.
func (s *Sizer) whyNot() string {
	switch q := &s.search; {
	case s.limit < q.best:
		return whyFewerWorse
	case s.window.badShare() > q.measured.badShare() || !s.enough(q.step): // only errors end a trial early
		return whyMoreFailed
	}
	return whyMoreUseless
}

func (s *Sizer) rest(now time.Duration) {
	q := &s.search
	each := max(fineTime, 2*q.measured.round())
	rest := each * time.Duration(min(shortRest<<min(q.rests, 8), longRest))
	if s.limit < s.ceiling {
		rest = min(rest, max(longestRest, each*shortRest))
	} else {
		rest *= 2 // the only experiment left is a costly one
	}
	q.rests, q.restEnd, q.eager = q.rests+1, now+rest, false
}
