package loop

import (
	"math"
	"sync/atomic"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/span"
	"github.com/grain/grain/internal/task"
)

// shared is a loop that has a group.
//
// Its workers take the lowest index that is left, one at a time, from the front.
// That is a shared write for each, so a worker whose items are quick takes a span
// instead, and at the end steals half of another's. One whose items are not first
// recalls a span, whose owner may be stuck.
type shared struct {
	sched.Call
	loop    *loop
	n       uint64
	indexed bool
	caller  *sched.Worker
	ordered *ordered // takes the place of all below if the loop needs a Runner

	front     atomic.Uint64 // may pass n
	scattered atomic.Bool   // there may be items before the front; written under the mutex

	// Guarded by the scheduler's mutex.
	first    share            // the caller's
	others   []*share         // by worker ID, from 1; nil for one that has had no span
	open     list.List[share] // every span with unclaimed items, oldest first, and some that have run out
	recalled list.Heap[*interval]
	inHeap   uint64 // items
}

// A share is one worker's span. Its items are not yet in the worker's counts.
type share struct {
	*span.Span
	node list.Node[share]
}

type interval struct{ begin, end uint64 }

func newShared(l *loop) *shared {
	s := &shared{loop: l, n: l.span.End(), indexed: l.indexed, first: share{Span: &l.span}}
	s.caller = s.InitLoop(&l.frame.Frame, l.opts, s)
	s.Begin(&l.scope)
	begin, _ := l.span.Recall()
	s.front.Store(begin)
	if l.indexed && !l.opts.Rate.On() && begin < longestStride { // a rate is a ramp already
		s.StartNarrow(s.n)
	}
	if r := runner.New[uint64](&s.Group); r != nil {
		s.ordered = newOrdered(s, r)
	}
	return s
}

// shareOf is called with the mutex held.
func (s *shared) shareOf(w *sched.Worker) *share {
	if w == s.caller {
		return &s.first
	}
	for len(s.others) < w.ID() {
		s.others = sched.Append(s.others, nil)
	}
	if s.others[w.ID()-1] == nil {
		both := sched.NewPadded[struct {
			share
			span span.Span
		}](&s.Group, w.ID())
		both.Span, s.others[w.ID()-1] = &both.span, &both.share
	}
	return s.others[w.ID()-1]
}

// Work implements sched.Source.
func (s *shared) Work(w *sched.Worker) {
	if s.ordered != nil {
		s.ordered.work(w)
		return
	}
	var (
		mine    *share // nil for a single item
		i       uint64
		running bool
	)
	defer func() {
		if running {
			s.crashed(w, mine, task.Crash(s.Options().Errors, recover()))
		}
	}()
	for {
		if mine, i, running = s.next(w); !running {
			return
		}
		if mine != nil {
			next, err := s.runSpan(w, mine.Span)
			s.settle(w, mine, next, err, nil)
		} else if err := s.loop.body.run(w.Frame(), int(i)); err != nil {
			s.fail(i, err)
			w.Finish(err)
			w.RanBadly()
		} else {
			w.Succeeded()
		}
	}
}

func (s *shared) crashed(w *sched.Worker, mine *share, crash error) {
	if mine != nil {
		s.settle(w, mine, mine.Next(), nil, crash)
		return
	}
	s.Crashed(crash)
	w.Finish(crash)
}

// next gives w a span, or else one index.
func (s *shared) next(w *sched.Worker) (mine *share, i uint64, ok bool) {
	if !w.Quick() && !s.scattered.Load() {
		if w.Retiring() || w.Frame().MustLeave() {
			return nil, 0, false
		}
		if i = s.front.Add(1) - 1; i < s.n {
			w.Found()
			return nil, i, true
		}
		if !s.scattered.Load() {
			return nil, 0, false
		}
	}
	return s.refill(w)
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
		s.scattered.Store(true)
	}
}

// refill is next, under the mutex.
func (s *shared) refill(w *sched.Worker) (mine *share, i uint64, ok bool) {
	s.Lock()
	defer s.Unlock()
	if w.Quick() {
		s.Quickened()
		mine = s.shareOf(w)
	}
	for !w.Retiring() && !w.Frame().MustLeave() {
		victim := s.firstOpen()
		if mine != nil && mine.Left() > 0 {
			mine.Claim(mine.Begin()) // now, or a spare would be started for that very item
			w.FoundLocked()
			return mine, 0, true
		}
		if mine == nil && victim != nil {
			s.putBack(victim.Recall())
		}
		begin, end := s.take(mine != nil)
		switch {
		case begin < end && mine == nil:
			s.scattered.Store(s.inHeap > 0 || s.firstOpen() != nil)
			w.FoundLocked()
			return nil, begin, true
		case begin < end:
			s.assign(mine, begin, end)
		case victim == nil:
			return nil, 0, false
		case mine != nil:
			s.open.PushBack(&victim.node, victim) // spans take turns to be halved
			begin, end = victim.Steal()
			s.assign(mine, begin, end)
		}
	}
	return nil, 0, false
}

func (s *shared) putBack(begin, end uint64) {
	if begin < end {
		s.recalled.Push(int64(begin), &interval{begin, end})
		s.inHeap += end - begin
	}
}

// take returns the lowest index that no worker has, or a span from there. That may be empty.
func (s *shared) take(many bool) (begin, end uint64) {
	size := uint64(1)
	if many {
		size += (s.inHeap + s.n - min(s.front.Load(), s.n)) / uint64(max(s.Active(), s.Procs()))
		s.scattered.Store(true) // first, so that a worker that finds the front exhausted looks here
	}
	if s.inHeap > 0 {
		lowest := s.recalled.Pop()
		begin, end = lowest.begin, min(lowest.begin+size, lowest.end)
		if s.inHeap -= end - begin; end < lowest.end {
			lowest.begin = end
			s.recalled.Push(int64(end), lowest)
		}
		return begin, end
	}
	if s.front.Load() >= s.n {
		return 0, 0
	}
	end = s.front.Add(size)
	return end - size, min(end, s.n)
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
	left := s.inHeap + s.n - min(s.front.Load(), s.n)
	if first := s.firstOpen(); first != nil {
		left += max(first.Left(), uint64(s.open.Len()))
	}
	return int(min(left, math.MaxInt32))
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
	var succeeded uint64
	stats := s.Stats(func() (uint64, uint64) {
		started := min(s.front.Load(), s.n) - s.inHeap
		for _, sh := range append([]*share{&s.first}, s.others...) {
			if sh == nil {
				continue
			}
			next := min(sh.Next(), sh.End())
			if started -= sh.End() - next; next > sh.Begin() {
				succeeded += next - sh.Begin() - 1
			}
		}
		return started - succeeded, 0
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
