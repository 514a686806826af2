package grain

import (
	"sync"
	"sync/atomic"
)

// Segments double from the small size, which suits a short call, to the large
// one, which makes allocation rare.
const (
	smallSegment = 8
	largeSegment = 1024
)

// A queue passes items from one producer at a time to many workers. It is a
// chain of segments, each for one range of tickets, so a slow worker can never
// take a later item for the one it came for. The slots of a large segment are
// used again once all who held one are done with it.
//
// A segment that has been passed is unlinked. Otherwise a worker that the
// scheduler stops while it holds one would keep every later one alive.
type queue[T any] struct {
	last *segment[T] // the producer's
	tickets
	first    atomic.Pointer[segment[T]] // no later than the segment of the head
	followed bool                       // a consumer comes after the workers, and does the unlinking
	_        cacheLine
}

type segment[T any] struct {
	base  uint64 // the ticket of items[0]
	items []T
	next  atomic.Pointer[segment[T]]

	emptied atomic.Int32 // slots that workers are done with, as far as they have said
	spares  *sync.Pool   // the queue's spent segments; nil in a small one
}

// recycle offers the slots, which must be zero and out of use, to a later segment.
func (s *segment[T]) recycle() {
	if s.spares != nil {
		s.spares.Put(s)
	}
}

// slots returns those of a spent segment, or else makes new ones.
func (s *segment[T]) slots(size int) []T {
	if s.spares != nil {
		if spent, ok := s.spares.Get().(*segment[T]); ok {
			return spent.items
		}
	}
	return make([]T, size)
}

func (s *segment[T]) holds(ticket uint64) bool { return ticket-s.base < uint64(len(s.items)) }

func (s *segment[T]) slot(ticket uint64) *T { return &s.items[ticket-s.base] }

func (q *queue[T]) init() {
	q.last = &segment[T]{items: make([]T, smallSegment)}
	q.first.Store(q.last)
}

// reserve returns the slot for the next ticket. Workers see it once the tail is raised.
func (q *queue[T]) reserve(ticket uint64) *T {
	if !q.last.holds(ticket) {
		q.extend(ticket)
	}
	return q.last.slot(ticket)
}

func (q *queue[T]) extend(base uint64) {
	s, size := &segment[T]{base: base, spares: q.last.spares}, min(2*len(q.last.items), largeSegment)
	if s.spares == nil && size == largeSegment {
		s.spares = new(sync.Pool)
	}
	s.items = s.slots(size)
	q.last.next.Store(s)
	q.last = s
}

func (q *queue[T]) push(item T) {
	*q.reserve(q.issued()) = item
	q.tail.Add(1)
}

// A reader is one worker's place in a queue.
type reader[T any] struct {
	at      *segment[T]
	claimed int32 // slots of at
	keeps   bool  // the slots stay in use after the worker is done with them
}

// leave tells the segment how many of its slots the worker has emptied.
func (r *reader[T]) leave() {
	if r.claimed > 0 && !r.keeps && r.at.emptied.Add(r.claimed) == largeSegment {
		r.at.recycle()
	}
	r.claimed = 0
}

// claim gives w the slot and ticket of its next item, or nil if w should leave.
// Unless r keeps it, w must empty the slot before it claims another.
func (q *queue[T]) claim(w *worker, r *reader[T]) (*T, uint64) {
	c := w.crew
	if c.gate != nil && !c.draining.Load() {
		return q.claimAtGate(w)
	}
	for !c.mustLeave() {
		switch head := q.head.Load(); {
		case head >= w.seenTail:
			if !q.lookForMore(w) {
				r.leave()
				return nil, 0
			}
		case r.at == nil || !r.at.holds(head):
			r.leave()
			if r.at = q.first.Load(); !r.at.holds(head) {
				q.pass(r.at, head)
			}
		case q.head.CompareAndSwap(head, head+1):
			if w.searching {
				w.found()
			}
			r.claimed++
			return r.at.slot(head), head
		default:
			// Claims collide when tasks are tiny, and then one worker alone is faster.
			pause()
		}
	}
	r.leave()
	return nil, 0
}

func (q *queue[T]) claimAtGate(w *worker) (slot *T, ticket uint64) {
	w.crew.gate.admit(w, &q.tickets, func() bool {
		for ticket = q.head.Load(); ticket < q.issued(); ticket = q.head.Load() {
			if s := q.first.Load(); !s.holds(ticket) {
				q.pass(s, ticket)
			} else if q.head.CompareAndSwap(ticket, ticket+1) {
				slot = s.slot(ticket)
				return true
			}
		}
		return false
	})
	return slot, ticket
}

// pass moves first on from s, if the head has really left s behind.
func (q *queue[T]) pass(s *segment[T], head uint64) {
	if next := s.next.Load(); head > s.base && next != nil && q.first.CompareAndSwap(s, next) && !q.followed {
		s.next.Store(nil)
	}
}

// moveOut empties a slot, so that it does not keep a finished item reachable.
func moveOut[T any](slot *T) T {
	var zero T
	item := *slot
	*slot = zero
	return item
}
