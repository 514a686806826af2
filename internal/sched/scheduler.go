package sched

import (
	"context"
	"math/rand/v2"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
)

// A Scheduler finds goroutines for one group and the loops nested in its tasks.
type Scheduler struct {
	// alerts counts the groups whose workers must stop or leave. While it is 0,
	// which is nearly always, a nested loop need not ask those around it.
	alerts   atomic.Int32
	labels   atomic.Uint32
	spares   atomic.Int32 // written under mu
	closed   atomic.Bool  // the gate is not open; written under mu
	retiring int32        // workers that have been told to leave, and have not yet; guarded by mu
	counted  bool         // in lateSpares; guarded by mu
	spareFn  func()       // spare, bound once

	caller context.Context
	outer  *Frame // of the task that this is inside, or nil

	// Guarded by mu. They are long enough to keep it off the cache line of alerts.
	runq     list.List[lead]
	root     *Group // nil until a loop needs one
	gate     sizing.Gate
	busy     int           // goroutines that are working for a group, and not waiting for it to finish
	launched time.Duration // when the latest spare was
	joinedAt time.Duration // the time while a worker joins, which spares a reading of the clock; or 0
	monitor  *monitor      // nil unless it runs

	mu     sync.Mutex
	family Family // of its outermost call, unless that joins another
}

// The bits of Scheduler.labels.
const (
	labelled   = 1 << iota // profiler labels are in use, so a goroutine's may not be its group's
	callerSeen             // that covers the caller's labels
)

// A lead is a place where a spare may find work: a group, or the loops that one goroutine is in.
type lead struct {
	listed atomic.Bool // written under the scheduler's mutex
	node   list.Node[lead]
	group  *Group
	top    *Frame
	resume *Frame // no frame above this one has work, for as long as it runs
}

// Init must come before any other use. ctx is the caller's.
func (s *Scheduler) Init(ctx context.Context) { s.caller, s.outer = ctx, Enclosing(ctx) }

// depth is how many tasks s is nested in.
func (s *Scheduler) depth() int32 {
	if s.outer == nil {
		return 0
	}
	return s.outer.depth + 1
}

func (s *Scheduler) initGate(opts *Options) { s.gate.Init(opts.Readings(), s.outer != nil) }

// Poll returns the caller's context, or nil if that can never end.
func (s *Scheduler) Poll() context.Context {
	if s.outer == nil && s.caller.Done() == nil { // Done would make a nested context real
		return nil
	}
	return s.caller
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
	if s.runq.Len() == 0 {
		return
	}
	if free <= 0 && s.busy >= s.gate.Width() && !s.gate.Open() {
		if s.monitor != nil && s.monitor.lookAt != notify.Forever {
			return
		}
		now := notify.Now()
		if s.gate.Expire(now); !s.gate.Open() {
			s.askForLook(now)
			return
		}
		s.closed.Store(false)
	}
	want := min(max(free, 1), max(2, s.gate.Procs()/2))
	if free > 0 && s.busy > 0 {
		// The runtime keeps the newest goroutine for the processor that started it,
		// and an idle one naps before it takes that. A second spare frees the first.
		want = max(want, 2)
	}
	// Two at most, as each will do the same: that fills many cores quickly, and
	// starts few goroutines for work that is soon gone.
	most := 2
	if s.gate.Swamped() { // each would first wait its turn
		want, most = max(want, free), free+1
	}
	for range min(want-int(s.spares.Load()), most) {
		s.launch()
	}
}

// restaff follows a look at the gate.
func (s *Scheduler) restaff() {
	s.closed.Store(!s.gate.Open())
	if g := s.find(); g != nil {
		g.Staff()
	}
}

func (s *Scheduler) launch() {
	if s.spareFn == nil {
		s.spareFn = s.spare
	}
	s.spares.Add(1)
	if s.launched = s.joinedAt; s.launched == 0 {
		s.launched = notify.Now()
	}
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
	s.Lock()
	now := notify.Now() // workers that queue for the mutex do not wait in their tasks, so this wait counts
	if s.spares.Add(-1) == 0 && s.counted {
		s.counted = false
		lateSpares.Add(-1)
	}
	g := s.admit(now)
	for g != nil && g.active > 0 && !g.site.family.take() { // another scheduler came first
		g = s.admit(now)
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

// admit returns the group that a spare is to join, or nil.
func (s *Scheduler) admit(now time.Duration) *Group {
	g := s.find()
	if g != nil && s.monitor != nil && s.busy >= s.gate.Floor() && g.overdue == 0 {
		g = s.findInnermost()
	}
	if g == nil || g.free() > 0 {
		return g
	}
	if !s.gate.Admit(now, now-s.launched, s.busy) {
		s.closed.Store(true)
		s.askForLook(now)
		return s.findFree()
	}
	if s.gate.Blind() {
		g.resized(g.limit.Blind(now, g.active+1))
	}
	return g
}

// findInnermost is find for a worker past GOMAXPROCS. If some tasks wait and others
// compute, it is of use to the first only, and a task that waits is in the innermost call.
func (s *Scheduler) findInnermost() (innermost *Group) {
	for l := range s.runq.All() {
		g := l.group
		if g == nil {
			f := l.firstOpen()
			if f == nil {
				continue
			}
			g = f.Promote()
		}
		if (innermost == nil || g.site.depth > innermost.site.depth) && g.review() {
			innermost = g
		} else if l.group == nil {
			g.review()
		}
	}
	return innermost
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

func (s *Scheduler) noteLabels(ctx context.Context) {
	if s.labels.Load()&labelled == 0 {
		pprof.ForLabels(ctx, func(string, string) bool {
			s.labels.Or(labelled)
			return false
		})
	}
}

// unlabelled reports whether no context of the scheduler's loops has profiler labels.
func (s *Scheduler) unlabelled() bool {
	if s.labels.Load()&callerSeen == 0 {
		s.noteLabels(s.caller)
		s.labels.Or(callerSeen)
	}
	return s.labels.Load()&labelled == 0
}

// DropLabels keeps workers from inheriting the labels of whoever started them.
func (s *Scheduler) DropLabels() { s.labels.Or(labelled) }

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
