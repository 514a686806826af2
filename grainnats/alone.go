package grainnats

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A crash cuts short every item that runs in the process, whatever its queue.
// To find the item that causes it, one that was cut short runs alone.

// running is held with weight 1 by each item that runs, and wholly by one that runs alone.
var running = semaphore.NewWeighted(everyone)

const (
	everyone    = math.MaxInt64
	aloneWait   = 5 * time.Second // times an item's deliveries: how long it waits for the others to end
	aloneAtMost = time.Minute     // how long it keeps them out, since it may be waiting for one of them
)

// mustRunAlone reports whether the attempt that follows r does. That stops all
// other work, and most crashes are no item's doing. So after one crash an item
// runs as usual, unless this is its last attempt.
func (c config) mustRunAlone(r record) bool {
	if r.Unseen {
		r.Attempts++
	}
	return r.Run != "" && r.Attempts >= min(2, c.policy.Attempts-1)
}

// enter lets a token run beside others. While an item runs alone it reports false,
// and queues a new token afterwards. That item may need a limiter's slot, which
// this token would hold if it waited.
func (w *worker) enter(t *token) bool {
	if running.TryAcquire(1) {
		t.leave = func() { running.Release(1) }
		return true
	}
	w.helpers.Go(func() {
		if running.Acquire(w.fetching, 1) == nil {
			running.Release(1)
			_ = w.pool.Submit(w.lasting, new(token)) // it fails only if Work has stopped
		}
	})
	return false
}

// awaitAlone keeps new items from starting until all others have ended, and
// reports whether they did. A task may be waiting for one of those new items,
// so after a while it returns its own to the queue, and waits longer next time.
func (w *worker) awaitAlone(t *token) bool {
	t.leave()
	t.leave = func() {}
	d := t.item
	wait := aloneWait * time.Duration(d.meta.NumDelivered)
	ctx, cancel := context.WithTimeout(w.fetching, wait)
	defer cancel()
	if running.Acquire(ctx, everyone) == nil {
		t.leave = sync.OnceFunc(func() { running.Release(everyone) })
		time.AfterFunc(aloneAtMost, t.leave)
		return true
	}
	if w.fetching.Err() != nil {
		w.prefetched.release(d)
		w.requeue(d)
	} else {
		w.settled(d, w.tryLater(d, 3*wait, nil))
	}
	return false
}
