package sim

import (
	"slices"
	"time"
)

// Time passes when no goroutine can run. It may also jump to the next timer at
// any step, as it does for a goroutine that is stalled, this many times a run.
const maxEarlyTimers = 2

// Now stands in for time.Now.
func Now() time.Time {
	if active == nil {
		return epoch
	}
	see(uint64(active.now.UnixNano()))
	return active.now
}

var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Since stands in for time.Since.
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until stands in for time.Until.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

// Sleep stands in for time.Sleep.
func Sleep(d time.Duration) { From(After(d)).Receive() }

// Stall moves the clock on, with no turn for any other goroutine.
func Stall(d time.Duration) {
	active.now = active.now.Add(d)
	active.clock.write()
}

// After stands in for time.After.
func After(d time.Duration) <-chan time.Time { return NewTimer(d).C }

// Timer stands in for time.Timer.
type Timer struct {
	C chan time.Time
	object
	fn     func() // in place of C
	due    time.Time
	period time.Duration // of a ticker
}

// NewTimer stands in for time.NewTimer.
func NewTimer(d time.Duration) *Timer {
	t := &Timer{C: make(chan time.Time, 1)}
	t.Reset(d)
	return t
}

// AfterFunc stands in for time.AfterFunc.
func AfterFunc(d time.Duration, fn func()) *Timer {
	t := &Timer{fn: fn}
	t.Reset(d)
	return t
}

// Ticker stands in for time.Ticker.
type Ticker struct{ Timer }

// NewTicker stands in for time.NewTicker.
func NewTicker(d time.Duration) *Ticker {
	t := &Ticker{Timer{C: make(chan time.Time, 1), period: d}}
	t.Reset(d)
	return t
}

// Stop reports whether it has kept the timer from firing.
func (t *Timer) Stop() bool {
	step("Timer.Stop", nil)
	t.write()
	if len(t.C) > 0 {
		<-t.C
		t.unschedule()
		return true
	}
	return t.unschedule()
}

// Reset is Stop, and then sets the timer again.
func (t *Timer) Reset(d time.Duration) bool {
	stopped := t.Stop()
	t.schedule(Now().Add(max(d, 0)))
	return stopped
}

func (t *Timer) schedule(due time.Time) {
	r := active
	t.due = due
	i := slices.IndexFunc(r.timers, func(other *Timer) bool { return other.due.After(due) })
	if i < 0 {
		i = len(r.timers)
	}
	r.timers = slices.Insert(r.timers, i, t)
}

func (t *Timer) unschedule() bool {
	r := active
	i := slices.Index(r.timers, t)
	if i >= 0 {
		r.timers = slices.Delete(r.timers, i, i+1)
	}
	return i >= 0
}

func (r *run) fireTimer() {
	t := r.timers[0]
	t.unschedule()
	if t.due.After(r.now) {
		r.now = t.due
	}
	t.version = mix(t.version, uint64(len(t.C)))
	r.clock.version = mix(r.clock.version, t.version)
	if r.trace != nil {
		r.trace.Steps = append(r.trace.Steps, "a timer fires at "+r.now.Sub(epoch).String())
	}
	if t.fn != nil {
		r.start(t.fn, t.version)
	} else if len(t.C) == 0 {
		t.C <- r.now
	}
	if t.period > 0 {
		t.schedule(r.now.Add(t.period))
	}
}
