package grainnats

import (
	"context"
	"errors"
	"fmt"
)

var errWorkerDied = errors.New("the worker died or lost its connection while running this item")

// takeTurn is the pool's task. It returns the item's error, so that the pool
// sizes itself on successes.
func (w *worker) takeTurn(ctx context.Context, t *turn) error {
	if w.fetching.Err() != nil {
		return nil
	}
	d, stalled := w.hand.take()
	if d == nil && stalled {
		// Do not waste the turn: under a slow Rate, the next item would
		// go stale as well, and none would ever run.
		d = w.fetchOne()
	}
	if d == nil {
		return nil
	}
	t.item = d
	if d.repeat {
		return w.runRecorded(ctx, d)
	}
	d.record.Attempts = 1
	if err := w.run(ctx, d); err != nil {
		return err
	}
	w.hand.release(d)
	if d.msg.Ack() == nil { // if it is lost, the item runs again
		w.lastDone.Store(d)
	}
	return nil
}

func (w *worker) run(poolCtx context.Context, d *delivery) error {
	return w.task(taskContext{w.lasting, poolCtx}, d.msg.Data())
}

// runRecorded runs an item that may have been tried before. The attempt is
// recorded before it starts, so that it counts even if it kills the process.
//
// Such a death cuts short every item that runs beside the culprit, and they all
// come back together. So an item whose attempt was cut short is a suspect, only
// one suspect runs at a time, and only a death during that run can be its last.
func (w *worker) runRecorded(ctx context.Context, d *delivery) error {
	if err := w.loadRecord(w.lasting, d); err != nil {
		w.settled(d, err)
		return nil
	}
	if d.record.Run == runAlone && d.record.Attempts >= w.attempts {
		return errWorkerDied
	}
	state := runShared
	if d.record.Run != "" {
		select {
		case w.suspect <- struct{}{}:
			defer func() { <-w.suspect }()
		case <-w.fetching.Done():
			w.hand.release(d)
			w.handBack(d)
			return nil
		}
		state = runAlone
	}
	d.record.Attempts++
	d.record.Run = state
	if err := w.saveRecord(w.lasting, d); err != nil {
		w.settled(d, err)
		return nil
	}
	if err := w.run(ctx, d); err != nil {
		return err
	}
	w.settled(d, w.remove(w.lasting, d))
	return nil
}

// turnFailed gets the errors, panics and Goexits of takeTurn.
func (w *worker) turnFailed(t *turn, cause error) {
	d := t.item
	if d == nil { // the turn was still queued when the pool closed
		return
	}
	// Sprint survives an Error method that panics, as a nil pointer's may.
	d.record.Error, d.record.Run = fmt.Sprint(cause), ""
	var err error
	if d.record.Attempts >= w.attempts {
		if err = w.saveFailure(w.lasting, d); err == nil {
			err = w.remove(w.lasting, d)
		}
	} else if err = w.saveRecord(w.lasting, d); err == nil {
		w.hand.release(d)
		err = w.postpone(w.lasting, d)
	}
	w.settled(d, err)
}

// settled lets go of an item. After an error it is still in the queue, and
// comes back after AckWait. An outage passes, but a refusal would be repeated
// for ever and unseen, so it ends Work.
func (w *worker) settled(d *delivery, err error) {
	w.hand.release(d)
	if err != nil && !errors.Is(err, errUnreachable) {
		w.stop(fmt.Errorf("record an attempt in %s: %w", w.name.historyStream(), err))
	}
}

// A taskContext has the values of Work's context and, for grain.Overloaded and
// grain.Local, of the pool's. It never ends.
type taskContext struct {
	context.Context
	pool context.Context
}

func (c taskContext) Value(key any) any {
	if v := c.pool.Value(key); v != nil {
		return v
	}
	return c.Context.Value(key)
}
