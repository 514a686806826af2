package grain

import (
	"math"
	"sync/atomic"
)

// fullBatch is how many tickets make a look at the tail worth its cost to the
// producer, which has to fetch that cache line back.
const fullBatch = 256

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

func (t *tickets) waiting() int {
	head := t.head.Load()
	return int(min(t.tail.Load()-head, math.MaxInt32))
}

// take claims the next ticket, if there is one.
func (t *tickets) take() (uint64, bool) {
	for {
		head := t.head.Load()
		if head >= t.tail.Load() {
			return 0, false
		}
		if t.head.CompareAndSwap(head, head+1) {
			return head, true
		}
	}
}

// claim gives w the ticket of its next task, or false if w should leave.
func (t *tickets) claim(w *worker) (uint64, bool) {
	c := w.crew
	if c.gate != nil && !c.draining.Load() {
		return c.gate.claim(w, t)
	}
	for !c.mustLeave() {
		head := t.head.Load()
		switch {
		case head >= w.seenTail:
			if !t.lookForMore(w) {
				return 0, false
			}
		case t.head.CompareAndSwap(head, head+1):
			if w.searching {
				w.found()
			}
			return head, true
		default:
			// Claims collide when tasks are tiny, and then one worker alone is faster.
			pause()
		}
	}
	return 0, false
}

// lookForMore reads the tail. A worker on the heels of a fast producer first
// lets it get ahead; one that was started for a single task does not linger.
func (t *tickets) lookForMore(w *worker) bool {
	for {
		streaming := w.lastBatch > 1
		patient := w.lastBatch >= fullBatch
		if streaming && !patient {
			w.search()
			pause()
		}
		head := t.head.Load()
		w.seenTail = t.tail.Load()
		w.lastBatch = w.seenTail - head
		if w.lastBatch > 0 || !patient {
			return w.lastBatch > 0
		}
		w.lastBatch = 2
	}
}

// progress describes a crew whose tasks all come from t.
func (t *tickets) progress(c *crew) load {
	// Read in this order, a task that races with the snapshot is never counted twice.
	claimed := t.head.Load()
	s := c.tally()
	claimed = max(claimed, s.finished())
	s.Accepted = t.tail.Load()
	s.Running = int(claimed - s.finished())
	s.Queued = int(min(s.Accepted-claimed, math.MaxInt32))
	return load{Stats: s, held: s.Queued}
}
