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
	// late it notices that its tasks have turned slow.
	longestStride = 128
	tinyStride    = 16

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

// cut ends the sample at now, and begins the next.
func (m *meter) cut(now time.Duration, f *Frame) sizing.Sample {
	sample := sizing.Sample{Start: m.since, End: now, Tasks: int(m.tasks + m.stride - m.left), Running: int(m.running)}
	if f.refusals.Load() > 0 {
		sample.Refusals = int(f.refusals.Swap(0))
	}
	fit := sampleTime * time.Duration(sample.Tasks) / max(now-m.since, 1)
	m.stride = int32(min(max(fit/2, 1), longestStride))
	m.left, m.tasks, m.since = m.stride, 0, now
	return sample
}

// flush returns what a worker that leaves has not reported.
func (m *meter) flush(f *Frame) (sizing.Sample, bool) {
	if m.tasks+m.stride == m.left {
		return sizing.Sample{}, false
	}
	return m.cut(notify.Now(), f), true
}

// Stride returns how many tasks w may run before it calls Ran.
func (w *Worker) Stride() int {
	if w.meter.stride == 0 { // a loop's caller, which had no worker when it began
		w.meter.begin(notify.Now(), 1)
	}
	return int(w.meter.left)
}

// Succeeded counts and meters one item.
func (w *Worker) Succeeded() {
	w.succeeded.Add(1)
	w.Ran(1)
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
		w.sample(m.cut(now, w.frame))
		return
	}
	if m.tasks < quickRun && m.tasks+m.stride >= quickRun {
		w.group.sched.quickAt.Store(int64(now))
	}
	m.tasks += m.stride
	m.stride = min(2*m.stride, longestStride)
	m.left = m.stride
}

// RanBadly meters one attempt that failed. It ends the sample, as errors often
// take another time than successes do.
func (w *Worker) RanBadly() {
	w.meter.left--
	sample := w.meter.cut(notify.Now(), w.frame)
	sample.Failed = 1
	w.sample(sample)
}

func (w *Worker) sample(sample sizing.Sample) {
	g, s := w.group, w.group.sched
	if g.opts.Fixed {
		return
	}
	s.Lock()
	defer s.Unlock()
	w.report(sample)
	w.meter.running = int32(min(g.active, g.limit.N()))
	if g.limit.Fixed() {
		return
	}
	if took := sample.End - sample.Start; sample.Tasks > 1 {
		s.noteSample(sample.End, took >= sampleTime && took < briefTask*time.Duration(sample.Tasks))
	}
	surplus := s.monitor.narrowed() && s.busy-s.retiring > s.floor()
	if surplus && !w.retiring && w.frame == &w.own && g.active-s.retiring > max(g.opts.MinWorkers, 1) {
		w.retiring = true
		s.retiring++
	}
}

func (w *Worker) report(sample sizing.Sample) {
	g := w.group
	if g.limit.Fixed() || g.halted || g.paused {
		return
	}
	others := int(g.searching.Load())
	sample.Peers, sample.Held = max(g.active-others, 1), others == 0 && g.holdsBack()
	if sample.Held || sample.Failed > 0 || g.limit.Learning() {
		if sample.Held && g.sched.monitor == nil {
			g.Refresh()
		}
		g.resized(g.limit.Tell(sample.End, func(s *sizing.Sizer) { s.Observe(sample) }))
	}
}
