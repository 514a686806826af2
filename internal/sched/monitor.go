package sched

import (
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

const (
	// The monitor's naps double for as long as nothing changes.
	shortNap, longNap = time.Millisecond, 8 * time.Millisecond

	// So do the pauses between its trials of one more worker.
	shortPause, longPause = 20 * time.Millisecond, time.Second

	// A worker has lately run tasks too short to have waited, if it was within this time.
	lately = 25 * time.Millisecond
)

// The monitor is a goroutine that watches for what no task can report, since
// none may ever finish. It runs in two cases only, neither of which a call
// whose tasks just wait gets into:
//
//   - The processors are saturated, and no spares are started. If the tasks then
//     begin to block, or it was other goroutines that made a spare late, the
//     monitor adds workers.
//   - A lowered limit holds work back. If its tasks hang, the sizer must hear.
//
// The scheduler's mutex guards its fields.
type monitor struct {
	s    *Scheduler
	poke notify.Signal
	held list.List[Group]

	full      bool // the processors are saturated
	computing bool // and by these workers, so those past the floor retire
	nap       time.Duration
	briefAt   time.Duration // when a worker last reported tasks too short to have waited
	brief     bool
	nextDoubt time.Duration
	doubted   bool // a spare is on its way to ask again

	// A trial adds workers, and watches whether the runnable goroutines grow with them.
	tried                  bool
	runnableThen, busyThen int
	nextTrial, pause       time.Duration
}

func (m *monitor) saturated() bool { return m != nil && m.full }

// narrowed reports whether the workers are known to compute.
func (m *monitor) narrowed() bool { return m != nil && m.computing }

func (s *Scheduler) startMonitor() *monitor {
	if s.monitor == nil {
		s.monitor = &monitor{s: s, poke: notify.NewSignal(), pause: shortPause}
		go s.monitor.run()
	}
	return s.monitor
}

// saturate stops spares until the next look.
func (m *monitor) saturate() {
	m.full, m.doubted, m.nap = true, false, shortNap
	m.poke.Send()
}

func (m *monitor) run() {
	s := m.s
	s.Lock()
	defer s.Unlock()
	for {
		nap := m.checkHeld()
		if m.full && s.find() == nil && s.busy <= s.floor() {
			m.full, m.computing = false, false
		}
		switch {
		case m.full:
			nap = min(nap, m.nap)
		case m.held.Len() == 0 && (!m.tried || s.runq.Len() == 0):
			s.monitor = nil
			return
		case m.tried:
			nap = min(nap, longNap) // it keeps the trial's figures for the next late spare
		}
		s.Unlock()
		poked := m.poke.Park(nil, nap)
		s.Lock()
		if !poked && m.full {
			m.nap = min(2*m.nap, longNap)
			m.look()
		}
	}
}

// look decides whether more workers would wait, or only compete for processors.
func (m *monitor) look() {
	s, now := m.s, notify.Now()
	s.setProcs()
	runnable := sizing.Runnable()
	added := s.busy - m.busyThen
	switch {
	case s.heldByCollector(now):
	case runnable < s.procs: // a processor is idle
		m.tried = false
		m.widen(1)
	case 2*runnable <= s.busy: // most workers are blocked
		m.widen(s.busy)
	case s.signs.overlap(now): // they wait, however briefly, and are enough to keep the processors busy
		m.computing = false
	case m.brief && now-m.briefAt < lately:
		m.computing = true
	case m.tried && added > 0 && 3*(runnable-m.runnableThen) <= added:
		// The workers that were added have blocked: the load is somebody else's.
		// One is within the noise, and earns only a second.
		m.widen(3*added - 2)
	case !m.tried || now >= m.nextTrial && (added <= 0 || s.busy <= s.floor() || runnable-m.runnableThen > 2*added+2):
		m.tried, m.runnableThen, m.busyThen = true, runnable, s.busy
		m.nextTrial, m.pause = now+m.pause, min(2*m.pause, longPause)
		m.widen(1)
	default:
		m.computing, m.runnableThen, m.busyThen = true, runnable, s.busy
	}
	s.wake(0)
}

// narrow has the workers past the floor retire.
func (m *monitor) narrow() {
	if !m.full {
		m.nap = shortNap
		m.poke.Send()
	}
	m.full, m.computing = true, true
}

// widen lets n more spares join, and the one after them ask the runtime again.
func (m *monitor) widen(n int) {
	m.full, m.computing = false, false
	m.s.width = max(m.s.busy+n, m.s.floor())
}

// checkHeld tells the sizers that their limits still hold work back, and returns how soon to do so again.
func (m *monitor) checkHeld() time.Duration {
	nap := notify.Forever
	for g := range m.held.All() {
		if g.limit.Lowered() && g.holdsBack() {
			nap = min(nap, g.noteDemand())
		} else {
			g.heldNode.Remove()
		}
		g.Staff()
	}
	return nap
}
