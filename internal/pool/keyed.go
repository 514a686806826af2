package pool

import (
	"math"
	"sync/atomic"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// A lane keeps the items of one key in order. They go through the pool's queue
// like any others, each with its turn. A worker that claims one before its turn
// parks it and goes on, so a slow key holds one worker at most.
type lane[T any] struct {
	// Twice the number of finished items, plus 1 while some are parked. A worker
	// that parks sets that bit and reads the turn in one step, and one that
	// finishes does the reverse, so one of them sees to the item.
	state  atomic.Uint64
	parked list.Heap[job[T]] // by turn; guarded by the mutex
}

const anyParked, oneTurn = 1, 2

func (l *lane[T]) turn() uint64 { return l.state.Load() / oneTurn }

// keys is the producers' side of the lanes, which workers never touch. It goes
// by a seeded 64-bit hash, and so keeps no key reachable. Two keys with one hash
// would only take turns.
type keys[T any] struct {
	byHash  map[uint64]*key[T]
	sweepAt int
}

type key[T any] struct {
	lane   *lane[T]
	issued uint64
}

// leastSweep is how many keys a pool remembers although they have no items.
const leastSweep = 2048

// issue gives an item its turn.
func (k *keys[T]) issue(hash uint64) (*lane[T], uint64) {
	key := k.byHash[hash]
	if key == nil {
		key = k.add(hash)
	}
	key.issued++
	return key.lane, key.issued - 1
}

func (k *keys[T]) add(hash uint64) *key[T] {
	if k.byHash == nil {
		k.byHash = map[uint64]*key[T]{}
	}
	if len(k.byHash) >= k.sweepAt {
		for hash, key := range k.byHash {
			if key.lane.turn() == key.issued {
				delete(k.byHash, hash)
			}
		}
		k.sweepAt = max(2*len(k.byHash), leastSweep)
	}
	added := &key[T]{lane: new(lane[T])}
	k.byHash[hash] = added
	return added
}

// park sets j aside, and reports false if its turn has come meanwhile.
func (me *worker[T]) park(j *job[T]) bool {
	me.group.Lock()
	defer me.group.Unlock()
	if me.group.Halted() {
		// Not on this goroutine, whose guard would take a crash in failed for the task's.
		me.dropAll([]sched.Job[job[T]]{{Item: *j, Err: task.ErrClosed}})
	} else if !me.parkLocked(*j) {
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

// drop reports an item out of turn.
func (me *worker[T]) drop(j job[T], err error) {
	j.lane = nil
	me.Finish(j, err, false)
}

// advance follows a finished item of l.
func (me *worker[T]) advance(l *lane[T]) {
	if me.w.Scarce() && me.queue.Len() > 0 {
		me.sortQueue()
	}
	if l.state.Add(oneTurn)&anyParked != 0 {
		me.unpark(l)
	}
}

// sortQueue moves every queued item to its lane or to the heap. The keys that
// are free then go before one that comes free, however many items that one has.
func (me *worker[T]) sortQueue() {
	me.group.Lock()
	defer me.group.Unlock()
	me.queue.Refresh(&me.reader)
	for !me.group.Halted() {
		slot, ticket := me.queue.Claim(&me.reader)
		if slot == nil {
			return
		}
		if j := (job[T]{queue.Take(slot), ticket}); !me.parkLocked(j) {
			me.pushAhead(j)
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
	halted := me.group.Halted()
	if !halted {
		me.pushAhead(j)
	}
	me.group.Unlock()
	if halted {
		me.drop(j, task.ErrClosed)
	}
	return !halted
}
