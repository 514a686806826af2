// Package queue passes items from producers to workers, first in, first out.
//
// Each item has a ticket, its number. Workers learn of new tickets in batches
// but claim them singly, so that none is ever trapped behind a task that blocks.
package queue

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/grain/grain/internal/notify"
)

const (
	// Segments double from the small size, which suits a short call, to the large
	// one, which makes allocation rare.
	smallSegment = 8
	largeSegment = 1024

	// locked is the bit of the tail that producers use as their lock, so that one
	// write both unlocks it and issues a ticket.
	locked = 1 << 63
)

// A Queue is a chain of segments, each for one range of tickets, so a slow
// worker can never take a later item for the one it came for.
//
// A segment that has been passed is unlinked. Otherwise a worker that the
// runtime stops while it holds one would keep every later one alive.
type Queue[T any] struct {
	last *segment[T]   // guarded by the tail's lock
	end  uint64        // the first ticket after last; likewise
	tail atomic.Uint64 // tickets issued; written by whoever holds its lock
	_    notify.Pad

	head     atomic.Uint64              // tickets claimed; any Reader raises it
	first    atomic.Pointer[segment[T]] // no later than the head's segment; any Reader moves it on
	followed bool                       // a Follower comes after the Readers, and unlinks and recycles
	_        notify.Pad
}

type segment[T any] struct {
	base  uint64 // the ticket of items[0]
	items []T
	next  atomic.Pointer[segment[T]]

	emptied atomic.Int32 // slots that Readers are done with, as far as they have said
	spares  *sync.Pool   // the queue's spent segments; nil in a small one
}

func (s *segment[T]) holds(ticket uint64) bool { return ticket-s.base < uint64(len(s.items)) }

func (s *segment[T]) slot(ticket uint64) *T { return &s.items[ticket-s.base] }

// recycle offers the slots, which must be zero and out of use, to a later segment.
func (s *segment[T]) recycle() {
	if s.spares != nil {
		s.spares.Put(s)
	}
}

// Init must come before any other use.
func (q *Queue[T]) Init() {
	q.last = &segment[T]{items: make([]T, smallSegment)}
	q.end = smallSegment
	q.first.Store(q.last)
}

// Issued returns how many items have been pushed.
func (q *Queue[T]) Issued() uint64 { return q.tail.Load() &^ locked }

// Claimed returns how many items Readers have taken.
func (q *Queue[T]) Claimed() uint64 { return q.head.Load() }

// Len returns how many items wait for a Reader.
func (q *Queue[T]) Len() int {
	head := q.head.Load()
	return int(min(q.Issued()-head, math.MaxInt32))
}

// TryLock is Lock if no other producer is in the way.
func (q *Queue[T]) TryLock() (ticket uint64, ok bool) {
	ticket = q.tail.Load()
	return ticket, ticket&locked == 0 && q.tail.CompareAndSwap(ticket, ticket|locked)
}

// Lock shuts out other producers, and returns the next ticket. Its holder must
// not block or run the user's code.
func (q *Queue[T]) Lock() (ticket uint64) {
	for try := 0; ; try++ {
		if ticket, ok := q.TryLock(); ok {
			return ticket
		}
		notify.Backoff(try)
	}
}

// Unlock ends a Lock that returned ticket, and pushes nothing.
func (q *Queue[T]) Unlock(ticket uint64) { q.tail.Store(ticket) }

// Slot returns the empty slot of the next ticket, for the producer to fill.
func (q *Queue[T]) Slot(ticket uint64) *T {
	if ticket == q.end {
		q.extend(ticket)
	}
	return &q.last.items[ticket-q.last.base]
}

// Publish shows the filled slot to the Readers, and unlocks. A queue that has
// one producer at a time needs no Lock before.
func (q *Queue[T]) Publish(ticket uint64) { q.tail.Store(ticket + 1) }

func (q *Queue[T]) extend(base uint64) {
	s, size := &segment[T]{base: base, spares: q.last.spares}, min(2*len(q.last.items), largeSegment)
	if s.spares == nil && size == largeSegment {
		s.spares = new(sync.Pool)
	}
	if s.spares != nil {
		if spent, ok := s.spares.Get().(*segment[T]); ok {
			s.items = spent.items
		}
	}
	if s.items == nil {
		s.items = make([]T, size)
	}
	q.last.next.Store(s)
	q.last, q.end = s, base+uint64(size)
}

// Take empties a slot, so that it does not keep a finished item reachable.
func Take[T any](slot *T) T {
	var zero T
	item := *slot
	*slot = zero
	return item
}
