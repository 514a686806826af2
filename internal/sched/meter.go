package sched

import (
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

	// So many tasks within a sample's time are quick ones.
	quickRun = 3

	// No task that waits is done within briefTask on saturated processors.
	briefTask = 200 * time.Microsecond
)

// A meter turns one worker's tasks into samples for the sizer, without timing each.
type meter struct {
	since        time.Duration
	running      int32 // at that time
	left, stride int32 // tasks until the next look at the clock, and since the last; 0 until it begins
	tasks        int32 // in the sample before that
}

func (m *meter) begin(now time.Duration, running int) {
	*m = meter{left: 1, stride: 1, since: now, running: int32(running)}
}

func (m *meter) tiny() bool { return m.stride >= tinyStride }

// done counts the tasks of the sample.
func (m *meter) done() int32 { return m.tasks + m.stride - m.left }

// restart ends the sample at now, and begins the next.
func (m *meter) restart(now time.Duration, running int) {
	fit := sampleTime * time.Duration(m.done()) / max(now-m.since, 1)
	stride := int32(max(min(fit/2, longestStride), min(fit/64, tiniestStride), 1))
	*m = meter{left: stride, stride: stride, since: now, running: int32(running)}
}

// Stride returns how many tasks w may run before it calls Ran.
func (w *Worker) Stride() int {
	if w.meter.stride == 0 { // a loop's caller, which had no worker when it began
		w.meter.begin(notify.Now(), 1)
	}
	return int(w.meter.left)
}

// RestartMeter keeps a wait for leave to start out of the next sample.
func (w *Worker) RestartMeter() {
	if !w.group.opts.Fixed {
		w.meter.begin(notify.Now(), w.group.limit.N()-int(w.group.room.Load()))
	}
}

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
	m, now := &w.meter, notify.Now()
	if now-m.since >= sampleTime || w.frame.refusals.Load() > 0 {
		w.sample(now, false)
		return
	}
	if m.tasks < quickRun && m.tasks+m.stride >= quickRun {
		w.group.sched.signs.quickAt.Store(int64(now))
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

// sample ends the sample, whose last task may have failed.
func (w *Worker) sample(now time.Duration, failed bool) {
	g, s, m := w.group, w.group.sched, &w.meter
	if g.opts.Fixed {
		w.frame.refusals.Store(0)
		m.restart(now, 0)
		return
	}
	s.Lock()
	defer s.Unlock()
	w.report(now, failed)
	took, tasks := now-m.since, m.done()
	m.restart(now, min(g.active, g.limit.N()))
	if g.limit.Fixed() {
		return
	}
	brief := took < briefTask*time.Duration(tasks)
	if tasks > 1 {
		s.noteSample(now, brief && took >= sampleTime)
	}
	if !brief {
		s.noteSlow(now)
	}
	surplus := s.monitor.narrowed() && s.busy-s.retiring > s.floor() && !s.signs.overlap(now)
	if surplus && !w.retiring && w.frame == &w.own && g.active-s.retiring > max(g.opts.MinWorkers, 1) {
		w.retiring = true
		s.retiring++
	}
}

// report passes the sample on, if it can matter to the sizer. In a short call none does.
func (w *Worker) report(now time.Duration, failed bool) {
	g := w.group
	held := g.searching.Load() == 0 && g.holdsBack()
	if !g.limit.Fixed() && !g.halted && !g.cancelled && !g.paused && (held || failed || g.limit.Learning() || g.crowded()) {
		w.tellSizer(now, failed, held)
	} else if w.frame.refusals.Load() > 0 {
		w.frame.refusals.Store(0)
	}
}

func (w *Worker) tellSizer(now time.Duration, failed, held bool) {
	g, m := w.group, &w.meter
	sample := sizing.Sample{
		Start: m.since, End: now, Tasks: int(m.done()), Refusals: int(w.frame.refusals.Swap(0)),
		Running: int(m.running), Peers: max(g.active-int(g.searching.Load()), 1), Held: held,
	}
	if failed {
		sample.Failed = 1
	}
	if held && g.sched.monitor == nil {
		g.Refresh()
	}
	g.resized(g.limit.Observe(sample, held || g.crowded()))
}
