package sched

import (
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

const (
	// The collector is taken to hold up workers only this soon after quick tasks.
	collectorHold = 10 * time.Millisecond

	// Brief tasks that were seen to overlap are taken to wait for this long.
	overlapHold = 100 * time.Millisecond
)

// signs are what finished tasks show of whether they wait or compute. Spares
// alone are misled by two things: the collector, which parks tasks that compute,
// and waits so brief that the tasks are always runnable.
type signs struct {
	// Guarded by the scheduler's mutex.
	collector sizing.Collector
	askedAt   time.Duration // when a worker last asked the runtime about the processors
	overlapAt time.Duration // when more workers ran brief tasks at once than there are processors for, or 0
	brief     int           // samples since askedAt
	suspect   bool          // the workers then seemed to compete

	quickAt atomic.Int64 // when a worker last ran several tasks in a row without a wait, or 0
}

func (s *signs) overlap(now time.Duration) bool {
	return s.overlapAt > 0 && now-s.overlapAt < overlapHold
}

// heldByCollector reports whether it may be the garbage collector that has
// blocked the workers. If it surely is, the monitor narrows them.
func (s *Scheduler) heldByCollector(now time.Duration) bool {
	quickAt := time.Duration(s.signs.quickAt.Load())
	if quickAt <= 0 || now-quickAt > collectorHold {
		return false
	}
	storm, maybe := s.signs.collector.Look(now)
	if storm {
		s.signs.overlapAt = 0
		s.startMonitor().narrow()
	}
	return storm || maybe
}

// noteSlow follows a task that took long. If the tasks were brief before the
// workers were narrowed, they may be waits that a lone worker sleeps through.
// The monitor cannot see that, as their timers fire with its own, but a spare can.
func (s *Scheduler) noteSlow(now time.Duration) {
	if m := s.monitor; m.saturated() && m.brief && s.spares.Load() == 0 && now >= m.nextDoubt {
		m.full, m.brief, m.doubted, m.nextDoubt = false, false, true, now+lately
		s.wake(0)
	}
}

// notePrompt follows a spare that ran at once.
func (s *Scheduler) notePrompt(now time.Duration) {
	s.streak++
	if m := s.monitor; m != nil && m.doubted {
		s.signs.overlapAt = now
		m.doubted = false
		m.widen(4 * s.procs) // enough for an overlap to show
	}
}

// noteSample looks for workers past the floor that only compete. At the limit
// no spare is started, so none can be late and tell. A brief sample is of tasks
// that look too short to have waited.
func (s *Scheduler) noteSample(now time.Duration, brief bool) {
	if notify.Simulated(now) {
		return
	}
	if brief {
		s.signs.brief++
		if m := s.monitor; m != nil {
			m.brief, m.briefAt = true, now
		}
	}
	since := now - s.signs.askedAt
	if since <= shortNap {
		return
	}
	// A worker that computes ends a sample only while it has a processor.
	if time.Duration(s.signs.brief)*sampleTime > time.Duration(s.procs+s.procs/2+1)*since {
		s.signs.overlapAt = now
	}
	// The first count may have begun before the workers gathered, so it takes two.
	suspected := s.signs.suspect && since < lately
	s.signs.askedAt, s.signs.brief, s.signs.suspect = now, 0, false
	if s.monitor.narrowed() || s.busy <= s.floor() || s.heldByCollector(now) {
		return
	}
	s.signs.suspect = brief && !s.signs.overlap(now) && sizing.Runnable() >= s.busy
	if s.signs.suspect && suspected {
		s.startMonitor().narrow()
	}
}
