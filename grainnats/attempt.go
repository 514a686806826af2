package grainnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/task"
)

var errWorkerDied = errors.New("the worker died or lost its connection while running this item")

// whileFull paces the tries to store a failure that there was no room for.
var whileFull = retry.Policy{Attempts: math.MaxInt, First: 250 * time.Millisecond, Longest: 10 * time.Second}

// runNext is the pool's task. It returns the item's error, so that the pool
// sizes itself on successes, but as a permanent one: retries are the server's
// to make, even if the pool was given grain.Retry.
func (w *worker) runNext(ctx context.Context, t *token) error {
	if w.fetching.Err() != nil || !w.enter(t) {
		return nil
	}
	defer func() { t.leave() }()
	// Under grain.Timeout the pool's clock runs already, and the item's is yet to start.
	if deadline, ok := ctx.Deadline(); ok {
		t.timeout = max(time.Until(deadline), 1)
	}
	d, stalled := w.prefetched.take()
	if d == nil && stalled {
		// Do not waste the start: under a slow Rate, the next item would
		// go stale as well, and none would ever run.
		d = w.fetchOne()
	}
	if t.item = d; d == nil {
		return nil
	}
	t.err = w.attempt(ctx, t)
	return retry.Permanent(t.err)
}

// attempt runs the token's item. Any attempt but the first is recorded before
// it starts, so that it counts even if it kills the process.
func (w *worker) attempt(ctx context.Context, t *token) error {
	d := t.item
	begun := w.local != nil && w.local.Ledger(w.name.itemStream()).Begin(d.meta.Sequence.Stream)
	if !begun && d.meta.NumDelivered == 1 {
		d.record.Attempts = 1
		err := w.run(ctx, t)
		if err == nil {
			w.prefetched.release(d)
			d.tell(ack)
			w.lastDone.Store(d)
		}
		return err
	}
	if err := w.loadRecord(w.lasting, d, begun); err != nil {
		w.settled(d, err)
		return nil
	}
	if d.refusals > 0 {
		w.settled(d, w.giveUp(d))
		return nil
	}
	if d.record.Run == runAlone && d.record.Attempts >= w.policy.Attempts {
		return errWorkerDied // only a crash while it ran alone can be its last
	}
	state := runShared
	if w.mustRunAlone(d.record) {
		if !w.awaitAlone(t) {
			return nil
		}
		state = runAlone
	}
	d.record.Attempts++
	d.record.Run = state
	// In a full store it runs unrecorded, since only that makes room.
	if err := w.saveRecord(w.lasting, d); err != nil && !noRoom(err) {
		w.settled(d, err)
		return nil
	}
	if err := w.run(ctx, t); err != nil {
		return err
	}
	w.settled(d, w.remove(w.lasting, d))
	return nil
}

func (w *worker) run(poolCtx context.Context, t *token) error {
	// It has the values of Work's context and, for grain.Overloaded and grain.Local, the pool's.
	ctx := retry.WithAttempt(task.WithValues(context.WithoutCancel(poolCtx), w.lasting), t.item.record.Attempts)
	if t.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.timeout)
		defer cancel()
	}
	return w.task(ctx, t.item.msg.Data)
}

// failed gets the errors, panics and Goexits of runNext.
func (w *worker) failed(t *token, cause error) {
	d := t.item
	if d == nil { // the token was still queued when the pool closed
		return
	}
	cause = cmp.Or(t.err, cause) // without the mark that runNext gave it
	// Sprint survives an Error method that panics, as a nil pointer's may.
	d.record.Error, d.record.Run = fmt.Sprint(cause), ""
	if pause, again := w.policy.Next(d.record.Attempts, cause); again {
		w.settled(d, w.tryLater(d, pause, w.saveRecord(w.lasting, d)))
	} else {
		w.settled(d, w.giveUp(d))
	}
}

// giveUp moves an item to the failures. If there is no room for it there, it
// stays in the queue, and comes back only for this to be tried again.
func (w *worker) giveUp(d *delivery) error {
	final := record{Attempts: d.record.Attempts, Error: d.record.Error}
	_, err := w.writeHistory(w.lasting, w.name.failedSubject(itemKey(d.meta)), 0, final, d.msg.Data)
	if err == nil {
		return w.remove(w.lasting, d)
	}
	d.refusals++
	pause, _ := whileFull.Next(d.refusals, nil)
	return w.tryLater(d, pause, err)
}

// tryLater has an item come back after the pause. saving is the outcome of
// writing what happened to it.
func (w *worker) tryLater(d *delivery, pause time.Duration, saving error) error {
	if saving != nil {
		w.unsaved.put(itemKey(d.meta), d.record.cut(), d.refusals, pause)
		if !noRoom(saving) {
			return saving
		}
		if !w.warnedFull.Swap(true) {
			slog.Warn("grainnats: no room to record attempts and failures; their items stay in the queue", "queue", w.name, "cause", saving)
		}
	}
	w.prefetched.release(d)
	const century = 100 * 365 * 24 * time.Hour // the server adds the pause to a time in nanoseconds
	return w.answer(w.lasting, d, fmt.Sprintf(nakDelayed, min(pause, century)))
}

// settled lets go of an item. After an error it is still in the queue, and
// comes back after AckWait. An outage passes, but a refusal would be repeated
// for ever and unseen, so it ends Work.
func (w *worker) settled(d *delivery, err error) {
	w.prefetched.release(d)
	if err != nil && !outage(err) {
		w.stop(fmt.Errorf("record an attempt in %s: %w", w.name.historyStream(), err))
	}
}
