package sizing

import (
	"math"
	"time"
)

// A Sample is one task, or several short ones that one worker ran in a row.
type Sample struct {
	Start, End time.Duration
	Epoch      uint32 // the limit's, at Start
	Tasks      int
	Failed     bool // the last of them returned an error
	Refusals   int  // calls of Overloaded
	Running    int  // tasks in progress at Start, this one included
	Peers      int  // the same at End
	Held       bool // at End, a higher limit would have started more
}

func (s *Sample) bad() bool { return s.Failed || s.Refusals > 0 }

// A share counts tasks, and those of them that failed or were refused.
type share struct{ tasks, bad float64 }

func (h *share) add(s *Sample) {
	if h.tasks += float64(s.Tasks); s.bad() {
		h.bad++
	}
}

func (h share) ratio() float64 { return h.bad / max(h.tasks, 1) }

// above is by how many standard errors h exceeds other. It is a G-test, which
// unlike the usual z-test holds up with a handful of errors.
func (h share) above(other share) float64 {
	pooled := share{h.tasks + other.tasks, h.bad + other.bad}.ratio()
	term := func(seen, expected float64) float64 {
		if seen <= 0 {
			return 0
		}
		return seen * math.Log(seen/expected)
	}
	g := 0.0
	for _, side := range [...]share{h, other} {
		g += term(side.bad, side.tasks*pooled) + term(side.tasks-side.bad, side.tasks*(1-pooled))
	}
	return math.Copysign(math.Sqrt(max(2*g, 0)), h.ratio()-other.ratio())
}

// A trend is a straight line fitted to how something depends on the number of tasks running.
type trend struct{ n, x, y, xx, xy, yy float64 }

func (t *trend) add(running int, y float64) {
	x := float64(running)
	*t = trend{t.n + 1, t.x + x, t.y + y, t.xx + x*x, t.xy + x*y, t.yy + y*y}
}

// rises reports whether the slope is surely above 0.
func (t *trend) rises() bool {
	xx, xy, yy := t.n*t.xx-t.x*t.x, t.n*t.xy-t.x*t.y, t.n*t.yy-t.y*t.y
	return t.n >= 2*tuning.leastSamples && xy > 0 && xx > 0 && xy*xy*(t.n-2) > tuning.surely*tuning.surely*(xx*yy-xy*xy)
}

// A window is what has finished since a moment. Times are in seconds.
type window struct {
	from, to time.Duration
	tick     time.Duration // the least that the clock has been seen to move
	finished float64       // tasks, under whichever limit they began
	ramp     bool          // it began with the limit, so the slow tasks of that limit have yet to show

	// In a ramp, only of those that began under the present limit.
	share
	samples, held     float64
	busy, squares     float64 // the sum of their latencies, and of the squares
	logs, logSquares  float64 // the same of their logarithms, over the samples
	quickest, slowest float64
	quickestInACrowd  float64 // of nearly the whole limit; or 0
	running           float64 // summed over the tasks
	peak              int
	slowing           trend
}

// add takes a sample under a limit. first says that the window began with no task running.
func (w *window) add(s *Sample, limit int, first bool) {
	n, took := float64(s.Tasks), (s.End - s.Start).Seconds()
	if w.samples == 0 {
		w.quickest = took / n
	}
	w.share.add(s)
	if w.samples++; s.Held {
		w.held++
	}
	w.busy += took
	w.squares += took * took / n
	logarithm := math.Log(max(took/n, 1e-9))
	w.logs, w.logSquares = w.logs+logarithm, w.logSquares+logarithm*logarithm
	w.quickest, w.slowest = min(w.quickest, took/n), max(w.slowest, took/n)
	crowd := 4*s.Running > 3*limit && (!first || w.samples > 1 && (s.Start-w.from).Seconds() >= w.quickest)
	if crowd && (w.quickestInACrowd == 0 || took/n < w.quickestInACrowd) {
		w.quickestInACrowd = max(took/n, 1e-9)
	}
	w.running += n * float64(min(s.Running, limit))
	w.peak = min(max(w.peak, s.Running, s.Peers), limit)
	if !s.bad() && s.Tasks == 1 { // a run of tiny tasks never has a crowd beside it
		w.slowing.add(s.Running, took)
	}
}

func (w *window) age() time.Duration { return w.to - w.from }

func (w *window) latency() float64 { return w.busy / max(w.tasks, 1) }

// round is the mean latency of the tasks that are running at any moment, of which the slow are most.
func (w *window) round() time.Duration {
	return time.Duration(w.squares / max(w.busy, 1e-9) * float64(time.Second))
}

// variation is the variance of the tasks' latencies, over the square of their mean.
// What a coarse clock adds to it is left out, as that cancels over whole ticks.
func (w *window) variation() float64 {
	mean, tick := max(w.latency(), 1e-9), max(w.tick.Seconds(), 1e-9)
	part := math.Mod(mean, tick)
	return max((w.squares/max(w.tasks, 1)-part*(tick-part))/(mean*mean)-1, 0)
}

// typical is the mean of the latencies' logarithms, which a long tail hardly moves, and their variance.
func (w *window) typical() (mean, variance float64) {
	mean = w.logs / w.samples
	return mean, max(w.logSquares/w.samples-mean*mean, 0)
}

func (w *window) concurrency() float64 {
	if w.ramp {
		return float64(max(w.peak, 1))
	}
	return max(w.running/max(w.tasks, 1), 1)
}

// rate is tasks a second. Little's law gives it from few tasks, where a count
// would catch one burst more or less. But the law misses tasks that have yet to
// finish, so the count bounds it.
func (w *window) rate() float64 {
	age := max(w.age(), 1).Seconds()
	if w.ramp {
		return w.finished / age
	}
	burst := float64(w.peak)
	return min(max(w.concurrency()/max(w.latency(), 1e-9), (w.finished-burst)/age), (w.finished+burst)/age)
}

// delay is by what part of a latency even the quickest task in a crowd was held up. A
// backend that is full delays them all, where of tasks that are just uneven some stay quick.
func (w *window) delay(quickest, latency float64) float64 {
	return (w.quickestInACrowd - quickest) / max(latency, 1e-9)
}

// lasted reports whether the window is about a round long. The quickest of uneven tasks would fill it sooner.
func (w *window) lasted() bool {
	return w.samples > 0 && w.age().Seconds() >= 0.9*min(w.round().Seconds(), 2*w.latency())
}

// saturated reports whether the limit, and not the demand, set the pace.
func (w *window) saturated() bool { return w.samples > 0 && 4*w.held >= 3*w.samples }

// crowded reports whether more work is at hand whenever a task ends. Callers who
// come when they like do not keep so close to their peak.
func (w *window) crowded() bool {
	peak := float64(w.peak)
	return w.saturated() || w.samples >= 2*peak+64 && w.running >= 0.85*peak*w.tasks
}

// A comparison holds a window against that of another limit.
type comparison struct {
	spread, gain float64 // logarithms of the ratios of tasks running, and of throughput
	longer       float64 // and of latency
	noise        float64 // the standard error of the last two
}

func compare(w, base *window) comparison {
	variation := max(w.variation(), base.variation()) // a short window can miss the rare slow tasks
	return comparison{
		spread: math.Log(w.concurrency() / base.concurrency()),
		gain:   math.Log(w.rate() / base.rate()),
		longer: math.Log(max(w.latency(), 1e-9) / max(base.latency(), 1e-9)),
		noise:  math.Sqrt(variation * (1/max(w.samples, 1) + 1/max(base.samples, 1))),
	}
}

// slower is the logarithm of how much longer the tasks took, as far as noise cannot explain that.
func (c comparison) slower() float64 {
	return math.Copysign(max(math.Abs(c.longer)-tuning.likely*c.noise, 0), c.longer)
}
