package grainnats

import (
	"context"
	"crypto/rand"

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
	// The API answers in base64, and a leaf node drops its link at a message over
	// max_payload. A consumer sends a message as it is, but needs more permissions.
	byConsumer := s.relayed(info) && info.State.Bytes > uint64(s.maxItemSize)*2/3
	for last = min(last, info.State.LastSeq); first <= last; {
		page := make([]*jetstream.RawStreamMsg, 1)
		if byConsumer {
			page, err = s.pullFailures(ctx, first, int(min(last-first+1, burstItems)))
		} else {
			page[0], err = s.readHistory(ctx, s.name.failedSubject("*"), first, s.maxItemSize)
		}
		if err != nil || len(page) == 0 {
			return err
		}
		for _, msg := range page {
			if msg == nil || msg.Sequence > last || !yield(msg) {
				return nil
			}
			first = msg.Sequence + 1
		}
	}
	return nil
}

// relayed reports whether there may be a leaf node's link between us and the stream.
func (s *store) relayed(stream *jetstream.StreamInfo) bool {
	hasJetStream, _ := s.nc.ConnectedServerJetStream()
	return s.domain != "" || !hasJetStream ||
		stream.Cluster != nil && stream.Cluster.Name != "" && stream.Cluster.Name != s.nc.ConnectedClusterName()
}

// pullFailures reads up to n failures, from a sequence number on, through a short-lived consumer.
func (s *store) pullFailures(ctx context.Context, from uint64, n int) (page []*jetstream.RawStreamMsg, err error) {
	config := jetstream.ConsumerConfig{
		Name: rand.Text(), FilterSubject: s.name.failedSubject("*"), DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: leaderPatience,
	}
	name := s.name.historyStream() + "." + config.Name
	consumer, err := ask(ctx, s.client, apiRequest("CONSUMER.CREATE."+name+"."+config.FilterSubject), func(ctx context.Context) (jetstream.Consumer, error) {
		return s.js.CreateConsumer(ctx, s.name.historyStream(), config)
	})
	if err != nil {
		return nil, err
	}
	defer s.callAPI(ctx, "CONSUMER.DELETE."+name, nil) //nolint:errcheck // or else it expires
	p, err := s.newPuller("CONSUMER.MSG.NEXT."+name, func(d *delivery) {
		page = append(page, &jetstream.RawStreamMsg{Sequence: d.meta.Sequence.Stream, Header: d.msg.Header, Data: d.msg.Data, Time: d.meta.Timestamp.UTC()})
	})
	if err != nil {
		return nil, err
	}
	p.size, n = s.maxItemSize, atMost(n, consumer.CachedInfo().Config.MaxRequestBatch)
	_, err = p.pull(ctx, server.JSApiConsumerGetNextRequest{Batch: n, MaxBytes: 2 * int(s.nc.MaxPayload()), NoWait: true})
	p.close()
	return page, err
}
