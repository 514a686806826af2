package sizing

import (
	"math"
	"sync/atomic"
	"time"
)

type gateState uint8

// The package's comment says what these mean.
const (
	open gateState = iota
	crowded
	suspect
	computing
	full
)

// A Gate serves the workers of one scheduler, or the tasks of one limiter. In its
// methods, busy is how many of those there are.
type Gate struct {
	process    Process
	procs      atomic.Int32
	width      int32
	lookedBusy int32
	state      gateState
	nested     bool
	limited    int8 // whether there is a GOMEMLIMIT: 0 until it has asked
	ended      bool
	endedAt    time.Duration // the latest task
	lookedAt   time.Duration // when it was first asked, or last read the goroutines
	askedAt    time.Duration // for GOMEMLIMIT
	more       *gated        // nil until it has read anything, which in a short call is never
}

type gated struct {
	heap    heapGauge
	outside outsideGauge
	cycles  uint64 // of the collector, at the last look
	brief   bool   // a task has been since

	// A trial moves the number of workers, and watches whether the runnable goroutines follow.
	trying             bool
	busyThen, runnable int
	base, step         int // the workers before the trials that are going on, and how many the last one added
	nextTrial, pause   time.Duration
	clearedTill        time.Duration // the workers were found not to be the load
	fullAt             time.Duration // when the heap last was, or workers were added after that
	nap, round         time.Duration
}

// Init must come before any other use. A nested gate is inside another one's task, which has the processors already.
func (g *Gate) Init(process Process, nested bool) {
	g.process, g.nested = process, nested
	g.Refresh()
}

// Refresh follows GOMAXPROCS.
func (g *Gate) Refresh() {
	if procs := int32(g.process.Procs()); procs != g.procs.Load() {
		g.procs.Store(procs)
		g.width = int32(g.Floor())
	}
}

// Procs is GOMAXPROCS, as last read. It needs no lock.
func (g *Gate) Procs() int { return int(g.procs.Load()) }

// Floor is how many workers need no evidence that tasks wait.
func (g *Gate) Floor() int {
	if g.nested {
		return 1
	}
	return g.Procs()
}

// Width is how many workers may run without asking Admit.
func (g *Gate) Width() int { return int(g.width) }

// Open reports whether Admit may allow more. Otherwise only Look does.
func (g *Gate) Open() bool { return g.state == open }

// Narrow reports whether workers past Width are to retire.
func (g *Gate) Narrow() bool { return g.state == computing || g.state == full }

// Full reports whether it is memory that holds workers back.
func (g *Gate) Full() bool { return g.state == full }

// Outside reports whether the workers are in cgo or wait for subprocesses.
func (g *Gate) Outside() bool { return g.more != nil && g.more.outside.are }

// Blind reports, once, that they are, and that the system does not say whether they compute.
func (g *Gate) Blind() bool {
	if g.more == nil || !g.more.outside.blind || g.more.outside.told {
		return false
	}
	g.more.outside.told = true
	return true
}

// Left follows a worker that has found nothing to do.
func (g *Gate) Left(busy int) {
	if g.state == open {
		g.width = int32(max(min(int(g.width), busy), g.Floor()))
	}
}

func (g *Gate) gauges() *gated {
	if g.more == nil {
		g.more = &gated{pause: tuning.shortPause}
	}
	return g.more
}

func (g *Gate) close(state gateState, width int) {
	if state != g.state {
		m := g.gauges()
		if m.nap = tuning.shortNap; state == suspect { // one hiccup must not be both readings
			m.nap = min(max(m.round, tuning.shortNap), 2*tuning.longNap)
		}
	}
	g.state, g.width = state, int32(max(width, g.Floor()))
}

// Admit reports whether one more worker may start. Its goroutine waited lag for a processor.
func (g *Gate) Admit(now, lag time.Duration, busy int) bool {
	if busy < int(g.width) || g.state != open {
		return busy < int(g.width)
	}
	switch {
	case !g.HasMemory(now, busy):
	case lag > tuning.prompt:
		if runnable := g.runnable(now, busy); !g.swamped(now, lag, busy, runnable) {
			g.close(crowded, busy)
		}
	case g.Outside() || (now-g.lookedAt).Abs() > tuning.prompt || busy >= int(g.lookedBusy)+2*tuning.narrowStart:
		// Starting a process or entering C lets the next goroutine run at once.
		if runnable := g.runnable(now, busy); g.Outside() && runnable >= g.Procs() {
			g.close(crowded, busy)
		} else if g.Outside() {
			g.width = int32(busy + busy/2) // as that reading is slow
		}
	}
	return g.state == open
}

// swamped opens the gate if the workers are lost among other goroutines, and have
// finished nothing while one waited for a processor. No trial could then show that they compute.
func (g *Gate) swamped(now, lag time.Duration, busy, runnable int) bool {
	width := min(runnable/tuning.swamp, math.MaxInt32)
	if width <= busy || g.ended && now-g.endedAt <= lag {
		return false
	}
	g.close(open, width)
	return true
}

// Swamped reports whether a new goroutine is likely to wait behind many others.
func (g *Gate) Swamped() bool {
	return g.state == open && int(g.width) > 2*tuning.narrowStart+g.Procs()
}

// HasMemory reports whether there is any for one more task, and otherwise closes the gate.
func (g *Gate) HasMemory(now time.Duration, busy int) bool {
	if busy < g.Floor() || g.state == full {
		return true
	}
	if g.limited == 0 || (now-g.askedAt).Abs() > tuning.calm {
		g.readMemoryLimit()
		if g.askedAt = now; g.lookedAt == 0 {
			g.lookedAt = now
		}
	}
	if g.limited < 0 || !g.more.heap.due(busy) || !g.heapIsFull(now, busy) {
		return true
	}
	g.lookedAt = now
	return false
}

// Crowd reports whether so many tasks are more than a service that is not overloaded has in flight.
func (g *Gate) Crowd(busy int) bool { return busy > tuning.crowd*g.Procs() }

// Overdue reports whether a look has waited so long for a processor that a task had better take it.
func Overdue(lag time.Duration) bool { return lag > tuning.longNap }

// Overtaken reports whether tasks that take that long have run by the dozen during such a wait.
func Overtaken(lag, took time.Duration) bool {
	return lag > max(tuning.longNap, 4*tuning.stallRounds*took)
}

func (g *Gate) readMemoryLimit() {
	g.limited = -1
	if limit := g.process.MemoryLimit(); limit > 0 {
		g.limited, g.gauges().heap.limit = 1, limit
	}
}

// heapIsFull closes the gate if so.
func (g *Gate) heapIsFull(now time.Duration, busy int) bool {
	used, live := g.more.heap.read(g.process, busy, g.state == full)
	if used < tuning.nearLimit {
		return false
	}
	g.close(full, int(float64(busy)*tuning.nearLimit/max(live, tuning.nearLimit)))
	g.more.trying, g.more.step, g.more.fullAt = false, 0, now
	return true
}

// runnable counts what competes with the workers: goroutines, or threads if the work is outside Go.
func (g *Gate) runnable(now time.Duration, busy int) int {
	runnable, notInGo := g.process.Goroutines()
	g.lookedAt, g.lookedBusy = now, int32(busy)
	if o := &g.gauges().outside; o.read(notInGo, busy) {
		threads, known := g.process.Threads(busy + g.Procs())
		if o.blind = !known; known {
			return threads
		}
	}
	return runnable
}

// Finished follows a task that took that long, and reports whether an open gate wants a Look.
func (g *Gate) Finished(now, took time.Duration, busy int) bool {
	if g.ended, g.endedAt = true, now; g.more != nil {
		g.more.round = took
		g.more.brief = g.more.brief || took < tuning.brief
	}
	return g.state == open && busy > g.Floor() && (now-g.lookedAt).Abs() > min(max(tuning.longNap/2, took/4), tuning.calm)
}

// Expire opens a gate that nobody has looked after for a while, as it held nothing back.
func (g *Gate) Expire(now time.Duration) {
	if g.Stale(now) {
		g.state, g.width, g.more, g.limited = open, int32(g.Floor()), nil, 0
	}
}

// Stale reports whether Expire would.
func (g *Gate) Stale(now time.Duration) bool {
	return g.state != open && (now-g.lookedAt).Abs() > tuning.calm
}

// A Looker is who reads the process.
type Looker uint8

const (
	// Yielded is a goroutine that has just done so. Sleepers that woke together are asleep again by then.
	Yielded Looker = iota
	// Task stands in for one that is Overdue.
	Task
	// Overtaking is a Task that has Overtaken one, and so does not block. A
	// limiter's callers are then runnable before they hold a slot.
	Overtaking
)

// Look reads the process, after a goroutine has waited lag for a processor. It
// returns how soon to look again, if the gate is not open.
func (g *Gate) Look(now, lag time.Duration, busy int, by Looker) (nap time.Duration) {
	g.Refresh()
	g.readMemoryLimit()
	since := now - g.lookedAt
	m, runnable := g.gauges(), g.runnable(now, busy)
	if by != Yielded && !g.Outside() {
		runnable++
	}
	if by == Overtaking { // those that are not runnable queue for the limiter's mutex
		runnable = max(runnable, busy)
	}
	// Tasks that allocate are parked in each cycle of the collector, and look as if they waited.
	cycles := g.process.Collections()
	if m.brief && m.cycles > 0 && lag > 0 && time.Duration(cycles-m.cycles)*tuning.longNap >= since {
		runnable, lag = max(runnable, busy), max(lag, tuning.longNap)
	}
	m.cycles, m.brief = cycles, false
	m.nap = min(max(2*m.nap, tuning.shortNap), tuning.longNap)
	late := lag > tuning.prompt || g.Outside() && !m.outside.blind && runnable >= g.Procs()
	// The workers could be what is runnable.
	own := runnable > g.Procs() && 4*runnable >= 3*busy && (by == Overtaking || runnable <= busy+max(2*g.Procs(), busy/4)) &&
		busy > g.Floor() && (g.state == computing || now >= m.clearedTill)
	switch {
	case g.limited > 0 && g.heapIsFull(now, busy):
	case g.state == open && late && own:
		g.close(suspect, busy)
	case g.state == open, g.state == suspect && !own:
		g.state = open
	case g.state == full && (now-m.fullAt).Abs() < min(m.round, tuning.longPause):
		// A task may take its memory late, so each step waits for a round.
	case g.state == full:
		if m.fullAt = now; !m.heap.roomy() {
			m.step = busy / 8
		}
		g.widen(busy, 0, true)
	case !late && (runnable < g.Procs() || 4*runnable <= busy): // among many that wait, a trial would be lost in those that wake together
		g.widen(busy, runnable, true)
	case !own && g.state == crowded && g.swamped(now, lag, busy, runnable):
	default:
		g.judge(now, busy, runnable, own)
	}
	return m.nap
}

// judge decides whether more workers would wait, or only compete for processors that are all in use.
func (g *Gate) judge(now time.Duration, busy, runnable int, own bool) {
	m := g.more
	moved, followed := busy-m.busyThen, runnable-m.runnable
	switch {
	case m.trying && m.step > 0 && moved > 0 && (3*followed <= moved || runnable <= g.Procs()):
		g.widen(busy, runnable, runnable <= g.Procs()) // those that were added have blocked
	case m.trying && m.step > 0 && moved > 0:
		g.close(computing, m.base)
		m.trying, m.step = false, 0
	case m.trying && m.step == 0 && !own && 4*moved <= -max(m.busyThen, 8):
		if m.trying = false; 3*followed > moved { // those that retired were not the load
			g.close(open, busy)
			m.clearedTill = now + tuning.longPause
		}
	case own && g.state != computing && g.state != suspect:
		g.close(suspect, busy)
	case own:
		if g.state != computing {
			m.trying, m.step, m.busyThen, m.runnable = true, 0, busy, runnable
		} else if m.step > 0 { // the next trial of more starts small again
			m.trying, m.step = false, 0
		}
		g.close(computing, min(int(g.width), max(busy/2, busy-runnable+g.Procs())))
	case runnable <= g.Procs() && runnable < busy, g.state == crowded && 2*runnable <= busy:
		g.widen(busy, runnable, true)
	case busy == int(g.width) && (g.state == crowded || now >= m.nextTrial):
		m.nextTrial, m.pause, m.step = now+m.pause, min(2*m.pause, tuning.longPause), 0
		g.widen(busy, runnable, true)
	}
}

// widen adds workers, twice as many each time. Unless sure, they go again if the next ones compute.
func (g *Gate) widen(busy, runnable int, sure bool) {
	m := g.more
	if busy < int(g.width) && g.state != crowded {
		return // the last ones have yet to start, or there is no work for them
	}
	if sure {
		m.base = busy
	}
	m.trying, m.busyThen, m.runnable = true, busy, runnable
	m.step = min(max(2*m.step, g.Procs()-runnable, 1), max(busy, 1))
	g.width, m.nap = int32(max(busy+m.step, g.Floor())), tuning.shortNap
	switch {
	case g.state == crowded, m.step > max(tuning.narrowStart, g.Procs()) && (g.state != full || m.heap.roomy()):
		g.state = open
	default:
		// A task that waits first shows only later that it computes, or allocates.
		m.nap = min(max(m.round/4, tuning.shortNap), tuning.calm/2)
	}
}
