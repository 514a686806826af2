package grainnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	defaultAckWait = 30 * time.Second

	// Where the history must have a cap, it asks for at least the first, and settles for the second.
	wantedHistoryCap   = 1 << 20
	smallestHistoryCap = 2 * headroom
)

func (s *store) openItems(ctx context.Context) (jetstream.Stream, error) {
	s.maxItemSize = int(s.nc.MaxPayload() - headroom)
	want := s.name.itemSettings(s.nc.MaxPayload())
	want.MaxMsgs, want.MaxBytes, want.Replicas = s.maxItems, s.maxBytes, s.replicas
	items, err := s.openStream(ctx, want)
	if hasCode(err, server.JSStreamMaxBytesRequired) {
		return nil, fmt.Errorf("give Open the option MaxBytes: %w", err)
	}
	if err == nil && items.CachedInfo().Config.MaxMsgSize > 0 {
		s.maxItemSize = min(s.maxItemSize, int(items.CachedInfo().Config.MaxMsgSize-idHeaderSize))
	}
	return items, err
}

func (s *store) openHistory(ctx context.Context, items jetstream.StreamConfig) (jetstream.Stream, error) {
	want := s.name.historySettings()
	want.Replicas = items.Replicas
	history, err := s.openStream(ctx, want)
	if !hasCode(err, server.JSStreamMaxBytesRequired) {
		return history, err
	}
	// A cap is reserved from the account's storage, so the items' may not fit twice.
	want.Discard = jetstream.DiscardNew
	for want.MaxBytes = max(items.MaxBytes, wantedHistoryCap); ; want.MaxBytes /= 2 {
		history, err = s.openStream(ctx, want)
		tooLarge := hasCode(err, server.JSStorageResourcesExceededErr, server.JSStreamMaxStreamBytesExceeded, server.JSClusterNoPeersErrF)
		if !tooLarge {
			return history, err
		}
		if want.MaxBytes/2 < smallestHistoryCap {
			return nil, fmt.Errorf("MaxBytes leaves no room for the queue's failures: %w", err)
		}
	}
}

// openStream creates the stream, or gives the one that exists those of want's
// replicas and caps that are set.
func (s *store) openStream(ctx context.Context, want jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := s.lookUpStream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.createStream(ctx, want)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another Open was faster
		stream, err = s.lookUpStream(ctx, want.Name)
	}
	if err != nil {
		return nil, err
	}
	old := stream.CachedInfo().Config
	if err := checkFormat(old); err != nil {
		return nil, err
	}
	next := old
	next.Replicas = cmp.Or(want.Replicas, old.Replicas)
	next.MaxMsgs = cmp.Or(want.MaxMsgs, old.MaxMsgs)
	next.MaxBytes = cmp.Or(want.MaxBytes, old.MaxBytes)
	// A server before 2.10.6 would delete what is over the cap, and one on the far
	// side of a link shows its version only from 2.11 on.
	if info := stream.CachedInfo(); s.relayed(info) && old.Metadata[server.JSServerVersionMetadataKey] == "" {
		over := func(limit int64, stored uint64) bool { return limit > 0 && stored > uint64(limit) }
		if over(want.MaxMsgs, info.State.Msgs) || over(want.MaxBytes, info.State.Bytes) {
			slog.Warn("grainnats: the queue holds more than its new cap, and keeps the old one until a later Open", "queue", s.name)
			next.MaxMsgs, next.MaxBytes = old.MaxMsgs, old.MaxBytes
		}
	}
	if next.Replicas == old.Replicas && next.MaxMsgs == old.MaxMsgs && next.MaxBytes == old.MaxBytes {
		return stream, nil
	}
	return s.updateStream(ctx, next)
}

func (s *store) lookUpStream(ctx context.Context, name string) (jetstream.Stream, error) {
	return ask(ctx, s.client, apiRequest("STREAM.INFO."+name), func(ctx context.Context) (jetstream.Stream, error) {
		return s.js.Stream(ctx, name)
	})
}

func (s *store) createStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := ask(ctx, s.client, apiRequest("STREAM.CREATE."+config.Name), func(ctx context.Context) (jetstream.Stream, error) {
		return s.js.CreateStream(ctx, config)
	})
	if err == nil && stream.CachedInfo().Config.Metadata == nil {
		err = fmt.Errorf("the server has dropped its metadata, so delete it: %w", errOldServer)
	}
	if err != nil {
		return nil, fmt.Errorf("create stream %s: %w", config.Name, err)
	}
	return stream, nil
}

func (s *store) updateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return ask(ctx, s.client, apiRequest("STREAM.UPDATE."+config.Name), func(ctx context.Context) (jetstream.Stream, error) {
		return s.js.UpdateStream(ctx, config)
	})
}

func (s *store) openConsumer(ctx context.Context) (jetstream.Consumer, error) {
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
			return existing, nil
		}
	case !errors.Is(err, jetstream.ErrConsumerNotFound):
		return nil, err
	}
	create := s.js.CreateConsumer
	if s.ackWait != 0 {
		config.AckWait, create = s.ackWait, s.js.CreateOrUpdateConsumer
	}
	consumer, err := ask(ctx, s.client, apiRequest(s.name.consumerAPI("CREATE")), func(ctx context.Context) (jetstream.Consumer, error) {
		return create(ctx, s.name.itemStream(), config)
	})
	if errors.Is(err, jetstream.ErrConsumerExists) { // another Open was faster
		return s.lookUpConsumer(ctx)
	}
	return consumer, err
}

func (s *store) lookUpConsumer(ctx context.Context) (jetstream.Consumer, error) {
	return ask(ctx, s.client, apiRequest(s.name.consumerAPI("INFO")), func(ctx context.Context) (jetstream.Consumer, error) {
		return s.js.Consumer(ctx, s.name.itemStream(), consumerName)
	})
}
