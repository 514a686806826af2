package grainnats

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A request for items cannot be withdrawn: what is on its way would be
	// dropped, and lie unclaimed for AckWait. So each is short, and is seen
	// through to its end.
	fetchWait = 250 * time.Millisecond

	// fetchBytes is well under the 64 MiB of backlog at which a server drops a client.
	fetchBytes = 16 << 20

	// A server delivers faster than it can sync acknowledgements. Waiting for it
	// after this many items bounds what a crash would have run again.
	confirmEvery = 2048

	doubtTime = time.Second
)

// fetchUntilStopped feeds the pool. It returns nil if the worker was stopped,
// or else the reason that it cannot go on.
func (w *worker) fetchUntilStopped() error {
	for unconfirmed := 0; w.fetching.Err() == nil; {
		want := w.hand.wanted(w.pool.Stats())
		if want == 0 {
			select {
			case <-w.hand.room:
			case <-w.fetching.Done():
			}
			continue
		}
		got, err := w.fetch(want)
		if err != nil {
			if err := w.awaitServer(); err != nil {
				return err
			}
		}
		if unconfirmed += got; unconfirmed >= confirmEvery {
			w.confirmDone()
			unconfirmed = 0
		}
	}
	return nil
}

func (w *worker) fetch(n int) (got int, err error) {
	if !w.nc.IsConnected() {
		return 0, errUnreachable
	}
	// FetchMaxBytes would be exact, but in a cluster the server's notice that
	// such a request is complete overtakes the items, and the client drops them.
	n = min(n, 1+fetchBytes/(1+w.itemSize))
	batch, err := w.consumer.Fetch(n, jetstream.FetchMaxWait(fetchWait))
	if err != nil {
		return 0, err
	}
	for msg := range batch.Messages() {
		d := newDelivery(msg)
		if d == nil {
			continue
		}
		got++
		w.itemSize = max(len(msg.Data()), w.itemSize-w.itemSize/16)
		d.repeat = w.inDoubt(d.arrived) || d.repeat
		if w.hand.add(d) {
			if err := w.pool.TrySubmit(new(turn)); err != nil {
				w.stop(err)
			}
		}
	}
	return got, batch.Error()
}

// fetchOne gets an item, if one is ready, for a turn that has come up.
func (w *worker) fetchOne() *delivery {
	batch, err := w.consumer.FetchNoWait(1)
	if err != nil {
		return nil
	}
	if msg, ok := <-batch.Messages(); ok {
		if d := newDelivery(msg); d != nil && w.hand.hold(d) {
			return d
		}
	}
	return nil
}

// newDelivery returns nil for a message that did not come from the queue.
func newDelivery(msg jetstream.Msg) *delivery {
	meta, err := msg.Metadata()
	if err != nil {
		return nil
	}
	return &delivery{msg: msg, meta: meta, arrived: time.Now(), repeat: meta.NumDelivered > 1}
}

// inDoubt reports whether a first delivery at this time may in truth be a repeat.
//
// A server saves its count of deliveries some time after it makes them. An item
// that kills the process, and an embedded server with it, would look new after
// every restart. What was forgotten is first in line, so after a crash the
// first items are all treated as repeats.
func (w *worker) inDoubt(now time.Time) bool {
	if w.doubtUntil.IsZero() {
		w.doubtUntil = now
		if recoveredFromCrash(w.nc) {
			w.doubtUntil = now.Add(doubtTime)
		}
	}
	return now.Before(w.doubtUntil)
}

// awaitServer follows a failed fetch. It returns an error if trying again is pointless.
func (w *worker) awaitServer() error {
	pause(w.fetching, retryPause)
	_, err := w.findConsumer()
	if errors.Is(err, errUnreachable) && !w.nc.IsClosed() {
		return nil
	}
	return err
}

func (w *worker) findConsumer() (consumer jetstream.Consumer, err error) {
	err = retry(w.fetching, w.nc, func(ctx context.Context) (err error) {
		consumer, err = w.lookUpConsumer(ctx)
		return err
	})
	return consumer, err
}
