package grainnats

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
)

var errDrained = fmt.Errorf("%w, then %w", nats.ErrConnectionDraining, nats.ErrConnectionClosed)

// delayDrain keeps a Drain from closing the connection until release is called,
// so that the items that run can still be answered. A Drain waits for each
// message that is being handled, so this has the server send one, and holds it.
func (s *store) delayDrain(ctx context.Context) (release func(), err error) {
	if s.nc.IsDraining() {
		return nil, errDrained
	}
	arrived, released := make(chan struct{}, 1), make(chan struct{})
	sub, err := s.nc.Subscribe(s.nc.NewInbox()+".hold", func(*nats.Msg) {
		signal(arrived)
		<-released
	})
	if err != nil {
		return nil, err
	}
	release = func() {
		close(released)
		unsubscribe(sub)
	}
	operation := s.name.consumerAPI("INFO")
	err = s.retry(ctx, apiRequest(operation), func(ctx context.Context) error {
		if err := s.nc.PublishRequest(s.apiPrefix+operation, sub.Subject, nil); err != nil {
			return err
		}
		select {
		case <-arrived:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		release()
	}
	return release, err
}
