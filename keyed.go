package grain

import "context"

// A lane lines up the items of one key. It lets one at a time into the pool's
// queue, so a slow key holds one worker at most. The pool's mutex guards it.
type lane[T any] struct {
	users   int    // unfinished items, and calls of Submit on their way in
	forget  func() // removes the lane from the pool's map
	serial  uint64 // of the item that is ready or running
	waiting line[laneItem[T]]
	place   place[lane[T]] // in busyLanes while an item is ready or running
}

type laneItem[T any] struct {
	item   T
	serial uint64 // how many items the pool had accepted before it
	place  place[laneItem[T]]
}

// NewKeyedPool is [NewPool] for items that must keep their order: those with
// the same key run one at a time, in the order accepted. A slow key holds up no
// other while the queue has room. A key takes memory only while it has
// unfinished items. The submitter's goroutine calls key.
func NewKeyedPool[T any, K comparable](key func(T) K, fn func(context.Context, T) error, failed func(T, error), opts ...Option) *Pool[T] {
	needFunc("NewKeyedPool", "key", key == nil)
	public := newPool("NewKeyedPool", fn, failed, opts)
	p := &public.pool
	lanes := make(map[K]*lane[T])
	p.laneOf = func(item T) *lane[T] {
		k := key(item)
		if k != k { //nolint:gocritic // true of NaN, which could never be deleted from the map
			return &lane[T]{users: 1}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		l := lanes[k]
		if l == nil {
			l = &lane[T]{forget: func() { delete(lanes, k) }}
			lanes[k] = l
		}
		l.users++
		return l
	}
	return public
}

func (l *lane[T]) release() {
	if l.users--; l.users == 0 && l.forget != nil {
		l.forget()
	}
}

// enterLane reports whether an accepted item may start, and otherwise lines it up.
func (p *pool[T]) enterLane(e entry[T]) bool {
	l, serial := e.lane, p.accepted()
	if l.place.in == nil {
		p.busyLanes.join(&l.place, l)
		l.serial = serial
		return true
	}
	next := &laneItem[T]{item: e.item, serial: serial}
	l.waiting.join(&next.place, next)
	p.inLanes++
	return false
}

// advance follows a finished item with the next of its key. That joins the
// back of the queue, so a busy key cannot starve the others.
func (p *pool[T]) advance(l *lane[T]) {
	l.release()
	next := l.waiting.front()
	if next == nil {
		l.place.leave()
		return
	}
	next.place.leave()
	p.inLanes--
	l.serial = next.serial
	p.makeReady(entry[T]{next.item, l})
}

// emptyLanes frees every waiting item to be reported, each in a lane of its own.
func (p *pool[T]) emptyLanes() {
	for at := p.busyLanes.first; at != nil; at = at.next {
		l := at.member
		for next := l.waiting.front(); next != nil; next = l.waiting.front() {
			next.place.leave()
			p.inLanes--
			l.release()
			p.makeReady(entry[T]{next.item, &lane[T]{users: 1, serial: next.serial}})
		}
	}
}
