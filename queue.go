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
type queue[T any] struct {
	last *segment[T] // the producer's
	tickets
	first atomic.Pointer[segment[T]] // no later than the segment of the head
	_     cacheLine
}

type segment[T any] struct {
	base  uint64 // the ticket of items[0]
	items []T
	next  atomic.Pointer[segment[T]]
}

func (q *queue[T]) init() {
	q.last = &segment[T]{items: make([]T, smallSegment)}
	q.first.Store(q.last)
}

// reserve returns the slot of the next item. Workers see it after publish.
func (q *queue[T]) reserve() *T {
	s, tail := q.last, q.tail.Load()
	if tail-s.base == uint64(len(s.items)) {
		s = &segment[T]{base: tail, items: make([]T, min(2*len(s.items), largeSegment))}
		q.last.next.Store(s)
		q.last = s
	}
	return &s.items[tail-s.base]
}

func (q *queue[T]) publish() { q.tail.Add(1) }

func (q *queue[T]) push(item T) {
	*q.reserve() = item
	q.publish()
}

// claimSlot gives w the slot and ticket of its next item, or nil if w should leave.
func (q *queue[T]) claimSlot(w *worker) (*T, uint64) {
	// Loaded afresh for each item: a segment kept by a blocked worker would keep every later one alive.
	first := q.first.Load()
	ticket, ok := q.claim(w)
	if !ok {
		return nil, 0
	}
	s := first.seek(ticket)
	if s != first {
		q.first.CompareAndSwap(first, s)
	}
	return &s.items[ticket-s.base], ticket
}

// seek returns the segment, s or a later one, that holds an issued ticket.
func (s *segment[T]) seek(ticket uint64) *segment[T] {
	for ticket-s.base >= uint64(len(s.items)) {
		s = s.next.Load()
	}
	return s
}

// moveOut empties a slot, so that it does not keep a finished item reachable.
func moveOut[T any](slot *T) T {
	var zero T
	item := *slot
	*slot = zero
	return item
}
