package grain

import (
	"math"
	"runtime"
	"sync/atomic"
)

// fullBatch is how many tickets make a look at the tail worth its cost to the
// producer, which has to fetch that cache line back.
const fullBatch = 256

// lingerLooks is how often a worker that has been busy looks again at an empty queue.
const lingerLooks = 3

// tailLocked is the bit of the tail that a pool's producers use as a lock.
const tailLocked = 1 << 63

// tickets numbers the tasks of a queue, and hands each number to one worker.
//
// Workers learn of new tickets in batches but claim them singly, so that none
// is ever trapped behind a task that blocks.
type tickets struct {
	_    cacheLine
	tail atomic.Uint64 // tickets issued; one producer at a time writes it
	_    cacheLine
	head atomic.Uint64 // tickets claimed
}

func (t *tickets) issued() uint64 { return t.tail.Load() &^ tailLocked }

func (t *tickets) waiting() int {
	head := t.head.Load()
	return int(min(t.issued()-head, math.MaxInt32))
}

// lookForMore reads the tail, and reports whether w should stay.
//
// A worker on the heels of a fast producer first lets it get ahead, and if the
// queue is empty offers its processor, which the producer may be waiting for.
// A worker that was started for a single task does not linger.
func (t *tickets) lookForMore(w *worker) bool {
	streaming := w.lastBatch > 1
	if streaming && w.lastBatch < fullBatch {
		w.search()
		pause()
	}
	for looks := 0; ; looks++ {
		head := t.head.Load()
		w.seenTail = t.issued()
		if w.lastBatch = w.seenTail - head; w.lastBatch > 0 {
			return true
		}
		if !streaming || looks == lingerLooks {
			return false
		}
		w.search()
		if looks > 0 {
			pause()
		}
		runtime.Gosched()
	}
}

// progress describes a crew whose tasks all come from t.
func (t *tickets) progress(c *crew) load {
	// Read in this order, a task that races with the snapshot is never counted twice.
	claimed := t.head.Load()
	s := c.tally()
	claimed = max(claimed, s.finished())
	s.Accepted = t.issued()
	s.Running = int(claimed - s.finished())
	s.Queued = int(min(s.Accepted-claimed, math.MaxInt32))
	return load{Stats: s, held: s.Queued}
}
