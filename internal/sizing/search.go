package sizing

import (
	"math"
	"time"
)

type heading bool

const (
	up   heading = true
	down heading = false
)

// A step is how far from the base a trial goes.
type step int

const (
	fine step = iota
	medium
	coarse
)

var factors = [...]float64{fine: 1.1, medium: 1.25, coarse: 2}

const (
	// A limit scores its rate divided by limit^price, so that on a plateau the
	// lower limit wins. With idle cores, twice the workers must do 15% more.
	idlePrice = 0.2
	// With busy cores they must do 60% more: a smaller gain is noise, or time
	// taken from the program's other goroutines.
	busyPrice = 0.68
	// Going down is priced lower than that. A server's cores often look busy
	// while its tasks are waiting, and noise would walk the limit away.
	busyDownPrice = 0.4
	// To leave a busy core without a worker, fewer must really do more, as they
	// do on a backend that has collapsed. Tasks shorter than shortestWait are
	// taken to be computing, and are spared the trial.
	belowCoresPrice = -0.3
	shortestWait    = time.Millisecond

	// Added workers that do less than kneeShare of what the others do are past
	// the knee, and workers that did more than leanShare were not spare.
	kneeShare = 0.5
	leanShare = 0.7
	// A rate that falls below this share of the lean one may need fewer workers.
	leanSlip = 0.93

	// Rests, in windows, double for as long as trials find nothing better.
	shortRest = 6
	longRest  = 48

	// A rate that moves by this factor during a rest means that the work has changed.
	upheaval = 1.7
)

// search is a pattern search for the limit with the best score.
type search struct {
	base    int     // the best limit known; any other is on trial
	rate    float64 // at base, or 0 if not yet measured
	busy    bool    // the cores were, at base
	step    step
	heading heading
	turned  bool // the other heading has lost at this step
	wins    int  // in a row

	resting, nextRest int // in windows

	// leanRate is the rate at which the base was found to have no workers to
	// spare, or 0. While that rate holds, a medium step down would only lose again,
	// so it is left until the rests are long.
	leanRate float64

	firstAnswer time.Duration // how long the silence lasted that this search follows, or 0

	wall int // the limit at which a backend last refused work, or 0
}

// restart forgets the rates, and begins a search from the present limit.
func (s *Sizer) restart(h heading) {
	s.search = search{base: s.limit, step: coarse, heading: h, nextRest: shortRest, wall: s.search.wall}
}

func (s *Sizer) judge(m measurement) {
	q := &s.search
	if s.limit == q.base {
		q.busy = m.busy
	}
	switch {
	case m.sparse && !m.busy && q.wall == 0:
		// Work is held back although most workers are idle, as in an ordered pipe
		// behind one slow item. Such rates are too erratic to compare, and no
		// backend is under strain.
		s.moveTo(s.above(max(s.limit, q.base), factors[medium], m.demand))
		s.restart(up)
		s.rest()
	case s.limit != q.base && s.beatsBase(m):
		s.win(m)
	case s.limit != q.base:
		if s.limit < q.base && q.step == medium && s.marginalShare(m) > leanShare {
			q.leanRate = q.rate
		}
		s.lose()
	case q.rate == 0:
		q.rate = m.rate
		if m.round < q.firstAnswer+q.firstAnswer/8 {
			// Tasks take no longer than they did before the limit grew, so it has not gone too far.
			q.heading, q.turned = up, true
		}
	case m.rate > q.rate*upheaval || m.rate < q.rate/upheaval:
		// This window straddles the change, so the next one is the baseline.
		s.restart(heading(!m.busy))
		return
	default:
		q.rate = (q.rate + m.rate) / 2
		q.resting = max(q.resting-1, 0)
	}
	for q.resting == 0 {
		if trial := s.trial(m); trial != q.base {
			s.moveTo(trial)
			return
		}
		s.lose()
	}
	s.moveTo(q.base)
}

func (s *Sizer) beatsBase(m measurement) bool {
	price := idlePrice
	switch rising := s.limit > s.search.base; {
	case !m.busy && !s.search.busy:
	case rising && m.busy && s.limit > s.procs:
		price = busyPrice
	case !rising && s.limit < s.procs:
		price = belowCoresPrice
	case !rising && m.busy:
		price = busyDownPrice
	}
	return m.rate > s.search.rate*math.Pow(float64(s.limit)/float64(s.search.base), price)
}

// marginalShare is how much each worker that a trial added or took away does,
// as a share of what one does at the base.
func (s *Sizer) marginalShare(m measurement) float64 {
	return (m.rate/s.search.rate - 1) / (float64(s.limit)/float64(s.search.base) - 1)
}

func (s *Sizer) win(m measurement) {
	q := &s.search
	pastKnee := s.limit > q.base && s.marginalShare(m) < kneeShare
	if pastKnee {
		m.rate = (q.rate + m.rate) / 2 // so small a gain may be luck, which later trials could not match
	}
	q.base, q.rate, q.busy, q.leanRate = s.limit, m.rate, m.busy, 0
	q.turned, q.nextRest = true, shortRest
	if q.base >= q.wall {
		q.wall = 0
	}
	switch q.wins++; {
	case pastKnee && q.step == coarse:
		q.step, q.turned, q.wins = medium, false, 0
	case pastKnee:
		q.wins = 0
	case q.wins >= 2 && q.step < coarse:
		q.step, q.wins = q.step+1, 0
	}
}

func (s *Sizer) lose() {
	q := &s.search
	q.wins = 0
	switch {
	case !q.turned:
		q.heading, q.turned = !q.heading, true
	case q.step > fine:
		q.step, q.turned = q.step-1, false
	default:
		s.rest()
	}
}

func (s *Sizer) rest() {
	q := &s.search
	q.resting, q.nextRest = q.nextRest, min(2*q.nextRest, longRest)
	q.step, q.heading, q.turned, q.wins = medium, up, false, 0
}

// trial returns the next limit to try, or the base if there is none this way.
func (s *Sizer) trial(m measurement) int {
	q := &s.search
	if q.heading == down {
		if q.step == medium && q.leanRate > 0 && q.rate > leanSlip*q.leanRate && q.nextRest < longRest {
			return q.base
		}
		lower := min(int(math.Ceil(float64(q.base)/factors[q.step])), q.base-1)
		switch {
		case !m.busy && !q.busy:
		case q.base > s.procs || m.round < shortestWait || q.base <= 2:
			return max(lower, min(q.base, s.procs))
		case q.wins == 0: // a small step first, as CPU work would pay for a large one
			return max(lower, q.base-1-q.base/5)
		}
		return max(lower, 1)
	}
	higher := s.above(q.base, factors[q.step], m.demand)
	if q.wall > 0 {
		// Halve the distance to the wall, and cross it by one at most.
		return min(higher, max((q.base+q.wall)/2, q.base+1))
	}
	return higher
}
