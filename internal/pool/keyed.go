package pool

import (
	"math"
	"sync/atomic"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/queue"
)

// A lane keeps the items of one key in order. They go through the pool's queue
// like any others, each with its turn. A worker that claims one before its turn
// parks it and goes on, so a slow key holds one worker at most.
type lane[T any] struct {
	// Twice the number of finished items, plus 1 while some are parked. A worker
	// that parks sets that bit and reads the turn in one step, and one that
	// finishes does the reverse, so one of them sees to the item.
	state  atomic.Uint64
	hash   uint64
	parked list.Heap[job[T]] // by turn; guarded by the mutex
}

const anyParked, oneTurn = 1, 2

func (l *lane[T]) turn() uint64 { return l.state.Load() / oneTurn }

// park sets j aside, and reports false if its turn has come meanwhile.
func (me *worker[T]) park(j *job[T]) bool {
	me.group.Lock()
	defer me.group.Unlock()
	if !me.parkLocked(*j) {
		return false
	}
	*j = job[T]{}
	return true
}

func (p *Pool[T]) parkLocked(j job[T]) bool {
	l := j.lane
	if l.state.Or(anyParked)/oneTurn == j.turn {
		p.tidy(l)
		return false
	}
	if p.lanes == nil {
		p.lanes = map[*lane[T]]struct{}{}
	}
	p.lanes[l] = struct{}{}
	l.parked.Push(int64(j.turn), j)
	p.parked++
	return true
}

// advance follows a finished item of l.
func (me *worker[T]) advance(l *lane[T]) {
	if me.w.Scarce() && me.queue.Len() > 0 {
		me.group.Lock()
		me.sortQueue(&me.reader, math.MaxInt)
		me.group.Unlock()
	}
	if l.state.Add(oneTurn)&anyParked != 0 {
		me.unpark(l)
	}
}

// sortQueue moves the queued items to their lanes or to the heap, until that has
// enough. The keys that are free then go before one that comes free, however
// many items that one has.
func (p *Pool[T]) sortQueue(r *queue.Reader[entry[T]], enough int) {
	p.queue.Refresh(r)
	for p.heap.Len() < enough {
		slot, ticket := p.queue.Claim(r)
		if slot == nil {
			return
		}
		if j := (job[T]{queue.Take(slot), ticket}); j.lane == nil || !p.parkLocked(j) {
			p.pushAhead(j)
		}
	}
}

func (p *Pool[T]) unpark(l *lane[T]) {
	p.group.Lock()
	defer p.group.Unlock()
	if l.parked.Len() > 0 && uint64(l.parked.Lowest()) == l.turn() {
		p.parked--
		p.pushAhead(l.parked.Pop())
	}
	p.tidy(l)
}

// pushAhead puts back a job that is older than all in the queue.
func (p *Pool[T]) pushAhead(j job[T]) { p.push(math.MinInt64, j) }

func (p *Pool[T]) tidy(l *lane[T]) {
	if l.parked.Len() == 0 {
		l.state.And(^uint64(anyParked))
		delete(p.lanes, l)
	}
}

// findFreeKey reports whether an item could start, before the worker waits for
// leave to start one. Only claiming it can tell, so it is then put back.
func (me *worker[T]) findFreeKey() bool {
	var j job[T]
	if !me.next(&j) {
		return false
	}
	me.group.Lock()
	defer me.group.Unlock()
	me.pushAhead(j)
	return !me.group.Halted()
}
