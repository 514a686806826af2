package sizing

import (
	"math"
	"time"
)

// A Sample is one task, or several short ones that one worker ran in a row.
type Sample struct {
	Start, End time.Duration
	Tasks      int
	Failed     int  // tasks that returned an error
	Refusals   int  // calls of Overloaded
	Running    int  // tasks in progress at Start, this one included
	Peers      int  // the same at End
	Held       bool // at End, a higher limit would have started more
}

// A tally adds up samples. Times are in seconds.
type tally struct {
	samples, held float64
	tasks         float64
	good, bad     float64 // clean successes; refusals and other failures
	refusals      float64

	busy, squares float64 // the sum of the tasks' latencies, and of their squares
	wasted        float64 // the part of busy that bad tasks took
	running       float64 // summed over the tasks
}

// spoiled is how many of the tasks failed or were refused.
func (s Sample) spoiled() int { return min(max(s.Failed, s.Refusals), s.Tasks) }

func (t *tally) add(s Sample) {
	n, took := float64(s.Tasks), (s.End - s.Start).Seconds()
	spoiled := float64(s.spoiled())
	t.samples++
	if s.Held {
		t.held++
	}
	t.tasks += n
	t.good += n - spoiled
	t.bad += float64(max(s.Failed, s.Refusals))
	t.refusals += float64(s.Refusals)
	t.busy += took
	t.squares += took * took / n
	t.wasted += took * spoiled / n
	t.running += n * float64(s.Running)
}

func (t *tally) latency() float64 { return t.busy / max(t.tasks, 1) }

// round is how long a task takes that does its job: errors often come much sooner.
func (t *tally) round() time.Duration {
	latency := t.latency()
	if t.good > 0 {
		latency = max(latency, (t.busy-t.wasted)/t.good)
	}
	return time.Duration(latency * float64(time.Second))
}

// longRound is the mean latency of the tasks that are running at any moment, of which the slow are most.
func (t *tally) longRound() time.Duration {
	return time.Duration(t.squares / max(t.busy, 1e-9) * float64(time.Second))
}

// variation is the variance of the tasks' latencies, over the square of their mean.
func (t *tally) variation() float64 {
	if t.busy == 0 {
		return 0
	}
	return max(t.squares*t.tasks/(t.busy*t.busy)-1, 0)
}

// noise is the standard error of latency, as a share of it.
func (t *tally) noise() float64 { return math.Sqrt(t.variation() / max(t.samples, 1)) }

func (t *tally) concurrency() float64 { return max(t.running/max(t.tasks, 1), 1) }

func (t *tally) badShare() float64 { return t.bad / max(t.good+t.bad, 1) }

// useful is the share of the workers' time that good tasks took.
func (t *tally) useful() float64 { return 1 - t.wasted/max(t.busy, 1e-9) }

// A window is what has finished since a moment, under one limit.
type window struct {
	tally
	from, to time.Duration

	peak         int   // the most tasks seen running
	light, heavy tally // the tasks that started beside few others, and the rest
	counted      bool  // its tasks share the cores, so their latency says little of the rate
	rampless     bool  // it has been cut down to the heavy ones

	runningSquares, runningGood float64 // sums over all tasks, and over the good ones
}

func (w *window) add(s Sample) {
	w.to, w.peak = max(w.to, s.End), max(w.peak, s.Running, s.Peers)
	// A run of tiny tasks never has a crowd beside it, and is not quick for that reason.
	if running := float64(s.Running); s.Tasks == 1 && (running <= float64(w.peak)/2 || running < w.concurrency()-0.5) {
		w.light.add(s)
	} else {
		w.heavy.add(s)
	}
	w.tally.add(s)
	w.runningSquares += float64(s.Tasks) * float64(s.Running) * float64(s.Running)
	w.runningGood += float64(s.Tasks-s.spoiled()) * float64(s.Running)
}

// dropRamp leaves out the tasks that started while the workers were still
// gathering. In a window of a round or two they would flatter the limit.
func (w *window) dropRamp() {
	if w.rampless = true; w.heavy.samples >= leastTasks {
		w.tally = w.heavy
	}
}

func (w *window) age() time.Duration { return w.to - w.from }

// rate is tasks a second. Little's law gives it from few tasks, where a count
// would catch one burst more or less. But the law misses tasks that have yet to
// finish, so the count bounds it.
func (w *window) rate() float64 {
	age := max(w.age(), 1).Seconds()
	rate := w.concurrency() / max(w.latency(), 1e-9)
	if w.counted {
		return w.tasks / age
	} else if w.rampless {
		return rate
	}
	return min(max(rate, (w.tasks-float64(w.peak))/age), (w.tasks+float64(w.peak))/age)
}

// saturated reports whether the limit, and not the demand, set the pace.
func (w *window) saturated() bool { return 4*w.held >= 3*w.samples }

// steady reports whether a crowd of callers keeps about as many tasks running all the time.
// With fewer than this peak, a light load can look so by chance.
func (w *window) steady() bool { return w.peak >= 16 && w.concurrency() >= 0.8*float64(w.peak) }

// The light and the heavy tasks are compared after every sample, so it takes
// a difference of many standard errors to be more than luck.
const surely = 4

// slowsWithLoad reports whether tasks that start in a crowd take much longer.
func (w *window) slowsWithLoad() bool {
	if w.light.samples < 3 || w.heavy.samples < 3 {
		return false
	}
	light, heavy := w.light.latency(), w.heavy.latency()
	return heavy > 1.5*light && heavy-light > surely*math.Hypot(light*w.light.noise(), heavy*w.heavy.noise())
}

// failsWithLoad reports whether the tasks that succeed are those that start beside few others.
func (w *window) failsWithLoad() bool {
	mean := w.running / w.tasks
	variance := (w.runningSquares/w.tasks - mean*mean) * (1 - w.good/w.tasks) / w.good
	return variance > 1e-6 && mean-w.runningGood/w.good > surely*math.Sqrt(variance)
}

// floods reports whether the workers spend much of their time on errors that come far sooner than answers.
func (w *window) floods() bool { return w.bad > 3*w.good && 2*w.latency() < w.round().Seconds() }

// serving estimates how many of the running tasks will succeed.
// It knows neither the errors nor the successes that are on their way, and goes by both.
func (w *window) serving() float64 {
	running := w.heavy.concurrency()
	if w.saturated() {
		running = float64(w.peak)
	}
	age := max(w.age(), 1).Seconds()
	if w.good == 0 {
		return running - w.wasted/age
	}
	return min(running-w.wasted/age, max(1.1*(w.busy-w.wasted)/age, running-1.5*w.wasted/age))
}
