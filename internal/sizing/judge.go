package sizing

import "math"

const (
	// The rate follows the limit to some power: 1 while workers add all they can,
	// 0 on a plateau. More workers must reach gainPower. Fewer win up to lossPower.
	// The gap keeps noise from walking the limit along a plateau.
	gainPower, lossPower = 0.3, 0.15
	linearPower          = 0.8 // from here on, nothing better lies between the two limits
	leastShare           = 0.9 // of the best rate of a search, however many steps it takes

	// Standard errors by which a difference is likely, and clearly, more than luck.
	likely, clearly = 2, 3
)

// A comparison holds the window of a limit on trial against that of the best one.
//
// Workers are taken to add all they can until the two show otherwise: where
// noise leaves it open, the higher limit wins.
type comparison struct {
	spread, gain float64 // logarithms of the ratios of tasks running, and of successes a second
	noise        float64 // the standard error of gain
	worse        float64 // by how many standard errors the trial has more bad tasks
}

func compare(trial, best *window) comparison {
	c := comparison{
		spread: math.Log(trial.concurrency() / best.concurrency()),
		gain:   math.Log(trial.rate() / best.rate()),
		worse:  trial.worseBy(&best.tally),
	}
	if c.worse > 0 && c.spread > 0 && !trial.blames(trial.concurrency()-best.concurrency()) {
		c.worse = 0
	}
	cleaner := math.Log((1 - trial.badShare() + 1e-3) / (1 - best.badShare() + 1e-3))
	if c.gain += cleaner; math.Abs(c.worse) > likely {
		c.gain += 2 * cleaner // errors that come with the load have a price
	}
	// A short window can miss the rare slow tasks that the other has seen.
	variation := max(trial.variation(), best.variation())
	odds := (trial.bad + best.bad) / max(trial.good+best.good, 1)
	c.noise = math.Sqrt(variation*(1/trial.samples+1/max(best.samples, 1)) + odds*(1/trial.tasks+1/max(best.tasks, 1)))
	return c
}

func (c comparison) linear() bool { return c.gain/c.spread > linearPower }

// judge says whether the limit on trial is the better one, and whether the rate is linear between the two.
func (s *Sizer) judge() (wins, linear bool) {
	q, w := &s.search, &s.window
	c := compare(w, &q.measured)
	if s.limit > q.best {
		switch {
		case c.worse <= likely && !w.saturated() && !slower(w, &q.measured, medium):
			return true, true // the limit is no longer in the way
		case c.spread <= 0:
			return false, false
		}
		inDoubt := !s.computing && c.worse <= 0 && c.spread-c.gain < likely*c.noise
		return inDoubt || c.gain > gainPower*c.spread, inDoubt || c.linear()
	}
	switch {
	case c.worse < -clearly, c.worse < -likely && w.wastesLess(&q.measured, q.step):
		return true, false // if that is too few, the search will rise to just below the errors
	case w.good == 0:
		light := &q.measured.light
		return light.good > light.bad/8 && q.measured.good < light.good, true // only the very first tasks got through: go on down
	case c.spread >= 0:
		return false, true
	case c.gain-c.spread < (likely+clearly)/2.0*c.noise:
		return false, true
	}
	return c.gain > lossPower*c.spread && (c.worse < -likely || w.rate() > leastShare*q.topRate), c.linear()
}

// slower reports whether w's tasks take longer than v's by more than a factor, and more than noise.
func slower(w, v *window, factor float64) bool {
	return math.Log(w.latency()/v.latency()) > math.Log(factor)+likely*math.Hypot(w.noise(), v.noise())
}

// blames reports whether the bad tasks could be the doing of so many extra
// workers. Those would spend their time on them; a burst of bad items does not.
func (w *window) blames(extra float64) bool {
	return w.refusals > 0 || w.bad > 0 && 4*w.wasted >= extra*w.age().Seconds()
}

// wastesLess compares w with a window whose workers were more by 1/step, and
// spent most of their time on errors.
func (w *window) wastesLess(before *window, step float64) bool {
	return 2*before.wasted > before.busy && w.useful()*math.Sqrt(step) > before.useful()
}

// worseBy is by how many standard errors t's share of bad tasks exceeds u's. It
// is a G-test, which unlike the usual z-test holds up with a handful of errors.
func (t *tally) worseBy(u *tally) float64 {
	share := (t.bad + u.bad) / max(t.good+t.bad+u.good+u.bad, 1)
	g := 0.0
	for _, side := range [...]*tally{t, u} {
		n := side.good + side.bad
		if side.bad > 0 {
			g += side.bad * math.Log(side.bad/(n*share))
		}
		if side.good > 0 {
			g += side.good * math.Log(side.good/(n*(1-share)))
		}
	}
	return math.Copysign(math.Sqrt(max(2*g, 0)), t.badShare()-u.badShare())
}
