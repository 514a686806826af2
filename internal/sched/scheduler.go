package sched

import (
	"context"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
)

const (
	// A spare that waits longer than this for a processor is late.
	promptly = 200 * time.Microsecond

	// After this many prompt spares in a row they are started in pairs, so that
	// idle processors share the work of starting them.
	sureStreak = 4
)

// A Scheduler finds goroutines for one group and the loops nested in its tasks.
type Scheduler struct {
	// alerts counts the groups whose workers must stop or leave. While it is 0,
	// which is nearly always, a nested loop need not ask those around it.
	alerts   atomic.Int32
	labelled atomic.Bool  // profiler labels are in use, so a goroutine's may not be its group's
	spares   atomic.Int32 // written under mu
	nested   bool         // this is inside another scheduler's task
	counted  bool         // in lateSpares; guarded by mu
	spareFn  func()       // spare, bound once

	caller     context.Context
	poll       context.Context // caller, unless that can never end
	callerSeen atomic.Bool     // labelled covers its labels
	depth      int32           // how many tasks this is nested in

	// Guarded by mu. They are long enough to keep it off the cache line of alerts.
	runq     list.List[lead]
	root     *Group // nil until a loop needs one
	procs    int
	busy     int           // goroutines that are working for a group, and not waiting for it to finish
	width    int           // up to this many, a spare joins without asking why
	streak   int           // of prompt spares
	retiring int           // workers that have been told to leave, and have not yet
	launched time.Duration // when the latest spare was
	monitor  *monitor      // nil unless it runs

	mu    sync.Mutex
	signs signs
}

// A lead is a place where a spare may find work: a group, or the loops that one goroutine is in.
type lead struct {
	listed atomic.Bool // written under the scheduler's mutex
	node   list.Node[lead]
	group  *Group
	top    *Frame
	resume *Frame // no frame above this one has work, for as long as it runs
}

// Init must come before any other use. ctx is the caller's.
func (s *Scheduler) Init(ctx context.Context) {
	s.caller = ctx
	if outer := Enclosing(ctx); outer != nil {
		s.nested, s.depth = true, outer.depth+1
	}
	if s.nested || ctx.Done() != nil { // Done would make a nested context real
		s.poll = ctx
	}
	s.setProcs()
}

// Poll returns the caller's context, or nil if that can never end.
func (s *Scheduler) Poll() context.Context { return s.poll }

func (s *Scheduler) setProcs() {
	s.procs = runtime.GOMAXPROCS(0)
	s.width = s.floor()
}

// floor is how many workers need no evidence that tasks wait. Inside another
// scheduler's task, that one has the processors already.
func (s *Scheduler) floor() int {
	if s.nested {
		return 1
	}
	return s.procs
}

// Lock takes the mutex.
func (s *Scheduler) Lock() { s.mu.Lock() }

// Unlock releases it. The user's code never runs here: a change of the limit is announced on a goroutine of its own.
func (s *Scheduler) Unlock() {
	s.promiseAnnouncer()
	s.mu.Unlock()
}

func (s *Scheduler) promiseAnnouncer() {
	if g := s.root; g != nil && g.limit.NeedsAnnouncer() {
		go func() {
			g.Lock()
			defer g.Unlock()
			g.Announce()
		}()
	}
}

func (s *Scheduler) list(l *lead) {
	if !l.node.Listed() {
		s.runq.PushBack(&l.node, l)
	}
	if !l.listed.Load() {
		l.listed.Store(true)
	}
}

// wake sees to it that somebody will look through the run queue. If free is
// above 0, that many workers could start without evidence.
func (s *Scheduler) wake(free int) {
	if s.runq.Len() == 0 || free <= 0 && s.busy >= s.width && s.monitor.saturated() {
		return
	}
	want := min(max(free, 1), max(2, s.procs/2))
	if free == 0 && s.streak >= sureStreak || free > 0 && s.busy > 0 {
		// The runtime keeps the newest goroutine for the processor that started it,
		// and an idle one naps before it takes that. A second spare frees the first.
		want = max(want, 2)
	}
	// Two at most, as each will do the same: that fills many cores quickly, and
	// starts few goroutines for work that is soon gone.
	for range min(want-int(s.spares.Load()), 2) {
		s.launch()
	}
}

func (s *Scheduler) launch() {
	if s.spareFn == nil {
		s.spareFn = s.spare
	}
	s.spares.Add(1)
	s.launched = notify.Now()
	go s.spareFn()
}

// find returns a group that wants a worker, or nil with the run queue empty.
func (s *Scheduler) find() *Group {
	for l := s.runq.Front(); l != nil; l = s.runq.Front() {
		if l.group != nil {
			if l.group.review() {
				return l.group
			}
			continue
		}
		l.node.Remove()
		l.listed.Store(false)
		if f := l.firstOpen(); f != nil {
			s.list(&f.Promote().lead)
			s.list(l)
		}
	}
	return nil
}

// spare is the life of every goroutine that the scheduler starts.
func (s *Scheduler) spare() {
	now := notify.Now()
	s.Lock()
	if s.spares.Add(-1) == 0 && s.counted {
		s.counted = false
		lateSpares.Add(-1)
	}
	g := s.find()
	switch {
	case g == nil:
		s.streak = 0
	case g.free() > 0:
	case s.monitor.saturated():
		g = s.findFree()
	case now-s.launched > promptly:
		s.streak = 0
		s.startMonitor().saturate()
		s.monitor.look() // at once, while the evidence is fresh
		g = s.findFree()
	case s.heldByCollector(now):
		s.streak = 0
		s.startMonitor().saturate()
		g = s.findFree()
	default:
		s.notePrompt(now)
	}
	if g == nil {
		s.Unlock()
		return
	}
	w := g.join(now)
	s.Unlock()
	g.Label()
	w.Work()
}

// findFree returns a group that may have a worker although the processors are all in use.
func (s *Scheduler) findFree() *Group {
	for l := range s.runq.All() {
		if g := l.group; g != nil && g.free() > 0 && g.review() {
			return g
		}
	}
	return nil
}

// label gives the calling goroutine the profiler labels of ctx. If no context
// has any, it keeps what it inherited from the caller's goroutine.
func (s *Scheduler) label(ctx context.Context) {
	if s.noteLabels(ctx) {
		pprof.SetGoroutineLabels(ctx)
	}
}

func (s *Scheduler) noteLabels(ctx context.Context) bool {
	if !s.labelled.Load() {
		pprof.ForLabels(ctx, func(string, string) bool {
			s.labelled.Store(true)
			return false
		})
	}
	return s.labelled.Load()
}

// unlabelled reports whether no context of the scheduler's loops has profiler labels.
func (s *Scheduler) unlabelled() bool {
	if !s.callerSeen.Load() {
		s.noteLabels(s.caller)
		s.callerSeen.Store(true)
	}
	return !s.labelled.Load()
}

// DropLabels keeps workers from inheriting the labels of whoever started them.
func (s *Scheduler) DropLabels() { s.labelled.Store(true) }

// A short loop does not wait for a spare that comes too late, so loops in a
// tight row could leave them by the thousand. One such call in lateOdds is
// counted, as counting all would be a write shared by every call in the program.
const lateOdds, mostLate = 16, 4

var lateSpares atomic.Int32

// End follows the outermost loop, and now and then lets late spares exit.
func (s *Scheduler) End() {
	if s.spares.Load() == 0 || rand.N(lateOdds) != 0 {
		return
	}
	s.Lock()
	if s.spares.Load() > 0 {
		s.counted = true
		lateSpares.Add(1)
	}
	s.Unlock()
	if lateSpares.Load() > mostLate {
		notify.Yield()
	}
}
