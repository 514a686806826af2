package grain

import (
	"context"
	"math"
	"sync/atomic"
)

// A loop feeds a crew with the indexes [0, n).
//
// A shared counter would cost a contended write per item, and fixed batches
// would trap items behind one that blocks. So each worker counts through a span
// of its own, and one that runs out takes the upper half of what another has
// not yet started. That works even while the owner is stuck inside a task.
type loop struct {
	call
	n       uint64
	body    body
	indexed bool // errors are wrapped in IndexError

	untimed  bool        // the caller is to time its first item; only worker 0 reads it
	seconded atomic.Bool // the second volunteer has been started

	open line[span] // every span with unstarted items, and some that have run out; guarded by mu

	// With a gate the spans are not used: items start one by one, in order.
	gated *tickets
}

// A span is the indexes [begin, end) that one worker is going through. They are
// not yet in its counts.
type span struct {
	claimed cursor        // the owner raises it before each item
	end     atomic.Uint64 // thieves lower it, under the mutex
	begin   uint64        // the owner writes it, under the mutex
	place   place[span]
}

// next is the first index that the owner has not claimed.
func (s *span) next() uint64 { return s.begin + s.claimed.count() }

// claim reports whether i, the next index, is still the owner's to run.
func (s *span) claim(i uint64) bool {
	s.claimed.claim(i - s.begin)
	return i < s.end.Load()
}

func runLoop(ctx context.Context, n int, b body, cfg *config, indexed bool) error {
	l := &loop{n: uint64(max(n, 0)), body: b, indexed: indexed}
	l.init(ctx, l, cfg)
	caller := l.enlist()
	if l.gate != nil {
		l.gated = new(tickets)
		l.gated.tail.Store(l.n)
	} else {
		l.assign(&caller.span, 0, l.n)
		l.callForHelp(caller)
	}
	l.startWatcher()
	func() {
		defer l.finish()
		caller.run()
	}()
	l.yieldToVolunteers()
	return l.err(l.tally().finished() < l.n)
}

func (l *loop) work(w *worker) {
	if l.gated != nil {
		l.workAtGate(w)
		return
	}
	s := &w.span
	l.mu.Lock()
	more := l.refill(s)
	l.mu.Unlock()
	guard(func() {
		for more {
			if w.searching {
				w.found()
			}
			stop, err := l.runSpan(w)
			if err != nil {
				l.failAt(stop-1, err)
			}
			l.mu.Lock()
			l.settle(w, stop, err != nil)
			more = l.refill(s)
			l.mu.Unlock()
		}
	}, func(how crash) {
		l.crashed(how)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.settle(w, s.next(), true)
	})
}

func (l *loop) workAtGate(w *worker) {
	guard(func() {
		for {
			var i uint64
			if !l.gate.admit(w, l.gated, func() bool { i = l.gated.head.Add(1) - 1; return true }) {
				return
			}
			err := l.body.runItem(w.taskContext(), int(i))
			if err != nil {
				l.failAt(i, err)
			}
			w.finish(err == nil)
		}
	}, func(how crash) {
		l.crashed(how)
		w.finish(false)
	})
}

func (l *loop) failAt(i uint64, err error) {
	if l.indexed {
		err = &IndexError{Index: int(i), Err: err}
	}
	l.fail(i, err)
}

func (l *loop) assign(s *span, begin, end uint64) {
	s.begin = begin
	s.claimed.reset()
	s.end.Store(end)
	if begin < end {
		l.open.join(&s.place, s)
	}
}

// settle moves the items that w has run into its counts. It also takes back a
// claim that w gave up while a thief was still deciding where to cut.
func (l *loop) settle(w *worker, stop uint64, lastFailed bool) {
	s := &w.span
	ran := stop - s.begin
	if lastFailed {
		ran--
		w.failed.Add(1)
	}
	w.succeeded.Add(ran)
	l.assign(s, stop, s.end.Load())
}

// refill reports whether the owner of s has more to run, stealing it if need be.
func (l *loop) refill(s *span) bool {
	for !l.mustLeave() {
		if s.left() > 0 {
			return true
		}
		victim := l.firstOpen()
		if victim == nil {
			break
		}
		l.open.join(&victim.place, victim) // to the back: spans take turns to be halved
		begin, end := victim.split()
		l.assign(s, begin, end)
	}
	return false
}

func (l *loop) firstOpen() *span {
	for {
		s := l.open.front()
		if s == nil || s.left() > 0 {
			return s
		}
		s.place.leave()
	}
}

func (s *span) left() uint64 {
	end := s.end.Load()
	return end - min(s.next(), end)
}

// split cuts off the upper half of s, which may turn out empty.
//
// The owner raises next and then reads end; the thief lowers end and then reads
// next. So if both want one index, at least one of them sees it, and the thief yields.
func (s *span) split() (begin, end uint64) {
	end = s.end.Load()
	begin = end - (s.left()+1)/2
	s.end.Store(begin)
	if next := s.next(); next > begin {
		begin = min(next, end)
		s.end.Store(begin)
	}
	return begin, end
}

func (l *loop) backlog() int {
	if l.gated != nil {
		return l.gated.waiting()
	}
	s := l.firstOpen()
	if s == nil {
		return 0
	}
	return max(int(min(s.left(), math.MaxInt32)), l.open.len)
}

func (l *loop) progress() load {
	var s Stats
	if l.gated != nil {
		s = l.gated.progress(&l.crew).Stats
	} else {
		s = l.tally()
	}
	for _, w := range l.workers {
		span := &w.span
		if started := min(span.next(), span.end.Load()); started > span.begin {
			s.Succeeded += started - span.begin - 1
			s.Running++
		}
	}
	s.Accepted, s.Queued = s.finished()+uint64(s.Running), 0
	return load{Stats: s, held: int(min(l.n-s.Accepted, math.MaxInt32))}
}

func (l *loop) limitChanged() {}
