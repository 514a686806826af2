package grainnats

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A server may find damage only when it comes to read it, and then tells no one.
const inspectEvery = time.Minute

// An inspection is a worker's latest look at its queue.
type inspection struct {
	time       time.Time
	reconnects uint64
	consumer   jetstream.ConsumerConfig
	loss       *jetstream.LostStreamData // nil if it is not known, or the server may have restarted since
}

// inspect reads the consumer's limits, and checks that the queue is there and whole.
func (w *worker) inspect() error {
	before := w.inspected
	w.inspected = inspection{time.Now(), w.nc.Stats().Reconnects, before.consumer, nil}
	items, err := w.lookUpStream(w.fetching, w.name.itemStream())
	if err != nil {
		return err
	}
	consumer, err := w.lookUpConsumer(w.fetching)
	if err != nil {
		return err
	}
	w.inspected.consumer = consumer.CachedInfo().Config
	w.inspected.loss, err = w.checkLoss(w.fetching, items, consumer.CachedInfo(), false)
	if err != nil || w.nc.Stats().Reconnects != before.reconnects || items.CachedInfo().Config.Replicas > 1 {
		return err
	}
	return checkNewLoss(before.loss, w.inspected.loss)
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
