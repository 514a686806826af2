package grainnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/embedded"
)

// A Queue holds items of type T, as JSON, until a worker has done them. It is
// safe for concurrent use and needs no closing.
type Queue[T any] struct{ *store }

// store is the part of a Queue that does not depend on its items' type.
type store struct {
	config
	*client
	name        queueName
	js          jetstream.JetStream
	history     jetstream.Stream
	maxItemSize int
	unsaved     unsavedRecords
}

// Open returns the queue with the given name, and creates it if need be. Any
// number of processes may open the same one. A name has up to 200 bytes, with no
// whitespace and none of . * > / \. The server must be nats-server 2.10.6 or later.
// If it has lost items, the error matches [ErrDamaged]; see [AcceptLoss].
//
// Every call on the queue waits up to 5 seconds for a connection, or 30 for a
// cluster's leader. It returns nats.ErrPermissionViolation at once if it is denied.
func Open[T any](ctx context.Context, nc *nats.Conn, name string, opts ...Option) (*Queue[T], error) {
	s := &store{config: newConfig(opts), name: queueName(name), unsaved: unsavedRecords{byKey: map[string]unsavedRecord{}}}
	if err := s.open(ctx, nc); err != nil {
		return nil, s.wrap("open", err)
	}
	return &Queue[T]{s}, nil
}

// wrap returns nil for nil.
func (s *store) wrap(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("grainnats: %s queue %q: %w", action, s.name, err)
}

func (s *store) open(ctx context.Context, nc *nats.Conn) error {
	if err := cmp.Or(s.name.check(), s.connect(nc)); err != nil {
		return err
	}
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	items, err := s.openItems(ctx)
	if err != nil {
		return err
	}
	if s.history, err = s.openHistory(ctx, items.CachedInfo().Config); err != nil {
		return err
	}
	consumer, err := s.openConsumer(ctx)
	if err == nil && s.local != nil && items.CachedInfo().State.Msgs > 0 {
		err = s.noteTried(ctx, items.CachedInfo())
	}
	if err != nil {
		return err
	}
	return s.checkLoss(ctx, items, consumer.CachedInfo(), s.acceptLoss)
}

func (s *store) connect(nc *nats.Conn) (err error) {
	if nc == nil {
		return errors.New("the connection is nil")
	}
	s.client = &client{nc: nc, apiPrefix: jetstream.DefaultAPIPrefix}
	s.local, _ = nc.Opts.InProcessServer.(*embedded.Server)
	if s.domain != "" {
		s.apiPrefix = "$JS." + s.domain + ".API."
	}
	s.js, err = jetstream.NewWithAPIPrefix(nc, s.apiPrefix, jetstream.WithDefaultTimeout(math.MaxInt64/2)) // client.try decides when to give up
	return err
}

// Older servers delete items when a cap is lowered, and those before 2.10 drop
// a stream's metadata, which holds the format.
var errOldServer = errors.New("a queue needs nats-server 2.10.6 or later")

func (s *store) checkServer(ctx context.Context) error {
	// This is the one request that says so when a server has no JetStream.
	_, err := ask(ctx, s.client, apiRequest("INFO"), func(ctx context.Context) (*jetstream.AccountInfo, error) {
		v, version := make([]int, 3), s.nc.ConnectedServerVersion()
		// In a domain, the server that we are connected to may only pass requests on.
		if _, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2]); err == nil && s.domain == "" && slices.Compare(v, []int{2, 10, 6}) < 0 {
			return nil, fmt.Errorf("the server is version %s, and %w", version, errOldServer)
		}
		return s.js.AccountInfo(ctx)
	})
	switch limit := s.nc.MaxPayload(); {
	case err != nil && s.domain != "":
		return fmt.Errorf("domain %q: %w", s.domain, err)
	case err == nil && limit < 2*headroom:
		return fmt.Errorf("the server's max_payload is %d bytes, and a queue needs %d", limit, 2*headroom)
	}
	return err
}
