package grainnats

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats/internal/embedded"
)

// ErrDamaged is matched by an error that says how many stored messages are lost. To go
// on with the rest, call [Salvage] if it came from [Embed], or else use [AcceptLoss].
var ErrDamaged = embedded.ErrDamaged

var (
	errUnreachable = errors.New("the NATS server is unreachable")
	errNoJetStream = errors.New("the NATS server answers but JetStream does not: it may have no leader or be unable to write its store, which the server's log would say")
	errSilence     = errors.New("no answer")
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// hasCode reports whether err is a server's answer with one of the codes.
func hasCode(err error, codes ...server.ErrorIdentifier) bool {
	answer, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, server.ErrorIdentifier(answer.ErrorCode))
}

// failedWith is for a code that stands for many causes, which only the text tells apart.
func failedWith(err error, code server.ErrorIdentifier, causes ...error) bool {
	return hasCode(err, code) && slices.ContainsFunc(causes, func(cause error) bool { return strings.Contains(err.Error(), cause.Error()) })
}

// transient reports whether err says nothing about the request itself, only
// that it was not answered this time.
func transient(err error) bool {
	return err != nil && (offline(err) || isAny(err, errSilence, context.DeadlineExceeded, context.Canceled, nats.ErrNoResponders) ||
		hasCode(err, server.JSClusterNotAvailErr, server.JSClusterNotLeaderErr,
			server.JSStreamOfflineErr, server.JSConsumerOfflineErr,
			server.JSStreamDuplicateMessageConflict, server.JSStreamTooManyRequests))
}

func offline(err error) bool {
	return isAny(err, nats.ErrDisconnected, nats.ErrConnectionClosed, nats.ErrConnectionDraining, nats.ErrReconnectBufExceeded)
}

// unanswered says who is to blame for a transient error.
func unanswered(err error) error {
	if offline(err) {
		return fmt.Errorf("%w: %w", errUnreachable, nats.ErrDisconnected)
	}
	return fmt.Errorf("%w (%s)", errNoJetStream, err.Error())
}

// outage reports whether retry gave up on something that may yet pass.
func outage(err error) bool {
	return (isAny(err, errUnreachable, errNoJetStream) || noRoom(err)) && !errors.Is(err, ErrDamaged)
}

// noRoom reports whether a write was refused for the state of the store, and not for what it was.
func noRoom(err error) bool { return isAny(err, grain.ErrFull, embedded.ErrUnwritable) }

// fault returns why an embedded server stores nothing at present.
func (c *client) fault() error {
	if c.local == nil {
		return nil
	}
	return c.local.Fault()
}

// explain gives the error of a request its real cause, and has every limit match grain.ErrFull.
func (c *client) explain(err error) error {
	if fault := c.fault(); err != nil && fault != nil && !isAny(err, jetstream.ErrMsgNotFound, fault) {
		return fault
	}
	serverFull := hasCode(err, server.JSInsufficientResourcesErr, server.JSStorageResourcesExceededErr)
	if serverFull && c.local != nil {
		c.local.ReviewLimit()
	}
	streamFull := failedWith(err, server.JSStreamStoreFailedF, server.ErrMaxMsgs, server.ErrMaxBytes)
	if serverFull || streamFull || hasCode(err, server.JSAccountResourcesExceededErr, server.JSMaximumStreamsLimitErr, server.JSMaximumConsumersLimitErr) {
		return fmt.Errorf("%w: %w", grain.ErrFull, err)
	}
	// A server that fails to make a stream or a consumer does not say why.
	if answer, ok := errors.AsType[*jetstream.APIError](err); ok && answer.Code >= http.StatusInternalServerError && c.local != nil {
		if cause := c.local.Probe(); cause != nil {
			return cause
		}
	}
	return err
}
