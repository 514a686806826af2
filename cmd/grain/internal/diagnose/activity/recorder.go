package activity

import (
	"time"

	"golang.org/x/exp/trace"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// maxProcs bounds what a damaged trace can make of GOMAXPROCS.
const maxProcs = 1 << 16

// A Recorder builds an Activity from the events of a trace, in their order.
type Recorder struct {
	activity Activity
	stacks   *stacks // only for whoever decodes
	timeline timeline

	origin trace.Time // of the first event
	begun  bool
	now    instant

	goroutines map[trace.GoID]*goroutine
	inSyscall  map[trace.ProcID]*goroutine // those that still hold their proc
	busy       int                         // procs
	started    int                         // goroutines started, less all that ended
	old        int                         // goroutines older than the trace

	sites    map[stack.Place]*Site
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
		stacks:     &stacks{stack.NewSummarizer(), map[trace.Stack]*stack.Summary{}},
		timeline:   timeline{step: time.Microsecond},
		goroutines: map[trace.GoID]*goroutine{},
		inSyscall:  map[trace.ProcID]*goroutine{},
		sites:      map[stack.Place]*Site{},
		groups:     map[groupKey]*Group{},
	}
	r.activity.ProcsGuessed = true
	r.unplaced = r.group(nil, "", stack.Call{By: stack.Std})
	return r
}

// Add records the next event.
func (r *Recorder) Add(e *trace.Event) {
	decoded := r.stacks.decode(e)
	r.record(&decoded)
}

func (r *Recorder) record(e *event) {
	if e.kind == ignored {
		return
	}
	r.advance(e.time)
	switch e.kind {
	case goroutineChanged:
		r.transition(e)
	case procStarted:
		if r.activity.ProcsGuessed {
			r.activity.Procs = max(r.activity.Procs, int(min(e.proc, maxProcs))+1)
		}
	case procStopped:
		r.releaseProc(r.inSyscall[e.proc])
	case procsChanged:
		r.activity.Procs, r.activity.ProcsGuessed = int(e.value), false
	case heapChanged:
		r.activity.Heap = max(r.activity.Heap, e.value)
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

func (r *Recorder) transition(e *event) {
	g := r.goroutines[e.g]
	switch {
	case g == nil && e.from == trace.GoNotExist:
		g = r.start(r.goroutines[e.by], e.byStack, e.stack)
		r.goroutines[e.g] = g
	case g == nil:
		g = r.discover(e.g)
		r.goroutines[e.g] = g
		r.identify(g, e.stack)
	default:
		r.identify(g, e.stack)
		if e.from == e.to { // each generation says again what state a goroutine is in
			if e.to == trace.GoSyscall && !g.inC && inC(e.stack) {
				r.enterC(g)
			}
			return
		}
		if e.from == trace.GoWaiting {
			r.wake(g, r.goroutines[e.by], e.byStack)
		} else if g.woken {
			r.resume(g)
		}
		r.leave(g)
	}

	g.state, g.since = e.to, r.now
	switch e.to {
	case trace.GoRunning:
		r.busy++
	case trace.GoRunnable:
		r.queue(g.group, +1)
		if !e.from.Executing() {
			g.readied++
		} else if e.from == trace.GoRunning {
			g.preempted(e.stack)
		}
	case trace.GoSyscall:
		g.noteSyscall(e.stack)
		if inC(e.stack) {
			r.enterC(g)
		} else if e.from == trace.GoRunning {
			r.holdProc(g, e.proc)
		}
	case trace.GoWaiting:
		if e.from == trace.GoUndetermined {
			g.since = instant{}
		}
		r.block(g, e.stack, e.op)
	case trace.GoNotExist:
		r.end(g)
		delete(r.goroutines, e.g)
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
		g.noteStall(stall{g.syscallAt, stack.Other, g.since.time, r.now.time})
		r.releaseProc(g)
		if g.inC {
			g.inC = false
			r.busy--
		}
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

// enterC counts a core as in use through a call into C. The runtime takes back the
// proc, but the thread goes on.
func (r *Recorder) enterC(g *goroutine) {
	r.releaseProc(g)
	g.inC = true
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
	a.Survivors = map[int64]Survivor{}
	for id, g := range r.goroutines {
		r.leave(g)
		r.settle(g)
		if !g.nobodys {
			a.Survivors[int64(id)] = g.survivor()
		}
	}
	a.Duration, a.Timeline = r.now.time, r.timeline.moments
	for i := range a.Timeline {
		a.Timeline[i].Alive += r.old // the trace tells of them late, but they were there all along
	}
	return a
}
