package loop

import (
	"math"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/span"
	"github.com/grain/grain/internal/task"
)

// shared is a loop that has a group. Each worker counts through a span of its
// own, and one that runs out steals half of another's.
type shared struct {
	sched.Call
	loop    *loop
	n       uint64
	indexed bool
	caller  *sched.Worker
	ordered *ordered // takes the place of the spans if the loop needs a Runner

	// Guarded by the scheduler's mutex.
	first  share            // the caller's
	others []*share         // by worker ID, from 1
	open   list.List[share] // every span with unclaimed items, and some that have run out
}

// A share is one worker's span. Its items are not yet in the worker's counts.
type share struct {
	*span.Span
	node list.Node[share]
}

func newShared(l *loop) *shared {
	s := &shared{loop: l, n: l.span.End(), indexed: l.indexed, first: share{Span: &l.span}}
	s.caller = s.InitLoop(&l.frame, l.opts, s)
	s.Begin(&l.scope)
	if r := runner.New[uint64](&s.Group); r != nil {
		s.ordered = newOrdered(s, r)
		l.span.Reset(0, 0)
	}
	s.open.PushBack(&s.first.node, &s.first)
	return s
}

// shareOf is called with the mutex held.
func (s *shared) shareOf(w *sched.Worker) *share {
	for len(s.others) < w.ID() {
		both := sched.NewPadded[struct {
			share
			span span.Span
		}](&s.Group, len(s.others)+1)
		both.Span = &both.span
		s.others = sched.Append(s.others, &both.share)
	}
	if w == s.caller {
		return &s.first
	}
	return s.others[w.ID()-1]
}

// Work implements sched.Source.
func (s *shared) Work(w *sched.Worker) {
	if s.ordered != nil {
		s.ordered.work(w)
		return
	}
	var mine *share
	running := true
	defer func() {
		if running {
			s.settle(w, mine, mine.Next(), nil, task.Crash(s.Options().Errors, recover()))
		}
	}()
	for mine, running = s.refill(w); running; mine, running = s.refill(w) {
		next, err := s.runSpan(w, mine.Span)
		s.settle(w, mine, next, err, nil)
	}
}

func (s *shared) runSpan(w *sched.Worker, mine *span.Span) (next uint64, err error) {
	body, frame := s.loop.body, w.Frame()
	for next = mine.Begin(); !w.Retiring(); {
		from, stop := next, min(next+uint64(w.Stride()), s.n)
		if next, err = body.runSpan(frame, mine, from, stop); err != nil {
			w.Ran(int(next - from - 1))
			s.fail(next-1, err)
			w.RanBadly()
			return next, err
		}
		w.Ran(int(next - from))
		if next < stop || next == s.n {
			break
		}
	}
	return next, nil
}

func (s *shared) fail(i uint64, err error) {
	if s.indexed {
		err = s.Options().Errors.Item(int(i), err)
	}
	s.Fail(i, err)
}

// settle moves the items that w has run into its counts. It also takes back a
// claim that w gave up while a thief was still deciding where to cut.
func (s *shared) settle(w *sched.Worker, mine *share, next uint64, err, crash error) {
	s.Lock()
	defer s.Unlock()
	if crash != nil {
		s.CrashedLocked(crash)
	}
	var failed uint64
	if err != nil || crash != nil {
		failed = 1
	}
	w.Count(next-mine.Begin()-failed, failed)
	s.assign(mine, next, mine.End())
}

func (s *shared) assign(mine *share, begin, end uint64) {
	mine.Reset(begin, end)
	if begin < end {
		s.open.PushBack(&mine.node, mine)
	}
}

// refill reports whether w has more to run, stealing it if need be.
func (s *shared) refill(w *sched.Worker) (mine *share, ok bool) {
	s.Lock()
	defer s.Unlock()
	mine = s.shareOf(w)
	for !w.Retiring() && !w.Frame().MustLeave() {
		if mine.Left() > 0 {
			mine.Claim(mine.Begin()) // now, or a spare would be started for that very item
			w.FoundLocked()
			return mine, true
		}
		victim := s.firstOpen()
		if victim == nil {
			break
		}
		s.open.PushBack(&victim.node, victim) // spans take turns to be halved
		begin, end := victim.Steal()
		s.assign(mine, begin, end)
	}
	return mine, false
}

func (s *shared) firstOpen() *share {
	for {
		first := s.open.Front()
		if first == nil || first.Left() > 0 {
			return first
		}
		first.node.Remove()
	}
}

// Backlog implements sched.Source.
func (s *shared) Backlog() int {
	if s.ordered != nil {
		return s.ordered.backlog()
	}
	first := s.firstOpen()
	if first == nil {
		return 0
	}
	return max(int(min(first.Left(), math.MaxInt32)), s.open.Len())
}

// Blocked implements sched.Source.
func (s *shared) Blocked() bool { return false }

// Changed implements sched.Source.
func (s *shared) Changed() {
	if s.ordered != nil {
		s.ordered.changed()
	}
}

func (s *shared) stats() task.Stats {
	if s.ordered != nil {
		return s.Stats(func() (uint64, uint64) { return s.ordered.next.Load(), 0 })
	}
	var succeeded, running uint64
	stats := s.Stats(func() (uint64, uint64) {
		for _, sh := range append([]*share{&s.first}, s.others...) {
			if started := min(sh.Next(), sh.End()); started > sh.Begin() {
				succeeded += started - sh.Begin() - 1
				running++
			}
		}
		return s.Tally().Finished() + running, 0
	})
	stats.Accepted += succeeded
	stats.Succeeded += succeeded
	return stats
}

// result follows Finish.
func (s *shared) result() error {
	var abandoned []runner.Job[uint64]
	s.Lock()
	undone := s.Tally().Finished() < s.n
	if s.ordered != nil {
		abandoned = s.ordered.runner.Drain()
	}
	s.Unlock()
	for _, job := range abandoned {
		s.fail(job.Item, job.Err)
	}
	return s.Err(undone)
}
