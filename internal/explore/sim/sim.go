// Package sim runs goroutines one at a time, in an order that a [Chooser] picks.
//
// It has a stand-in for each way in which goroutines affect each other, under
// the name that the standard library gives it, and the overlay command points
// the code under test at those. A goroutine can be preempted before each such
// operation, and also after one that writes: that is what exposes a plain
// access on the wrong side of the store that publishes it.
//
// Go's atomics are sequentially consistent, so these interleavings are all the
// behaviours of a program that has no data race.
package sim

import (
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"
	"unsafe"
)

// A run is one execution of a test's body.
type run struct {
	choose  Chooser
	trace   *Trace       // nil unless the run is to be shown
	live    []*goroutine // in the order started
	current *goroutine
	started int
	exited  uint64 // the sum of the histories of goroutines that have ended
	steps   int
	serial  int // while above 0, every choice is the first
	failure error
	options []Option

	procs    int
	crowd    int // runnable goroutines that are not the test's
	now      time.Time
	timers   []*Timer // in the order due
	early    int      // timers fired while a goroutine could run
	clock    object
	contexts object
	watchers []*watcher
	channels map[any]*object
}

// active is the run in progress. Only one goroutine runs at a time, so nothing here needs a lock.
var active *run

type goroutine struct {
	id      int
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
	// history is a hash of all that the goroutine has seen, and so of its state.
	history uint64
	closure unsafe.Pointer // of GoAlike's function, until it begins

	ready    func() bool // nil unless it is at an operation that can block
	cases    []Case      // of the select that it waits in
	partner  int         // the case that another goroutine has completed for it, or -1
	ways     []way       // a buffer
	settling bool
	yields   int
	idle     bool // it spins, and nobody has written since it last looked
	lastRan  int
	done     bool
}

// Run calls body on a new goroutine and returns when all goroutines have ended,
// or with an error when they cannot or one has failed. The goroutines of a
// failed run are abandoned. It adds each step to trace, unless that is nil.
func Run(body func(), choose Chooser, trace *Trace) error {
	r := &run{choose: choose, trace: trace, procs: 2, now: epoch}
	active = r
	defer func() { active = nil }()
	r.current = r.start(body, 1)
	for r.current != nil && r.failure == nil {
		g := r.current
		if _, suspended := g.resume(); g.done {
			if suspended {
				// It has called runtime.Goexit, which iter.Pull passes on to whoever resumes it.
				go g.resume()
			}
			r.live = slices.DeleteFunc(r.live, func(other *goroutine) bool { return other == g })
			r.exited += mix(g.history, 1)
			r.current = r.next(nil)
		}
	}
	return r.failure
}

func (r *run) start(fn func(), history uint64) *goroutine {
	g := &goroutine{id: r.started, history: history}
	r.started++
	r.live = append(r.live, g)
	g.resume, _ = iter.Pull(func(suspend func(struct{}) bool) {
		g.suspend, g.closure = suspend, nil
		see(0)
		defer func() {
			if value := recover(); value != nil {
				r.failure = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			} else if !g.done {
				g.done = true
				suspend(struct{}{})
			}
		}()
		fn()
		g.done = true
	})
	return g
}

// step lets others run before the current goroutine does op, and returns once
// ready holds, if there is one.
func step(op string, ready func() bool) {
	r := active
	if r == nil { // a package is being initialised
		return
	}
	g := r.current
	g.ready = ready
	if r.trace != nil {
		r.trace.arrive(g.id, op)
	}
	if r.current = r.next(g); r.current != g {
		g.suspend(struct{}{})
	}
	if r.trace != nil {
		r.trace.proceed(g.id)
	}
	g.ready, g.lastRan, g.history = nil, r.steps, mix(g.history, 0)
}
