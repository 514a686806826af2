package sched

import (
	"cmp"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

const (
	// A sample lasts this long at least, which bounds how often a worker takes the mutex.
	sampleTime = 500 * time.Microsecond

	// A worker reads the clock once in a stride of tasks. The longest bounds how
	// late it notices that its tasks have turned slow. Only for tasks of a few
	// nanoseconds is it longer still, as the clock would show in their cost.
	longestStride, tiniestStride = 128, 1024
	tinyStride                   = 16

	// Tasks of 50 µs must never be taken for quick ones.
	quickTask = 40 * time.Microsecond
)

// A meter turns one worker's tasks into samples for the sizer, without timing each.
type meter struct {
	since        time.Duration
	running      int32 // at that time
	epoch, holds uint32
	learning     bool
	left, stride int32 // tasks until the next look at the clock, and since the last; 0 until it begins
	tasks        int32 // in the sample before that
	quick        bool
	first        bool // the worker has just joined
}

func (m *meter) tiny() bool { return m.stride >= tinyStride }

// done counts the tasks of the sample.
func (m *meter) done() int32 { return m.tasks + m.stride - m.left }

func (w *Worker) beginMeter(now time.Duration, stride int32) {
	g := w.group
	running := int64(g.limit.N()) - max(g.room.Load(), 0)
	w.meter = meter{
		since: now, running: int32(min(running, 1<<30)), epoch: g.limit.Epoch(), holds: g.holds.Load(), learning: g.limit.Learning(),
		left: stride, stride: stride,
	}
}

// restartMeter ends the sample at now, and begins the next.
func (w *Worker) restartMeter(now time.Duration) {
	took, done := max(now-w.meter.since, 1), time.Duration(w.meter.done())
	fit, quick := sampleTime*done/took, w.meter.quick
	w.beginMeter(now, int32(max(min(fit/2, longestStride), min(fit/64, tiniestStride), 1)))
	w.meter.quick = quick
}

// RestartMeter keeps a wait for leave to start out of the next sample.
func (w *Worker) RestartMeter() {
	if !w.group.opts.Fixed {
		w.beginMeter(notify.Now(), 1)
	}
}

// Quick reports whether w's latest tasks were so short that their order cannot matter.
func (w *Worker) Quick() bool { return w.meter.quick }

// Stride returns how many tasks w may run before it calls Ran.
func (w *Worker) Stride() int { return int(w.meter.left) }

// Succeeded counts and meters one item.
func (w *Worker) Succeeded() {
	w.succeeded.Add(1)
	if w.meter.left--; w.meter.left <= 0 {
		w.look()
	}
}

// Ran meters n attempts that succeeded.
func (w *Worker) Ran(n int) {
	if w.meter.left -= int32(n); w.meter.left <= 0 {
		w.look()
	}
}

func (w *Worker) look() {
	m := &w.meter
	if m.first && w.unwanted() { // most workers of a short call end here
		m.first, m.tasks, m.left = false, m.stride, m.stride
		return
	}
	now := notify.Now()
	m.first = false
	m.quick = cmp.Or(now-m.since, sizing.LongestTick) < quickTask*time.Duration(m.done())
	if now-m.since >= sampleTime || w.frame.refusals.Load() > 0 {
		w.sample(now, false)
		return
	}
	m.tasks += m.stride
	m.stride = max(min(2*m.stride, longestStride), m.stride)
	m.left = m.stride
}

// RanBadly meters one attempt that failed. It ends the sample, as errors often
// take another time than successes do.
func (w *Worker) RanBadly() {
	w.meter.left--
	w.sample(notify.Now(), true)
}

// unwanted reports whether nothing waits for a worker, and so a sample would decide nothing.
func (w *Worker) unwanted() bool {
	g := w.group
	return !g.lead.listed.Load() && !g.limit.Learning() && g.room.Load() > 0 && w.frame.refusals.Load() == 0
}

// sample ends the sample, whose last task may have failed.
func (w *Worker) sample(now time.Duration, failed bool) {
	g, s := w.group, w.group.sched
	if g.opts.Fixed || !failed && w.unwanted() {
		if w.frame.refusals.Load() > 0 {
			w.frame.refusals.Store(0)
		}
		w.restartMeter(now)
		return
	}
	s.Lock()
	defer s.Unlock()
	w.report(now, failed)
	took := (now - w.meter.since) / time.Duration(max(w.meter.done(), 1))
	if w.restartMeter(now); g.limit.Fixed() {
		return
	}
	due := s.gate.Finished(now, took, s.busy)
	if m := s.monitor; m != nil && m.lookAt != notify.Forever && sizing.Overdue(now-m.lookAt) {
		m.read(now, now-m.lookAt, sizing.Task) // behind a crowd the monitor could wait for a second
	} else if due && g.lead.listed.Load() {
		s.askForLook(now)
	}
	surplus := s.gate.Narrow() && s.busy-int(s.retiring) > s.gate.Width()
	if surplus && !w.retiring && !w.caller && g.active-int(s.retiring) > max(g.opts.MinWorkers, 1) {
		w.retiring = true
		s.retiring++
	}
}

// report passes the sample on, if it can matter to the sizer.
func (w *Worker) report(now time.Duration, failed bool) {
	g, m := w.group, &w.meter
	held, running, refusals := g.searching.Load() == 0 && g.holdsBack(), int(m.running), 0
	// Where a producer takes little ahead, tasks that end together find the queue empty, and
	// their successors start one by one. What counts is that the limit was reached meanwhile.
	if g.drains && !g.closing.Load() && (m.holds != g.holds.Load() || running >= g.limit.N()) {
		if held = true; m.learning {
			running = g.limit.N()
		}
	}
	if w.frame.refusals.Load() > 0 {
		refusals = int(w.frame.refusals.Swap(0))
	}
	if g.limit.Fixed() || !g.Open() || g.cancelled || !held && !failed && !g.limit.Learning() {
		return
	}
	if held && g.sched.monitor == nil {
		g.Refresh()
	}
	g.resized(g.limit.Observe(&sizing.Sample{
		Start: m.since, End: now, Epoch: m.epoch, Tasks: int(m.done()), Failed: failed, Refusals: refusals,
		Running: running, Peers: max(g.active-int(g.searching.Load()), 1), Held: held,
	}))
}
