package sched

import (
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

// The monitor is a goroutine that tells the controller what no task can, since
// none may ever finish. It runs while the gate or a lowered limit holds work
// back, and for a moment when the gate asks for a reading. A call whose tasks
// wait, and end in one round, has none.
//
// The scheduler's mutex guards its fields.
type monitor struct {
	s      *Scheduler
	poke   notify.Signal
	held   list.List[Group]
	lookAt time.Duration // when the gate is to be read, or Forever
	starve sizing.Starvation
}

func (s *Scheduler) startMonitor() *monitor {
	if s.monitor == nil {
		s.monitor = &monitor{s: s, poke: notify.NewSignal(), lookAt: notify.Forever}
		go s.monitor.run()
	}
	return s.monitor
}

// askForLook has the gate read at once, unless a reading is on its way.
func (s *Scheduler) askForLook(now time.Duration) {
	if m := s.startMonitor(); m.lookAt == notify.Forever {
		m.lookAt = now
		m.poke.Send()
	}
}

func (m *monitor) run() {
	s := m.s
	s.Lock()
	defer s.Unlock()
	for {
		now := notify.Now()
		if m.lookAt <= now {
			now = m.look(now)
		}
		if s.busy <= s.gate.Floor() && s.find() == nil {
			m.lookAt = notify.Forever
		}
		nap := min(m.checkHeld(), m.checkStarved(now))
		if m.lookAt != notify.Forever {
			nap = min(nap, m.lookAt-now)
		} else if m.held.Len() == 0 {
			s.monitor = nil
			return
		}
		s.Unlock()
		m.poke.Park(nil, nap)
		s.Lock()
	}
}

func (m *monitor) look(before time.Duration) (now time.Duration) {
	s := m.s
	s.Unlock()
	notify.Yield()
	now = notify.Now()
	s.Lock()
	lag := now - before
	now = notify.Now()
	m.read(now, lag, sizing.Yielded)
	return now
}

func (m *monitor) read(now, lag time.Duration, by sizing.Looker) {
	s := m.s
	if m.lookAt = now + s.gate.Look(now, lag, s.busy, by); s.gate.Open() {
		m.lookAt = notify.Forever
	}
	s.restaff()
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

// An Impatient source is one whose items may wait for each other, and so must not wait long to start.
type Impatient interface {
	// Started returns how many have. It needs no lock.
	Started() uint64
}

func (m *monitor) checkStarved(now time.Duration) time.Duration {
	s, g := m.s, m.s.root
	if g == nil || g.limit.Fixed() {
		return notify.Forever
	}
	source, ok := g.source.(Impatient)
	if !ok {
		return notify.Forever
	}
	waiting := max(min(g.source.Backlog(), g.limit.Ceiling()-g.active), 0)
	if g.opts.Gated() && g.searching.Load() > 0 {
		waiting = 0 // not for a worker
	}
	overdue, nap := m.starve.Check(now, source.Started(), waiting, &s.gate, &g.limit)
	if overdue > 0 {
		g.overdue = overdue
		g.resized(g.limit.Starved(now, g.active+overdue))
		g.Staff()
		for range overdue - int(s.spares.Load()) { // together, as each may wait long for a processor
			s.launch()
		}
	}
	return nap
}
