package grainnats

import (
	"cmp"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A request for items cannot be withdrawn, as those on their way would lie
	// unclaimed for AckWait. So each request is short, and runs to its end.
	fetchWait = 250 * time.Millisecond

	// A server delivers faster than it can sync acknowledgements. Waiting for it
	// after this many items bounds what a crash would have run again.
	confirmEvery = 2048

	// A server may find damage only when it comes to read it, and then tells no one.
	inspectEvery = time.Minute
)

// fetchUntilStopped feeds the pool. It returns nil if the worker was stopped,
// or else the reason that it cannot go on.
func (w *worker) fetchUntilStopped() error {
	p, err := w.newPuller(w.name.consumerAPI("MSG.NEXT"), w.accept)
	if err != nil {
		return err
	}
	defer p.close()
	for confirmed := int64(0); w.fetching.Err() == nil; {
		want := w.prefetched.wanted(w.pool.Stats())
		if want == 0 {
			select {
			case <-w.prefetched.room:
			case <-w.fetching.Done():
			}
			continue
		}
		switch err := w.fetch(p, want); {
		case isAny(err, nats.ErrPermissionViolation, nats.ErrMaxSubscriptionsExceeded):
			return err
		case err != nil:
			pause(w.fetching, retryPause)
			fallthrough
		case time.Since(w.inspected) > inspectEvery:
			if err := w.inspectPatiently(); err != nil && (!outage(err) || w.nc.IsClosed()) {
				return err
			}
		}
		if received := p.received.Load(); received-confirmed >= confirmEvery {
			w.confirmDone()
			confirmed = received
		}
	}
	return nil
}

// inspect reads the consumer's limits, and checks that the queue is there and whole.
func (w *worker) inspect() error {
	w.inspected = time.Now()
	items, err := w.lookUpStream(w.fetching, w.name.itemStream())
	if err != nil {
		return err
	}
	consumer, err := w.lookUpConsumer(w.fetching)
	if err != nil {
		return err
	}
	w.consumer = consumer.CachedInfo().Config
	return w.checkLoss(w.fetching, items, consumer.CachedInfo(), false)
}

// inspectPatiently does not at once believe a cluster that the queue is gone. A
// server that is starting says so of a stream or consumer that it has yet to load.
func (w *worker) inspectPatiently() error {
	clustered := w.nc.ConnectedClusterName() != "" || w.domain != ""
	for start := time.Now(); ; pause(w.fetching, retryPause) {
		err := w.inspect()
		if !clustered || !isAny(err, jetstream.ErrStreamNotFound, jetstream.ErrConsumerNotFound) || time.Since(start) > offlinePatience {
			return err
		}
	}
}

func (w *worker) fetch(p *puller, n int) error {
	if !w.nc.IsConnected() || !p.sub.IsValid() {
		return nats.ErrDisconnected
	}
	if err := w.fault(); err != nil { // it could not note that the items are done
		return err
	}
	limits := &w.consumer
	next := server.JSApiConsumerGetNextRequest{
		Batch:   atMost(n, limits.MaxRequestBatch),
		Expires: atMost(fetchWait, limits.MaxRequestExpires),
	}
	if next.Batch > 1 {
		next.MaxBytes = atMost(w.window.bytes(), limits.MaxRequestMaxBytes)
	}
	start, before := time.Now(), p.received.Load()
	filled, err := p.pull(w.pulling, next)
	if filled && p.received.Load() == before { // the next item alone is larger
		next.Batch, next.MaxBytes = 1, 0
		_, err = p.pull(w.pulling, next)
	}
	w.window.adjust(time.Since(start), filled)
	return err
}

// atMost applies one of the consumer's limits, where 0 is none.
func atMost[N int | time.Duration](n, limit N) N { return min(n, cmp.Or(max(limit, 0), n)) }

// accept puts an item that has arrived in line for the pool.
func (w *worker) accept(d *delivery) {
	if w.prefetched.hold(d) && w.prefetched.add(d) {
		if err := w.pool.Submit(w.lasting, new(token)); err != nil { // which has Work's priority
			w.stop(err)
		}
	}
}

// fetchOne gets an item, if one is ready, for a token that has come up.
func (w *worker) fetchOne() (item *delivery) {
	if !w.nc.IsConnected() || w.fault() != nil {
		return nil
	}
	p, err := w.newPuller(w.name.consumerAPI("MSG.NEXT"), func(d *delivery) {
		if w.prefetched.hold(d) {
			item = d
		}
	})
	if err == nil {
		_, _ = p.pull(w.pulling, server.JSApiConsumerGetNextRequest{Batch: 1, NoWait: true}) // the next fetch meets the same error
		p.close()
	}
	return item
}
