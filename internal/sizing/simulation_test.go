package sizing

// A world is an endless backlog, workers under a Sizer, and a backend, as events
// in simulated time. It has no goroutines, so a seed always gives the same story.

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/grain/grain/internal/list"
)

const ms = time.Millisecond

var trace = flag.Bool("limits", false, "log each change of a simulated limit")

type world struct {
	t       *testing.T
	random  *rand.Rand
	sizer   *Sizer
	backend backend
	jitter  float64 // each delay is off by up to this share of it

	now    time.Duration
	events list.Heap[func()]

	demand int           // the most tasks that there is work for, or 0 for no end of it
	tick   time.Duration // of the clock that the sizer is shown

	running, shown           int
	served, failed, refusals int
	busy                     time.Duration
}

// A backend answers one call, some time later.
type backend func(w *world, answer func(ok bool))

// A call is a task's way of using the backend. It gives its count of refusals.
type call func(w *world, done func(ok bool, refusals int))

func (w *world) after(d time.Duration, event func()) {
	d += time.Duration(w.jitter * (2*w.random.Float64() - 1) * float64(d))
	w.events.Push(int64(w.now+d), event)
}

func (w *world) clock() time.Duration { return w.now.Truncate(w.tick) }

// run goes on for that long.
func (w *world) run(lasting time.Duration, task call) {
	var staff, watch func()
	staff = func() {
		if limit := w.sizer.limit; limit != w.shown && *trace && (w.sizer.state != cutting || w.sizer.errors.cohort.bad < 2) {
			w.shown = limit
			w.t.Logf("%8.1f ms: %3d, %s (%d served, %d failed, %d refused)", w.now.Seconds()*1e3, limit, w.sizer.why, w.served, w.failed, w.refusals)
		}
		for w.running < min(w.sizer.limit, cmp.Or(w.demand, math.MaxInt)) {
			w.running++
			sample := Sample{Start: w.clock(), Epoch: w.sizer.epoch, Tasks: 1, Running: w.running}
			task(w, func(ok bool, refusals int) {
				sample.End, sample.Refusals, sample.Peers = w.clock(), refusals, w.running
				sample.Held = w.running >= w.sizer.limit && w.demand == 0
				if ok {
					w.served++
				} else {
					w.failed++
					sample.Failed = true
				}
				w.sizer.Observe(&sample)
				w.running--
				staff()
			})
		}
	}
	watch = func() {
		again := tuning.stall
		if w.demand == 0 {
			again = max(w.sizer.Waiting(w.clock(), w.running), ms)
		}
		w.events.Push(int64(w.now+again), watch)
		staff()
	}
	staff()
	watch()
	for end := w.now + lasting; w.now < end; {
		next := time.Duration(w.events.Lowest())
		w.busy += time.Duration(w.running) * (next - w.now)
		w.now = next
		w.events.Pop()()
	}
}

func once(w *world, done func(bool, int)) { w.backend(w, func(ok bool) { done(ok, 0) }) }

// scattered lets tasks that start together reach the backend in another order.
func scattered(w *world, done func(bool, int)) {
	w.after(time.Duration(w.random.ExpFloat64()*float64(w.running)*float64(time.Microsecond)), func() { once(w, done) })
}

// complaining calls Overloaded for a failure, and gives up.
func complaining(w *world, done func(bool, int)) {
	w.backend(w, func(ok bool) {
		if ok {
			done(true, 0)
			return
		}
		w.refusals++
		w.sizer.Overloaded(w.clock(), w.running, 1)
		done(false, 1)
	})
}

// insisting calls Overloaded for a failure, and tries again after a pause.
func insisting(pause time.Duration) call {
	return func(w *world, done func(bool, int)) {
		var try func(refusals int)
		try = func(refusals int) {
			w.backend(w, func(ok bool) {
				if ok {
					done(true, refusals)
					return
				}
				w.refusals++
				w.after(pause+w.sizer.Overloaded(w.clock(), w.running, refusals+1), func() { try(refusals + 1) })
			})
		}
		try(0)
	}
}

func sleeping(latency func(*world) time.Duration, failing float64) backend {
	return func(w *world, answer func(bool)) {
		w.after(latency(w), func() { answer(w.random.Float64() >= failing) })
	}
}

func queueing(slots int, latency time.Duration) backend {
	var (
		busy    int
		waiting []func(bool)
		serve   backend
	)
	serve = func(w *world, answer func(bool)) {
		if busy == slots {
			waiting = append(waiting, answer)
			return
		}
		busy++
		w.after(latency, func() {
			if busy--; len(waiting) > 0 {
				next := waiting[0]
				waiting = waiting[1:]
				serve(w, next)
			}
			answer(true)
		})
	}
	return serve
}

// collapsing fails a call that would take longer than timeout, unless that is 0.
func collapsing(knee int, latency, timeout time.Duration) backend {
	busy := 0
	return func(w *world, answer func(bool)) {
		busy++
		load := max(1, float64(busy)/float64(knee))
		takes := time.Duration(float64(latency) * load * load)
		ok := timeout == 0 || takes < timeout
		if !ok {
			takes = timeout
		}
		w.after(takes, func() {
			busy--
			answer(ok)
		})
	}
}

func refusing(slots int, latency, refusal time.Duration) backend {
	busy := 0
	return func(w *world, answer func(bool)) {
		if busy == slots {
			w.after(refusal, func() { answer(false) })
			return
		}
		busy++
		w.after(latency, func() {
			busy--
			answer(true)
		})
	}
}
