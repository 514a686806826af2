package grainnats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 2 * time.Second
	retryPause     = 100 * time.Millisecond

	// A cluster takes 4 to 9 s to replace a leader that died, and may need
	// several rounds. A client finds another server much sooner, if there is one.
	leaderPatience  = 30 * time.Second
	offlinePatience = 5 * time.Second
)

var errUnreachable = errors.New("the NATS server is unreachable")

// retry calls request until it succeeds or fails for good, riding out
// reconnections and elections. The request must be safe to repeat.
func retry(ctx context.Context, nc *nats.Conn, request func(context.Context) error) error {
	start := time.Now()
	online := start
	var last error
	for ctx.Err() == nil {
		switch {
		case nc.IsClosed():
			return fmt.Errorf("%w: %w", errUnreachable, nats.ErrConnectionClosed)
		case nc.IsConnected():
			try, cancel := context.WithTimeout(ctx, requestTimeout)
			err := request(try)
			cancel()
			if !transient(err) {
				return err
			}
			// Not wrapped: the timeout of one try is not the caller's deadline.
			last = fmt.Errorf("%w: JetStream does not answer (%s)", errUnreachable, err.Error())
			if online = time.Now(); online.Sub(start) > leaderPatience {
				return last
			}
		default:
			// Sending now would only fill the client's buffer, to be
			// delivered some time after the caller was told of a failure.
			last = fmt.Errorf("%w: %w", errUnreachable, nats.ErrDisconnected)
			if time.Since(online) > offlinePatience {
				return last
			}
		}
		pause(ctx, retryPause)
	}
	if last != nil {
		return fmt.Errorf("%w: %w", last, ended(ctx))
	}
	return ended(ctx)
}

// transient reports whether err says nothing about the request itself, only
// that it was not answered this time.
func transient(err error) bool {
	for _, target := range []error{
		context.DeadlineExceeded, context.Canceled,
		nats.ErrNoResponders, nats.ErrDisconnected, nats.ErrConnectionClosed, nats.ErrReconnectBufExceeded,
		jetstream.ErrNoStreamResponse,
	} {
		if errors.Is(err, target) {
			return true
		}
	}
	return hasCode(err,
		server.JSClusterNotAvailErr, server.JSClusterNotLeaderErr,
		server.JSStreamOfflineErr, server.JSConsumerOfflineErr,
		server.JSStreamDuplicateMessageConflict, server.JSStreamTooManyRequests)
}

// hasCode reports whether err is a server's answer with one of the codes.
func hasCode(err error, codes ...server.ErrorIdentifier) bool {
	if answer, ok := errors.AsType[*jetstream.APIError](err); ok {
		for _, code := range codes {
			if answer.ErrorCode == jetstream.ErrorCode(code) {
				return true
			}
		}
	}
	return false
}

// ended returns an error that matches both ctx.Err and the cause.
func ended(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
