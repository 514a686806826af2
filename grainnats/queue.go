package grainnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const defaultAckWait = 30 * time.Second

// A Queue holds items of type T, as JSON, until a worker has done them. It is
// safe for concurrent use and needs no closing.
type Queue[T any] struct{ *store }

// store is the part of a Queue that does not depend on its items' type.
type store struct {
	config
	name        queueName
	nc          *nats.Conn
	js          jetstream.JetStream
	history     jetstream.Stream
	maxItemSize int
}

// Open returns the queue with the given name, creating it if need be. Any
// number of processes may open the same one. A name has up to 200 bytes, with
// no whitespace and none of . * > / \.
//
// Like every call on the queue, Open waits out a short outage: up to 5 seconds
// without a connection, or 30 while a cluster has no leader.
func Open[T any](ctx context.Context, nc *nats.Conn, name string, opts ...Option) (*Queue[T], error) {
	s := &store{config: newConfig(opts), name: queueName(name), nc: nc}
	if err := s.open(ctx); err != nil {
		return nil, s.wrap("open", err)
	}
	return &Queue[T]{s}, nil
}

func (s *store) wrap(action string, err error) error {
	return fmt.Errorf("grainnats: %s queue %q: %w", action, s.name, err)
}

func (s *store) open(ctx context.Context) (err error) {
	if err := s.name.check(); err != nil {
		return err
	}
	if s.nc == nil {
		return errors.New("the connection is nil")
	}
	if s.js, err = jetstream.New(s.nc); err != nil {
		return err
	}
	// This is the one request that says so when a server has no JetStream.
	if err := retry(ctx, s.nc, func(ctx context.Context) error {
		_, err := s.js.AccountInfo(ctx)
		return err
	}); err != nil {
		return err
	}
	messageLimit := s.nc.MaxPayload()
	if messageLimit < 2*headroom {
		return fmt.Errorf("the server's max_payload is %d bytes, and a queue needs %d", messageLimit, 2*headroom)
	}

	items, err := s.openStream(ctx, jetstream.StreamConfig{
		Name:      s.name.itemStream(),
		Subjects:  []string{s.name.itemSubject()},
		Retention: jetstream.WorkQueuePolicy,
		Discard:   jetstream.DiscardNew, // the default drops the oldest items
		// This holds other publishers to the headroom too.
		MaxMsgSize: int32(messageLimit - headroom + idHeaderSize),
		MaxMsgs:    s.maxItems,
		MaxBytes:   s.maxBytes,
		Replicas:   s.replicas,
	})
	if err != nil {
		return err
	}
	stored := items.CachedInfo().Config
	s.maxItemSize = int(messageLimit - headroom)
	if stored.MaxMsgSize > 0 {
		s.maxItemSize = min(s.maxItemSize, int(stored.MaxMsgSize-idHeaderSize))
	}

	s.history, err = s.openStream(ctx, jetstream.StreamConfig{
		Name:              s.name.historyStream(),
		Subjects:          []string{s.name.triedSubject("*"), s.name.failedSubject("*")},
		MaxMsgsPerSubject: 1, // so that writing a record twice does no harm
		Replicas:          stored.Replicas,
	})
	if err != nil {
		return err
	}
	return retry(ctx, s.nc, s.openConsumer)
}

// openStream creates the stream, or gives the one that exists those of want's
// replicas and caps that are set.
func (s *store) openStream(ctx context.Context, want jetstream.StreamConfig) (stream jetstream.Stream, err error) {
	want.Metadata = map[string]string{formatKey: formatVersion}
	err = retry(ctx, s.nc, func(ctx context.Context) (err error) {
		stream, err = s.js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream, err = s.js.CreateStream(ctx, want)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another Open was faster
			stream, err = s.js.Stream(ctx, want.Name)
		}
		if err == nil {
			stream, err = s.updateStream(ctx, stream, want)
		}
		return err
	})
	return stream, err
}

func (s *store) updateStream(ctx context.Context, stream jetstream.Stream, want jetstream.StreamConfig) (jetstream.Stream, error) {
	old := stream.CachedInfo().Config
	next := old
	if err := checkFormat(old); err != nil {
		return nil, err
	}
	next.Replicas = cmp.Or(want.Replicas, old.Replicas)
	next.MaxMsgs = cmp.Or(want.MaxMsgs, old.MaxMsgs)
	next.MaxBytes = cmp.Or(want.MaxBytes, old.MaxBytes)
	if next.Replicas == old.Replicas && next.MaxMsgs == old.MaxMsgs && next.MaxBytes == old.MaxBytes {
		return stream, nil
	}
	return s.js.UpdateStream(ctx, next)
}

func (s *store) openConsumer(ctx context.Context) error {
	config := jetstream.ConsumerConfig{
		Durable:   consumerName,
		AckPolicy: jetstream.AckExplicitPolicy,
		AckWait:   defaultAckWait,
		// Work counts attempts itself. Past this limit an item would stay
		// stored, and never be delivered or reported.
		MaxDeliver: -1,
		// Each worker bounds what it holds. This limit is shared by all of
		// them, and items in backoff count against it.
		MaxAckPending: -1,
		MaxWaiting:    1 << 16, // idle workers
	}
	switch existing, err := s.lookUpConsumer(ctx); {
	case err == nil:
		config = existing.CachedInfo().Config
		if s.ackWait == 0 || s.ackWait == config.AckWait {
			return nil
		}
	case !errors.Is(err, jetstream.ErrConsumerNotFound):
		return err
	}
	config.AckWait = cmp.Or(s.ackWait, config.AckWait)
	if s.ackWait != 0 {
		_, err := s.js.CreateOrUpdateConsumer(ctx, s.name.itemStream(), config)
		return err
	}
	_, err := s.js.CreateConsumer(ctx, s.name.itemStream(), config)
	if errors.Is(err, jetstream.ErrConsumerExists) { // another Open was faster
		return nil
	}
	return err
}

func (s *store) lookUpConsumer(ctx context.Context) (jetstream.Consumer, error) {
	return s.js.Consumer(ctx, s.name.itemStream(), consumerName)
}
