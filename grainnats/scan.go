package grainnats

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// scanFailures yields the failures whose sequence numbers lie from first to
// last. It leaves out those that are stored after it began.
func (s *store) scanFailures(ctx context.Context, first, last uint64, yield func(*jetstream.RawStreamMsg) bool) error {
	history, err := s.lookUpStream(ctx, s.name.historyStream())
	if err != nil {
		return err
	}
	info := history.CachedInfo()
	last = min(last, info.State.LastSeq)
	next := func(from uint64) (*jetstream.RawStreamMsg, error) {
		return s.readHistory(ctx, s.maxItemSize, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return s.history.GetMsg(ctx, from, jetstream.WithGetMsgSubject(s.name.failedSubject("*")))
		})
	}
	// The API answers in base64, and a leaf node drops its link at a message over
	// max_payload. A consumer sends a message as it is, but needs more permissions.
	if s.relayed(info) && info.State.Bytes > uint64(s.maxItemSize)*2/3 {
		r := &reader{store: s}
		defer r.close(ctx)
		next = func(from uint64) (*jetstream.RawStreamMsg, error) { return r.next(ctx, from) }
	}
	for first <= last {
		msg, err := next(first)
		if msg == nil || msg.Sequence > last || !yield(msg) {
			return err
		}
		first = msg.Sequence + 1
	}
	return nil
}

// relayed reports whether there may be a leaf node's link between us and the stream.
func (s *store) relayed(stream *jetstream.StreamInfo) bool {
	hasJetStream, _ := s.nc.ConnectedServerJetStream()
	return s.domain != "" || !hasJetStream ||
		stream.Cluster != nil && stream.Cluster.Name != "" && stream.Cluster.Name != s.nc.ConnectedClusterName()
}

// A reader reads failures in order through a short-lived consumer.
type reader struct {
	*store
	consumer string // "" if it has none
	puller   *puller
	arrived  chan *delivery
}

// next returns the first failure from the sequence number on, or nil if there is none.
func (r *reader) next(ctx context.Context, from uint64) (*jetstream.RawStreamMsg, error) {
	for {
		fresh := r.consumer == ""
		if fresh {
			if err := r.open(ctx, from); err != nil {
				return nil, err
			}
		}
		_, err := r.puller.pull(ctx, server.JSApiConsumerGetNextRequest{Batch: 1, NoWait: true})
		select {
		case d := <-r.arrived:
			return &jetstream.RawStreamMsg{Subject: d.msg.Subject, Sequence: d.meta.Sequence.Stream, Header: d.msg.Header, Data: d.msg.Data, Time: d.meta.Timestamp.UTC()}, nil
		default:
		}
		if err == nil || fresh {
			return nil, err
		}
		r.close(ctx) // it has expired, or a message was lost on its way
	}
}

func (r *reader) open(ctx context.Context, from uint64) (err error) {
	stream := r.name.historyStream()
	r.consumer, r.arrived = rand.Text(), make(chan *delivery, 1)
	r.puller, err = r.newPuller("CONSUMER.MSG.NEXT."+stream+"."+r.consumer, func(d *delivery) { r.arrived <- d })
	if err != nil {
		r.consumer = ""
		return err
	}
	r.puller.size = r.maxItemSize
	filter := r.name.failedSubject("*")
	return r.retry(ctx, apiRequest("CONSUMER.CREATE."+stream+"."+r.consumer+"."+filter), func(ctx context.Context) error {
		_, err := r.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
			Name: r.consumer, FilterSubject: filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
		})
		return err
	})
}

func (r *reader) close(ctx context.Context) {
	if r.consumer != "" {
		r.puller.close()
		_, _ = r.callAPI(ctx, "CONSUMER.DELETE."+r.name.historyStream()+"."+r.consumer, nil) // or else it expires
		r.consumer = ""
	}
}
