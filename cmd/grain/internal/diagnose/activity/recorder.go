package activity

import (
	"slices"
	"time"

	"golang.org/x/exp/trace"
)

// A Recorder builds an Activity from the events of a trace, in their order.
type Recorder struct {
	activity Activity
	stacks   stacks
	timeline timeline

	origin trace.Time // of the first event
	begun  bool
	now    instant

	goroutines map[trace.GoID]*goroutine
	inSyscall  map[trace.ProcID]*goroutine // those that still hold their proc
	busy       int                         // procs
	started    int                         // goroutines started, less all that ended
	old        int                         // goroutines older than the trace

	sites    map[Place]*Site
	groups   map[groupKey]*Group
	unplaced *Group // goroutines that have shown no line of the user's yet
}

// An instant is a reading of two clocks: the time, and the time that procs
// have gone unused.
type instant struct{ time, idle time.Duration }

func (i instant) since(earlier instant) Tally {
	return Tally{1, i.time - earlier.time, i.idle - earlier.idle}
}

// NewRecorder returns a Recorder that has seen nothing.
func NewRecorder() *Recorder {
	r := &Recorder{
		stacks: stacks{
			owners: owners{libraries: map[string]Owner{}},
			known:  map[trace.Stack]*stack{},
			places: map[Place]*Place{},
		},
		timeline:   timeline{step: time.Microsecond},
		goroutines: map[trace.GoID]*goroutine{},
		inSyscall:  map[trace.ProcID]*goroutine{},
		sites:      map[Place]*Site{},
		groups:     map[groupKey]*Group{},
	}
	r.unplaced = r.group(nil, "", Call{By: Std})
	return r
}

// Add records the next event.
func (r *Recorder) Add(e *trace.Event) {
	switch e.Kind() {
	case trace.EventSync:
		clear(r.stacks.known) // its keys would keep the last generation's tables alive
	case trace.EventMetric:
		r.stacks.get(e.Stack()) // the first of a trace shows where GOROOT is
		switch m := e.Metric(); m.Name {
		case "/sched/gomaxprocs:threads":
			r.activity.Procs = int(m.Value.Uint64())
		case "/memory/classes/heap/objects:bytes":
			r.activity.Heap = max(r.activity.Heap, m.Value.Uint64())
		}
	case trace.EventStateTransition:
		r.advance(e.Time())
		switch t := e.StateTransition(); t.Resource.Kind {
		case trace.ResourceGoroutine:
			r.transition(e, &t)
		case trace.ResourceProc:
			if _, to := t.Proc(); to == trace.ProcIdle {
				r.releaseProc(r.inSyscall[t.Resource.Proc()])
			}
		}
	}
}

func (r *Recorder) advance(to trace.Time) {
	if !r.begun {
		r.origin, r.begun = to, true
	}
	span := max(0, to.Sub(r.origin)-r.now.time)
	busy := min(r.busy, r.activity.Procs)
	r.now.time += span
	r.now.idle += span * time.Duration(r.activity.Procs-busy)
	r.activity.Busy += span * time.Duration(busy)
	r.timeline.extend(span, r.started, busy)
}

func (r *Recorder) transition(e *trace.Event, t *trace.StateTransition) {
	id := t.Resource.Goroutine()
	from, to := t.Goroutine()
	g := r.goroutines[id]
	s := noStack
	switch {
	case g == nil && from == trace.GoNotExist:
		g = r.start(r.goroutines[e.Goroutine()], r.stacks.get(e.Stack()), r.stacks.get(t.Stack))
		r.goroutines[id] = g
	case g == nil:
		g = r.discover(id)
		r.goroutines[id] = g
		s = r.stacks.get(t.Stack)
		r.identify(g, s)
	case from == to: // each generation says again what state a goroutine is in
		if g.group == r.unplaced {
			r.identify(g, r.stacks.get(t.Stack))
		}
		return
	default:
		if from == trace.GoRunning && (to != trace.GoRunnable || g.group == r.unplaced) {
			s = r.stacks.get(t.Stack)
			r.identify(g, s)
		}
		if from == trace.GoWaiting {
			r.wake(g, r.goroutines[e.Goroutine()], r.stacks.get(e.Stack()))
		} else if g.woken {
			r.resume(g)
		}
		r.leave(g)
	}

	g.state, g.since = to, r.now
	switch to {
	case trace.GoRunning:
		r.busy++
	case trace.GoRunnable:
		r.queue(g.group, +1)
		if from != trace.GoRunning && from != trace.GoSyscall {
			g.readied++
		}
	case trace.GoSyscall:
		g.noteSyscall(s)
		if from == trace.GoRunning {
			r.holdProc(g, e.Proc())
		}
	case trace.GoWaiting:
		if from == trace.GoUndetermined {
			g.since = instant{}
		}
		r.block(g, s, s.blockedOn(t.Reason))
	case trace.GoNotExist:
		r.end(g)
		delete(r.goroutines, id)
	}
}

// leave accounts for the time that g has spent in its state.
func (r *Recorder) leave(g *goroutine) {
	spent := r.now.time - g.since.time
	switch g.state {
	case trace.GoRunning:
		g.Running += spent
		r.busy--
	case trace.GoRunnable:
		g.Runnable += spent
		g.group.LongestDelay = max(g.group.LongestDelay, spent)
		r.queue(g.group, -1)
	case trace.GoSyscall:
		g.Syscall += spent
		r.releaseProc(g)
	case trace.GoWaiting:
		g.Blocked[g.wait.Op] += spent
	}
}

func (r *Recorder) queue(group *Group, change int) {
	if group.runnable > 0 {
		group.Queue.add(int64(group.runnable), int64(r.now.time-group.queuedAt))
	}
	group.runnable += change
	group.queuedAt = r.now.time
}

// holdProc counts a proc as in use through a system call, until the runtime
// takes it back.
func (r *Recorder) holdProc(g *goroutine, proc trace.ProcID) {
	r.releaseProc(r.inSyscall[proc])
	g.proc = proc
	r.inSyscall[proc] = g
	r.busy++
}

func (r *Recorder) releaseProc(g *goroutine) {
	if g != nil && r.inSyscall[g.proc] == g {
		r.inSyscall[g.proc] = nil
		r.busy--
	}
}

// Finish returns what the events add up to. The Recorder cannot be used again.
func (r *Recorder) Finish() *Activity {
	a := &r.activity
	for _, g := range r.goroutines {
		r.leave(g)
		r.settle(g)
		if g.state != trace.GoWaiting {
			continue
		}
		g.wait.Stuck = append(g.wait.Stuck, g.since.time)
		if g.wait.Op == Network && !g.old {
			a.Connections++
		}
	}
	for _, group := range a.Groups {
		for _, w := range group.Waits {
			slices.Sort(w.Stuck)
		}
	}
	a.Duration, a.Timeline = r.now.time, r.timeline.moments
	for i := range a.Timeline {
		a.Timeline[i].Alive += r.old // the trace tells of them late, but they were there all along
	}
	return a
}
