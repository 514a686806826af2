// Package notify has every way in which the library waits: spinning, yielding
// and parking. The comment on package sched says how they fit together.
package notify

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"
)

// Forever is a timeout that never passes.
const Forever time.Duration = math.MaxInt64

// Pad keeps fields that different goroutines write off each other's cache
// lines. Some processors have lines of 128 bytes, or fetch them in pairs.
type Pad [128]byte

// spins take about a microsecond. They are counted, as the clock stands still in synctest.
const spins = 3000

// Spin keeps the processor for a moment and touches no shared memory. It suits
// a goroutine that has collided with another, which is faster left alone.
func Spin() {
	for range spins {
	}
}

// Yield offers the processor to other goroutines.
func Yield() { runtime.Gosched() }

// Backoff follows the given failed try, from 0, at something that another
// goroutine is about to allow. It spins at first, and then yields, as that
// goroutine may be waiting for this processor.
func Backoff(try int) {
	if try < 2 {
		Spin()
	} else {
		Yield()
	}
}

// A Signal holds one wake-up, so that it can be sent before its goroutine parks.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks. On a nil Signal it does nothing.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Clear takes back a wake-up that nobody received.
func (s Signal) Clear() {
	select {
	case <-s:
	default:
	}
}

// Park waits for the signal, and reports false if done or the timeout came
// first. Either channel may be nil.
func (s Signal) Park(done <-chan struct{}, timeout time.Duration) bool {
	if done == nil && timeout == Forever {
		<-s // far cheaper than a select
		return true
	}
	var late <-chan time.Time
	if timeout != Forever {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		late = timer.C
	}
	select {
	case <-s:
		return true
	case <-done:
	case <-late:
	}
	return false
}

// ParkOn waits for the signal, and reports false if either channel was closed first.
func (s Signal) ParkOn(done, other <-chan struct{}) bool {
	select {
	case <-s:
		return true
	case <-done:
	case <-other:
	}
	return false
}

// A Parker is where one goroutine waits for a condition that others make true
// without a lock. Unpark costs one read while it is not waiting.
type Parker struct {
	parked atomic.Bool
	signal Signal
}

// Init must come before any other use.
func (p *Parker) Init() { p.signal = NewSignal() }

// Signal returns what wakes the goroutine, for those that wake it unconditionally.
func (p *Parker) Signal() Signal { return p.signal }

// Parked reports whether the goroutine is waiting, or about to.
func (p *Parker) Parked() bool { return p.parked.Load() }

// Unpark must follow every change that can make the condition true.
func (p *Parker) Unpark() {
	if p.parked.Load() && p.parked.Swap(false) {
		p.signal.Send()
	}
}

// ParkUntil returns true once holds does, and false if done is closed first.
func (p *Parker) ParkUntil(done <-chan struct{}, holds func() bool) bool {
	defer p.parked.Store(false)
	for {
		p.parked.Store(true) // first, so that a change which holds misses will unpark
		if holds() {
			return true
		}
		if !p.signal.Park(done, Forever) {
			return false
		}
	}
}

var epoch = time.Now()

// Now reads the monotonic clock alone, at half the cost of time.Now. It goes
// back when a value outlives one synctest bubble and is used in the next.
func Now() time.Duration { return time.Since(epoch) }

// Simulated reports whether now is a reading of synctest's clock, which starts
// in the past. What the processors do then says nothing about tasks.
func Simulated(now time.Duration) bool { return now < 0 }
