package sizing

import (
	"math"
	"time"
)

// search climbs towards the lowest limit that gives the highest throughput.
type search struct {
	best     int    // any other limit is on trial
	measured window // at best
	topRate  float64
	quickest float64 // latency, of any task of a ramp
	step     float64 // the factor by which the limit is to move next
	bounded  bool    // a step in this direction has lost, so the steps only shrink
	turned   bool    // the other direction has been tried, or need not be

	rests   int // how many there have been since the last find
	restEnd time.Duration
}

// observeThroughput follows each sample. ticked says that the clock has moved since
// the one before: a window that begins and ends so is right on a coarse clock too.
func (s *Sizer) observeThroughput(sample *Sample, now time.Duration, ticked bool) {
	w, q := &s.window, &s.search
	if s.state == falling && sample.Epoch == s.epoch-1 && q.measured.ramp {
		q.measured.finished += float64(sample.Tasks) // the trial began in mid-round
		q.measured.to = now
		q.measured.add(sample, q.best, false)
		q.topRate = q.measured.rate()
	}
	switch {
	case s.state != rising && s.state != falling && s.slowsInACrowd():
		// Little's law, with the latency of a task that met no crowd.
		s.begin(falling, int(w.rate()*w.quickest+0.5), now, whySlows)
	case s.state == starting:
		s.observeStart(now)
	case s.state == rising && q.measured.ramp:
		s.observeRamp(now)
	case s.state == falling && s.fallFails():
		s.judgeFall(now, false)
	case w.ramp:
		if ticked && (s.earlier <= 0 || s.settling < 0 && 2*w.age() > 3*s.round) {
			s.window = window{from: now, to: now}
		}
	case !ticked || !s.measuredWell():
	case s.state == rising:
		s.judgeRise(now)
	case s.state == falling:
		c := compare(w, &q.measured)
		s.judgeFall(now, c.slower() < 0 && c.longer < c.spread/4)
	default:
		s.observeRest(now)
	}
}

func (s *Sizer) slowsInACrowd() bool {
	w := &s.window
	if w.quickest == 0 && w.tick > LongestTick && w.slowest < tuning.change*w.tick.Seconds() {
		return false // no clock is so coarse, so some tasks did no work, which is not for want of a crowd
	}
	// The first tasks may reach the backend in another order. All that follow them meet the crowd.
	delayed := s.state == starting && s.limit < s.ceiling && s.settling <= -s.limit && w.delay(w.quickest, w.latency()) > tuning.gainPower
	return s.search.rests == 0 && w.age() >= tuning.leastWindow && w.slowest > tuning.change*w.quickest &&
		(w.saturated() || w.crowded() && w.peak > 2*tuning.narrowStart) && (delayed || w.slowing.rises())
}

func (s *Sizer) observeStart(now time.Duration) {
	w, q := &s.window, &s.search
	switch {
	case s.settling > 0:
	case s.settling > -s.limit && w.slowest > tuning.leastSamples*w.quickest && (w.quickestInACrowd == 0 || w.delay(w.quickest, w.latency()) > tuning.gainPower):
		// A second round shows whether the quick ones were only the first to arrive.
	case s.limit < s.ceiling && w.held > 0 && w.lasted():
		s.round = w.round()
		s.begin(rising, scale(s.limit, tuning.longestStep), now, whyMore)
	case w.age() >= tuning.leastWindow && w.samples >= 3*float64(s.limit):
		s.round, q.measured = w.round(), *w
		s.rest(now, "")
		q.rests--
	}
}

// measuredWell reports whether the window can tell the limit from the best one, or from its nearest neighbour.
func (s *Sizer) measuredWell() bool {
	w, gap := &s.window, math.Log(float64(scale(s.limit, tuning.finestStep))/float64(s.limit))
	if s.state != steady {
		gap = math.Abs(math.Log(float64(s.limit) / float64(s.search.best)))
	}
	if w.age() < max(tuning.leastWindow, w.round()) || w.samples < max(float64(w.peak), tuning.leastSamples) {
		return false
	}
	s.round = w.round()
	// Uneven tasks need several rounds however many they are, as the quick ones end first.
	variation := max(w.variation(), s.search.measured.variation())
	return w.samples >= variation*max(25/(gap*gap), tuning.leastSamples*float64(w.peak)) || w.samples >= tuning.mostRounds*(float64(w.peak)+tuning.leastSamples) && w.age() >= 2*s.round
}

// begin starts a search with a trial of the given limit, or rests if that is the present one.
func (s *Sizer) begin(direction state, limit int, now time.Duration, why string) {
	s.search = search{best: s.limit, measured: s.window, topRate: s.window.rate(), quickest: s.window.quickest, rests: s.search.rests}
	if limit = s.clamp(limit); limit == s.limit || limit > s.limit != (direction == rising) {
		s.rest(now, "")
		return
	}
	s.search.step = math.Exp(math.Abs(math.Log(float64(limit) / float64(s.limit))))
	s.enter(direction, limit, now, why)
}

// try goes one step on from a limit. If there is no such step, it turns or rests.
func (s *Sizer) try(direction state, from int, now time.Duration, why string) {
	q := &s.search
	q.step = min(q.step, tuning.longestStep)
	limit, other := scale(from, q.step), falling
	if direction == falling {
		limit, other = scale(from, 1/q.step), rising
	}
	switch limit = s.clamp(limit); {
	case limit != from && limit != s.limit && q.step >= tuning.finestStep:
		s.enter(direction, limit, now, why)
	case q.turned:
		s.rest(now, why)
	default:
		q.turned, q.bounded, q.step = true, false, tuning.finestStep*tuning.finestStep
		s.try(other, q.best, now, why)
	}
}

// observeRamp judges a doubling by its first round, against the first round of the limit before.
// That is too rough for finer steps, so a ramp that fails is followed by a trial of fewer.
func (s *Sizer) observeRamp(now time.Duration) {
	w, q := &s.window, &s.search
	if w.samples == 0 {
		return
	}
	q.quickest = min(q.quickest, w.quickest)
	// One round of uneven tasks says little of throughput.
	delay := w.delay(q.quickest, max(q.measured.latency(), q.measured.concurrency()/q.measured.rate()))
	over := s.settling <= 0 && w.lasted()
	switch {
	case over && w.held == 0 && delay < 1: // the limit is no longer in the way
		q.best, q.measured = s.limit, *w
		s.rest(now, "")
	case over && delay < tuning.gainPower:
		s.win(now, true)
	case w.age() >= tuning.leastWindow && (delay > tuning.longestStep && 2*w.samples >= float64(s.limit) || s.settling < -s.limit ||
		over && w.rate()*tuning.change < q.measured.rate()):
		served := int(max(w.rate(), q.topRate)*q.quickest + 0.5)
		s.begin(falling, min(max(served, s.limit/tuning.narrowStart), scale(s.limit, 1/math.Sqrt(tuning.longestStep))), now, whyMoreUseless)
	}
}

// fallFails reports whether the typical task is no quicker under the lower limit. A
// round shows that, where the mean would take many if a few tasks are very slow.
func (s *Sizer) fallFails() bool {
	w, q := &s.window, &s.search
	if w.samples < max(tuning.leastSamples, float64(s.limit)/2) || w.age() < tuning.leastWindow {
		return false
	}
	now, variance := w.typical()
	before, varianceBefore := q.measured.typical()
	noise := math.Sqrt(max(variance, varianceBefore) * (1/w.samples + 1/q.measured.samples))
	return before-now+tuning.clearly*noise < tuning.lossPower*math.Log(q.measured.concurrency()/float64(s.limit))
}

func (s *Sizer) judgeRise(now time.Duration) {
	w, q := &s.window, &s.search
	switch c := compare(w, &q.measured); {
	case !w.saturated() && c.slower() <= 0: // the limit is no longer in the way
		q.best, q.measured = s.limit, *w
		s.rest(now, "")
	case c.spread > 0 && c.gain > tuning.gainPower*c.spread+c.noise:
		s.win(now, c.gain > tuning.linearPower*c.spread)
	case c.spread > 0 && c.slower() <= 0 && s.limit == s.ceiling:
		s.win(now, true)
	case c.spread > 0 && c.slower() <= 0 && !q.bounded: // noise leaves it open, and will not further from the best
		q.step *= q.step
		s.try(rising, s.limit, now, whyMore)
	default:
		s.lose(now, false, whyMoreUseless)
	}
}

// judgeFall is told whether the tasks are any quicker for being fewer.
func (s *Sizer) judgeFall(now time.Duration, quicker bool) {
	w, q := &s.window, &s.search
	c := compare(w, &q.measured)
	switch {
	case quicker && c.gain > tuning.lossPower*c.spread && w.rate() > tuning.leastShare*q.topRate:
		s.win(now, false)
	case !q.measured.ramp:
		s.lose(now, !quicker || c.gain < tuning.linearPower*c.spread, whyFewerWorse)
	case quicker: // the estimate was too low, and the best is cheaper to find from below
		s.begin(rising, scale(s.limit, min(max(q.topRate/w.rate(), tuning.finestStep), tuning.longestStep)), now, whyMore)
	default:
		s.enter(starting, q.best, now, whyFewerWorse)
		s.search = search{best: s.limit, rests: q.rests + 1}
	}
}

// win makes the limit on trial the best. linear says that throughput kept up with it.
func (s *Sizer) win(now time.Duration, linear bool) {
	q, why := &s.search, whyFewer
	before := q.measured
	q.step = math.Exp(math.Abs(math.Log(float64(s.limit) / float64(q.best))))
	if s.state == rising {
		why, q.turned = whyMore, linear
	}
	switch {
	case q.bounded || s.state == rising && !linear:
		q.step = math.Sqrt(q.step)
	case q.measured.ramp && s.state == falling: // it came from an estimate, which is mostly near
		q.step = tuning.finestStep * tuning.finestStep
	default:
		q.step *= q.step
	}
	if q.step < tuning.finestStep && !q.bounded {
		q.step = tuning.finestStep
	}
	q.best, q.measured, q.topRate, q.rests = s.limit, s.window, max(q.topRate, s.window.rate()), 0
	if s.limit == s.ceiling && s.window.quickest > 0 && compare(&s.window, &before).gain > 0 {
		q.rests = 2 // half as many have just been tried
	}
	s.round = s.window.round()
	s.try(s.state, q.best, now, why)
}

// lose looks nearer to the best limit, unless throughput is linear from there.
func (s *Sizer) lose(now time.Duration, linear bool, why string) {
	q := &s.search
	if q.step, q.bounded = math.Sqrt(math.Exp(math.Abs(math.Log(float64(s.limit)/float64(q.best))))), true; linear {
		q.step = 1
	}
	s.try(s.state, q.best, now, why)
}

func (s *Sizer) rest(now time.Duration, why string) {
	q, round := &s.search, max(s.search.measured.round(), tuning.leastWindow)
	rest := round * time.Duration(min(tuning.shortRest<<min(q.rests, 16), tuning.longRest))
	if q.best < s.ceiling {
		rest = min(rest, max(tuning.longestRest, round*time.Duration(tuning.shortRest)))
	} else { // a trial of uneven tasks takes longer
		rest = time.Duration(float64(rest) * min(1+3*q.measured.variation(), tuning.leastSamples))
	}
	q.rests, q.restEnd = q.rests+1, now+rest
	s.enter(steady, q.best, now, why)
}

// observeRest follows each window of a steady limit.
func (s *Sizer) observeRest(now time.Duration) {
	w, q := &s.window, &s.search
	switch {
	case q.measured.samples > 0 && !q.measured.ramp && math.Abs(compare(w, &q.measured).slower()) > math.Log(tuning.change):
		s.enter(starting, s.limit, now, "")
		s.search = search{best: s.limit}
	case now < q.restEnd && w.age() >= q.restEnd-now:
		// The rest's last window is the next trial's baseline, and may as well be long.
	case now < q.restEnd || w.held == 0:
		q.measured, s.window = *w, window{from: now, to: now}
	case s.limit < s.ceiling && (q.rests%3 != 2 || !w.saturated()):
		s.begin(rising, scale(s.limit, tuning.finestStep), now, whyMore)
		q.turned = true
	case !w.saturated():
		q.measured, s.window = *w, window{from: now, to: now}
	case s.limit == s.ceiling:
		s.begin(falling, scale(s.limit, 1/tuning.longestStep), now, whyFewer)
	default:
		s.begin(falling, scale(s.limit, 1/math.Sqrt(tuning.longestStep)), now, whyFewer)
	}
}
