package grain

import "sync/atomic"

// Segments double from the small size, which suits a short call, to the large
// one, which makes allocation rare.
const (
	smallSegment = 8
	largeSegment = 1024
)

// A queue passes items from one producer at a time to many workers. It is a
// chain of segments, each used once and then left to the garbage collector, so
// a slow reader can never see a slot that has been filled again.
//
// A segment that has been passed is unlinked. Otherwise a worker that the
// scheduler stops while it holds one would keep every later one alive.
type queue[T any] struct {
	last *segment[T] // the producer's
	tickets
	first    atomic.Pointer[segment[T]] // no later than the segment of the head
	followed bool                       // a reader comes after the workers, and does the unlinking
	_        cacheLine
}

type segment[T any] struct {
	base  uint64 // the ticket of items[0]
	items []T
	next  atomic.Pointer[segment[T]]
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
	s := &segment[T]{base: base, items: make([]T, min(2*len(q.last.items), largeSegment))}
	q.last.next.Store(s)
	q.last = s
}

func (q *queue[T]) push(item T) {
	*q.reserve(q.issued()) = item
	q.tail.Add(1)
}

// claim gives w the slot and ticket of its next item, or nil if w should leave.
func (q *queue[T]) claim(w *worker) (*T, uint64) {
	c := w.crew
	if c.gate != nil && !c.draining.Load() {
		return q.claimAtGate(w)
	}
	for !c.mustLeave() {
		head, s := q.head.Load(), q.first.Load()
		switch {
		case head >= w.seenTail:
			if !q.lookForMore(w) {
				return nil, 0
			}
		case !s.holds(head):
			q.pass(s, head)
		case q.head.CompareAndSwap(head, head+1):
			if w.searching {
				w.found()
			}
			return s.slot(head), head
		default:
			// Claims collide when tasks are tiny, and then one worker alone is faster.
			pause()
		}
	}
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
