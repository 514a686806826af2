package queue

import "github.com/grain/grain/internal/notify"

// A Reader is one worker's place in a queue. Its zero value knows of no items.
type Reader[T any] struct {
	at      *segment[T]
	known   uint64 // tickets below this exist
	batch   uint64 // how many were waiting at the last Refresh
	claimed int32  // slots of at

	// For TryClaim: at's slots, cut off at the last that is known to be filled, and the ticket of the first.
	ready []T
	base  uint64
}

// Batch returns how many items the last Refresh found.
func (r *Reader[T]) Batch() uint64 { return r.batch }

// Refresh tells r of new items, and reports whether any are waiting. It costs
// the producer a cache miss.
func (q *Queue[T]) Refresh(r *Reader[T]) bool {
	head := q.head.Load()
	r.known = q.Issued()
	r.batch = r.known - head
	return r.batch > 0
}

// TryClaim is Claim for the usual case, and small enough to be inlined. After nil, call Claim.
func (q *Queue[T]) TryClaim(r *Reader[T]) (*T, uint64) {
	head := q.head.Load()
	if i := head - r.base; i < uint64(len(r.ready)) && q.head.CompareAndSwap(head, head+1) {
		r.claimed++
		return &r.ready[i], head
	}
	return nil, 0
}

// Claim returns the slot and ticket of the first item, or nil if r knows of
// none. Unless the queue has a Follower, the caller must empty the slot before
// it uses r again.
func (q *Queue[T]) Claim(r *Reader[T]) (*T, uint64) {
	for {
		switch head := q.head.Load(); {
		case head >= r.known:
			return nil, 0
		case r.at == nil || !r.at.holds(head):
			q.Leave(r)
			r.ready = nil
			if r.at = q.first.Load(); !r.at.holds(head) {
				q.pass(r.at, head)
			}
		case q.head.CompareAndSwap(head, head+1):
			r.claimed++
			r.base, r.ready = r.at.base, r.at.items[:min(r.known-r.at.base, uint64(len(r.at.items)))]
			return r.at.slot(head), head
		default:
			notify.Spin() // claims collide when tasks are tiny, and then one worker alone is faster
		}
	}
}

// Leave reports the slots that r has emptied, so that they can be used again.
func (q *Queue[T]) Leave(r *Reader[T]) {
	if r.claimed > 0 && !q.followed && r.at.emptied.Add(r.claimed) == largeSegment {
		r.at.recycle()
	}
	r.claimed = 0
}

// pass moves first on from s, if the head has really left s behind.
func (q *Queue[T]) pass(s *segment[T], head uint64) {
	if next := s.next.Load(); head > s.base && next != nil && q.first.CompareAndSwap(s, next) && !q.followed {
		s.next.Store(nil)
	}
}

// A Follower visits the slots in order, after the Readers have claimed them.
type Follower[T any] struct {
	q     *Queue[T]
	at    *segment[T]
	known uint64
}

// Follow returns the queue's one Follower. It must come before the first item.
func (q *Queue[T]) Follow() Follower[T] {
	q.followed = true
	return Follower[T]{q: q, at: q.last}
}

// Peek returns the slot of the ticket after the last one visited, or nil if that has not been issued.
func (f *Follower[T]) Peek(ticket uint64) *T {
	if ticket >= f.known {
		if f.known = f.q.Issued(); ticket >= f.known {
			return nil
		}
	}
	if f.at.holds(ticket) {
		return f.at.slot(ticket)
	}
	return f.at.next.Load().slot(ticket)
}

// TryPeek is Peek for the usual case, in which Visit has nothing to do. After nil, call those.
func (f *Follower[T]) TryPeek(ticket uint64) *T {
	if ticket < f.known && ticket-f.at.base < uint64(len(f.at.items)) {
		return &f.at.items[ticket-f.at.base]
	}
	return nil
}

// Visit notes that a Reader has claimed the ticket, and that nobody needs the
// slots before it. Only then are the Readers known to have passed their segment.
func (f *Follower[T]) Visit(ticket uint64) {
	if ticket-f.at.base == uint64(len(f.at.items)) {
		f.advance()
	}
}

func (f *Follower[T]) advance() {
	clear(f.at.items)
	f.at.recycle()
	f.at = f.at.next.Swap(nil)
}
