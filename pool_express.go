package grain

import (
	"context"
	"runtime"
	"sync/atomic"
)

const (
	// expressTries is how often a producer tries for the tail before it queues for the mutex.
	expressTries = 4

	// briskRoom is the room, made during one pause, that shows tasks to be tiny.
	briskRoom = 16
)

// express is a way into a pool without its mutex, open while there is known to
// be room and nobody waits.
//
// A producer locks the queue's tail, and one write then both unlocks it and
// issues the ticket: two atomic writes, where the mutex makes three and shares
// its cache line with the workers. Whoever holds the mutex and needs the count
// of accepted items to stand still shuts the way, by locking the tail and
// leaving it so.
type express struct {
	shut atomic.Bool // written under the pool's mutex

	// Guarded by the tail's lock.
	until uint64 // the first ticket that there may be no room for
	brisk bool   // the last opening was for many items
}

// submit takes the express way if it can.
func (p *pool[T]) submit(ctx context.Context, item T, mayWait bool) error {
	if ctx.Err() != nil {
		return p.submitByMutex(ctx, item, mayWait)
	}
	ticket, ok := p.ready.tryLock()
	for tries := 1; !ok; tries++ {
		if tries == expressTries || p.express.shut.Load() {
			return p.submitByMutex(ctx, item, mayWait)
		}
		pause() // the producer that has the tail is faster alone
		ticket, ok = p.ready.tryLock()
	}
	if ticket >= p.express.until {
		brisk := p.express.brisk
		p.ready.tail.Store(ticket)
		if brisk && mayWait {
			pause() // tiny tasks make room in less time than it takes to sleep and wake
		}
		return p.submitByMutex(ctx, item, mayWait)
	}
	// This is reserve, which is too large for the compiler to inline.
	if !p.ready.last.holds(ticket) {
		p.ready.extend(ticket)
	}
	p.ready.last.slot(ticket).item = item
	p.ready.tail.Store(ticket + 1)
	if p.needsSearcher() {
		p.lockAndStaff()
	}
	return nil
}

func (t *tickets) tryLock() (tail uint64, ok bool) {
	tail = t.tail.Load()
	return tail, tail&tailLocked == 0 && t.tail.CompareAndSwap(tail, tail|tailLocked)
}

func (p *pool[T]) shutExpress() {
	if p.express.shut.Load() {
		return
	}
	p.express.shut.Store(true)
	for _, ok := p.ready.tryLock(); !ok; _, ok = p.ready.tryLock() {
		runtime.Gosched() // its holder runs none of the user's code, and needs only a processor
	}
}

// openExpress must follow shutExpress, in a pool that is open and has no submitter waiting.
func (p *pool[T]) openExpress() {
	if p.laneOf != nil {
		return
	}
	tail := p.ready.issued()
	p.express.until = p.knownFinished + min(p.capacity(), tailLocked)
	p.express.brisk = p.governor.procs > 1 && p.express.until > tail+briskRoom
	p.express.shut.Store(false)
	p.ready.tail.Store(tail)
}
