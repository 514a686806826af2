package sizing

import (
	"testing"
	"time"
)

const mib = 1 << 20

// A machine is a Process of two processors, with the workers of one gate and an endless backlog.
// It has no goroutines, so a story is the same in every run.
type machine struct {
	gate Gate
	now  time.Duration
	busy int
	peak int

	computing  float64 // the share of the workers that want a processor
	waitsFirst bool    // a new worker blocks for a moment, whatever it does then
	spawns     bool    // a task starts a goroutine, which takes the processor from the next worker
	allocating bool    // they are parked by the collector whenever anybody looks
	outside    bool    // they do all that in subprocesses
	blind      bool    // the system does not show those
	took       time.Duration

	others, othersOutside       int // goroutines that compute, and that sit in system calls
	limit, each, garbage, other uint64
}

func newMachine(m *machine) *machine {
	m.now = time.Hour
	m.gate.Init(m, false)
	return m
}

func (m *machine) wanting() int { return int(m.computing * float64(m.busy)) }

func (m *machine) Procs() int { return 2 }

func (m *machine) Goroutines() (runnable, notInGo int) {
	switch {
	case m.outside:
		return m.others, m.othersOutside + m.busy
	case m.allocating:
		return 1, m.othersOutside
	}
	return m.others + m.wanting(), m.othersOutside
}

func (m *machine) Threads(int) (int, bool) { return m.wanting(), !m.blind }

func (m *machine) Collections() uint64 {
	if m.allocating {
		return uint64(m.now / ms)
	}
	return 1
}

func (m *machine) MemoryLimit() uint64 { return m.limit }

func (m *machine) Heap() (objects, live uint64) {
	live = m.other + m.each*uint64(m.busy)
	return live + m.garbage, live
}

// lag is how long a goroutine waits that is not next in line.
func (m *machine) lag() time.Duration {
	if runnable, _ := m.Goroutines(); runnable >= m.Procs() {
		return 5 * ms
	}
	return time.Microsecond
}

// run does for that long what a scheduler does, and returns the mean number of workers.
func (m *machine) run(lasting time.Duration) float64 {
	var sum float64
	start := m.now
	for m.now < start+lasting {
		before := m.now
		for m.busy < tuning.ceiling {
			lag := time.Microsecond
			if m.spawns || m.computing == 1 && !m.waitsFirst {
				lag = m.lag()
			}
			if m.now += lag; !m.gate.Admit(m.now, lag, m.busy) {
				break
			}
			if m.busy++; m.outside {
				m.now += ms // to start the process
			}
		}
		m.peak = max(m.peak, m.busy)
		nap := m.gate.Look(m.now, m.lag(), m.busy, Yielded)
		m.now += nap
		sum += float64(m.busy) * float64(m.now-before)
		if m.took > 0 {
			if m.gate.Finished(m.now, m.took, m.busy); m.gate.Narrow() {
				m.busy = min(m.busy, m.gate.Width())
			}
		}
	}
	return sum / float64(m.now-start)
}

func TestGate(t *testing.T) {
	const wide = 64
	for name, c := range map[string]struct {
		*machine
		least, most float64 // workers on average, after the first 200 ms
		peak        int
	}{
		"waits":                         {&machine{took: ms}, wide, wide + 1, wide},
		"waits beside load":             {&machine{took: ms, others: 6}, wide, wide + 1, wide},
		"waits that spawn, beside load": {&machine{spawns: true, others: 6}, 0.98 * wide, wide + 1, wide},
		"as many others as workers":     {&machine{took: ms, others: wide}, 0.95 * wide, wide + 1, wide},
		"waits beside system calls":     {&machine{took: ms, othersOutside: 40, blind: true}, wide, wide + 1, wide},

		"computes":             {&machine{took: ms, computing: 1}, 2, 2.5, 3},
		"computes beside load": {&machine{took: ms, computing: 1, others: 20}, 2, 4, 5},
		"waits, then computes": {&machine{took: ms, computing: 1, waitsFirst: true}, 2, 2.5, wide},
		"allocates":            {&machine{took: ms / 10, allocating: true}, 2, 4, wide},

		"subprocesses that compute": {&machine{took: ms, outside: true, computing: 1}, 2, 3, 8},
		"subprocesses that sleep":   {&machine{outside: true, others: 6}, wide, wide + 1, wide},

		"fills the heap":      {&machine{took: ms, limit: 128 * mib, each: 8 * mib}, 10, 13, 13},
		"heap is full":        {&machine{took: ms, limit: 128 * mib, other: 120 * mib}, 2, 2.1, 2},
		"garbage is no limit": {&machine{took: ms, limit: 128 * mib, garbage: 120 * mib}, wide, wide + 1, wide},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(c.machine)
			m.run(200 * ms)
			if mean := m.run(3 * time.Second); mean < c.least || mean > c.most || m.peak > c.peak || m.gate.Blind() {
				t.Errorf("%.1f workers and %d at most, want %v to %v and %d at most", mean, m.peak, c.least, c.most, c.peak)
			}
		})
	}
}

func TestGateFollowsAChange(t *testing.T) {
	for name, c := range map[string]struct {
		*machine
		change func(*machine)
		want   int
	}{
		"computing turns to waiting": {&machine{took: ms, computing: 1}, func(m *machine) { m.computing = 0 }, 64},
		"the same beside load":       {&machine{took: ms, computing: 1, others: 4}, func(m *machine) { m.computing = 0 }, 64},
		"the heap empties":           {&machine{took: ms, limit: 128 * mib, other: 120 * mib}, func(m *machine) { m.other = 0 }, 64},
		"the heap fills":             {&machine{took: ms, limit: 128 * mib}, func(m *machine) { m.other = 120 * mib }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(c.machine)
			m.run(time.Second)
			c.change(m)
			if m.run(1200 * ms); m.busy != c.want {
				t.Errorf("%d workers, want %d", m.busy, c.want)
			}
		})
	}
}

// Among a thousand other requests each new goroutine waits its turn, and a trial would take many turns.
func TestGateOpensForWorkersThatAreLostInACrowd(t *testing.T) {
	m := newMachine(&machine{spawns: true, others: 1000})
	m.busy = 2
	if !m.gate.Admit(m.now, m.lag(), m.busy) || m.gate.Width() < tuning.ceiling || !m.gate.Swamped() {
		t.Errorf("the width is %d, want the ceiling at once", m.gate.Width())
	}
}

func TestLimitRisesByThroughputWhereTheSystemDoesNotShowSubprocesses(t *testing.T) {
	m := newMachine(&machine{outside: true, computing: 1, blind: true})
	var l Limit
	l.Init(new(Options), m.Procs())
	for ; m.busy < l.N() && m.gate.Admit(m.now, 0, m.busy); m.busy++ {
		if m.now += ms; m.gate.Blind() {
			l.Blind(m.now, m.busy+1)
		}
	}
	if m.busy > tuning.narrowStart {
		t.Errorf("%d subprocesses started before any had ended", m.busy)
	}
}

func TestClosedGateOpensWhenNobodyHasNeededIt(t *testing.T) {
	m := newMachine(&machine{took: ms, computing: 1})
	if m.run(time.Second); m.gate.Open() {
		t.Fatal("tasks compute, and the gate is open")
	}
	if m.gate.Expire(m.now + time.Second); !m.gate.Open() {
		t.Error("it is still closed after an idle second")
	}
}

// A limiter's tasks that were preempted then queue for its mutex, and few of them are runnable.
func TestTasksThatOvertakeALookComputeHoweverFewAreRunnable(t *testing.T) {
	for by, narrow := range map[Looker]bool{Overtaking: true, Task: false} {
		m := newMachine(&machine{busy: 30, computing: 0.1})
		for range 2 {
			m.now += 10 * ms
			m.gate.Look(m.now, 100*ms, m.busy, by)
		}
		if m.gate.Narrow() != narrow {
			t.Errorf("looker %d: narrow is %t", by, !narrow)
		}
	}
}

// The runnable goroutines can follow a limiter's tasks by chance, or because each brings others with it.
func TestALimiterKeepsTheTasksThatItsThroughputTakes(t *testing.T) {
	const callers = 16
	for name, c := range map[string]struct {
		took        func(running int) time.Duration
		least, most int
	}{
		"wait":    {func(int) time.Duration { return 10 * ms }, callers - 2, callers},
		"compute": {func(running int) time.Duration { return 5 * ms * time.Duration(max(running, 2)) }, 2, 4},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(&machine{})
			var limit Limit
			limit.Init(&Options{}, m.Procs())
			for round := range 60 {
				m.busy = min(limit.N(), callers)
				if round > 40 && (m.busy < c.least || m.busy > c.most) {
					t.Fatalf("%d tasks run in round %d, want %d to %d", m.busy, round, c.least, c.most)
				}
				start, epoch := m.now, limit.Epoch()
				m.now += c.took(m.busy)
				for range m.busy {
					limit.Observe(&Sample{Start: start, End: m.now, Epoch: epoch, Tasks: 1, Running: m.busy, Peers: m.busy})
				}
				if round >= 20 {
					m.computing = 1
					m.gate.Look(m.now, m.lag(), m.busy, Yielded)
					limit.Follow(&m.gate)
				}
			}
		})
	}
}

func TestOneHiccupIsNoEvidenceThatTasksCompute(t *testing.T) {
	m := newMachine(&machine{took: 10 * ms})
	m.run(time.Second)
	m.computing = 1
	for end := m.now + 5*ms; m.now < end; {
		m.now += m.gate.Look(m.now, m.lag(), m.busy, Yielded)
	}
	if m.gate.Narrow() {
		t.Error("the gate is narrow")
	}
}

// The collector's goroutines come and go, and among a few workers they are many.
func TestOneHighReadingDoesNotAcquitWorkersThatCompute(t *testing.T) {
	m := newMachine(&machine{computing: 1})
	for _, reading := range []struct{ busy, others int }{{8, 0}, {8, 0}, {5, 3}, {2, 0}} {
		m.busy, m.others = reading.busy, reading.others
		m.now += m.gate.Look(m.now, m.lag(), m.busy, Yielded)
	}
	if !m.gate.Narrow() {
		t.Error("the gate is not narrow")
	}
}

func TestSleepersThatWakeTogetherDoNotKeepTheGateNarrow(t *testing.T) {
	m := newMachine(&machine{busy: 500})
	m.gate.close(computing, m.busy)
	for look := 0; look < 8 && !m.gate.Open(); look++ {
		m.busy, m.others = m.gate.Width(), look%2*80
		m.now += m.gate.Look(m.now, 30*time.Microsecond, m.busy, Yielded)
	}
	if !m.gate.Open() {
		t.Errorf("the gate holds %d workers", m.gate.Width())
	}
}
