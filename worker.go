package grain

import (
	"context"
	"runtime"
	"sync/atomic"
)

// A worker is one goroutine of a crew, and the context of the tasks it runs.
// Only that goroutine writes to it for each task, so counting costs no shared write.
type worker struct {
	task
	crew   *crew
	id     int                     // its index in crew.workers
	main   func()                  // run, bound once so that a restart allocates nothing
	cancel context.CancelCauseFunc // only if crew.cancelEach

	searching bool
	slot      *slot  // under Within, the running task's
	seenTail  uint64 // tickets below this are known to exist
	lastBatch uint64 // how many tickets the last look at the tail found
	yieldAt   uint64 // the ticket from which to offer the processor once, or 0

	span              span // in a loop
	succeeded, failed atomic.Uint64
	position          atomic.Uint64 // of its latest item, in an ordered Pipe

	_ cacheLine
}

func newWorker(c *crew, id int) *worker {
	w := &worker{crew: c, id: id}
	w.Context, w.governor = c.ctx, c.sizedBy()
	if c.cancelEach {
		w.Context, w.cancel = context.WithCancelCause(c.ctx)
	}
	return w
}

// crewKey finds out whether a context belongs to a task of one crew.
type crewKey struct{ crew *crew }

func (w *worker) Value(key any) any {
	if key, ok := key.(crewKey); ok && key.crew == w.crew {
		return w
	}
	return w.task.Value(key)
}

func (w *worker) start() {
	if w.main == nil {
		w.main = w.run
	}
	go w.main()
}

func (w *worker) run() {
	defer w.crew.dismiss(w)
	defer w.returnLeases()
	w.lastBatch = 0
	w.crew.feed.work(w)
}

func (w *worker) search() {
	if !w.searching {
		w.searching = true
		w.crew.searching.Add(1)
	}
}

func (w *worker) stopSearching() {
	if w.searching {
		w.searching = false
		w.crew.searching.Add(-1)
	}
}

// found passes the search on, before w enters a task that may block.
func (w *worker) found() {
	w.stopSearching()
	if w.crew.understaffed() {
		w.crew.lockAndStaff()
	}
}

func (w *worker) yieldIfDue(ticket uint64) {
	if w.yieldAt > 0 && ticket >= w.yieldAt {
		w.yieldAt = 0
		runtime.Gosched()
	}
}

// taskContext is the context for the task that w has just claimed.
func (w *worker) taskContext() context.Context {
	if w.slot != nil {
		return w.slot
	}
	return w
}

// releaseSlot ends the task's hold on the limiter, if it has one.
func (w *worker) releaseSlot(succeeded bool) {
	if w.slot != nil {
		w.slot.release(succeeded)
		w.slot = nil
	}
}

// finish counts the claimed task, however it ended.
func (w *worker) finish(succeeded bool) {
	w.releaseSlot(succeeded)
	if succeeded {
		w.succeeded.Add(1)
	} else {
		w.failed.Add(1)
	}
}

func (w *worker) finished() uint64 { return w.succeeded.Load() + w.failed.Load() }
