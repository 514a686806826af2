package grainnats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/embedded"
	"github.com/grain/grain/internal/task"
)

const (
	retryPause = 100 * time.Millisecond

	// How long JetStream has to answer a request that has reached the server.
	// It doubles each time that it does not.
	firstAnswerWait   = 2 * time.Second
	longestAnswerWait = 8 * time.Second

	// A cluster takes 4 to 9 s to replace a leader that died, and may need
	// several rounds. A client finds another server much sooner, if there is one.
	leaderPatience  = 30 * time.Second
	offlinePatience = 5 * time.Second
)

// A client makes requests of JetStream.
type client struct {
	nc        *nats.Conn
	local     *embedded.Server // nil unless nc came from Embed
	apiPrefix string
}

// A request is what a client must know of one to judge its silence.
type request struct {
	subject  string        // or its end; what the server names if it denies it
	size     int           // of the largest message that may travel, either way
	progress *atomic.Int64 // counts the answers so far, if there are several
}

// apiRequest leaves out the domain, which a server may drop before it checks permissions.
func apiRequest(operation string) request { return request{subject: ".API." + operation} }

// retry calls send until it succeeds or fails for good, riding out
// reconnections and elections. The request must be safe to repeat.
func (c *client) retry(ctx context.Context, req request, send func(context.Context) error) error {
	online, wait := time.Now(), firstAnswerWait
	var firstFailure time.Time
	var last error
	for ctx.Err() == nil {
		switch {
		case c.nc.IsClosed():
			return fmt.Errorf("%w: %w", errUnreachable, nats.ErrConnectionClosed)
		case c.nc.IsConnected():
			err := c.try(ctx, req, wait, send)
			if !transient(err) {
				return c.explain(err)
			}
			if ctx.Err() != nil {
				continue
			}
			if errors.Is(err, errSilence) {
				wait = min(2*wait, longestAnswerWait)
			}
			if last, online = unanswered(err), time.Now(); firstFailure.IsZero() {
				firstFailure = online
			}
			if online.Sub(firstFailure) > leaderPatience || c.fault() != nil {
				return c.explain(last)
			}
		default:
			// Sending now would only fill the client's buffer, to be
			// delivered some time after the caller was told of a failure.
			last = c.explain(unanswered(nats.ErrDisconnected))
			if time.Since(online) > offlinePatience {
				return last
			}
		}
		pause(ctx, retryPause)
	}
	if last != nil {
		return fmt.Errorf("%w: %w", last, task.ContextError(ctx))
	}
	return task.ContextError(ctx)
}

// ask is retry for a request with a result.
func ask[R any](ctx context.Context, c *client, req request, send func(context.Context) (R, error)) (result R, err error) {
	err = c.retry(ctx, req, func(ctx context.Context) (err error) {
		result, err = send(ctx)
		return err
	})
	return result, err
}

// An answer is the parts of JetStream's answers that are read without nats.go,
// which keeps the total to itself and turns some error codes into text.
type answer struct {
	Error    *jetstream.APIError `json:"error"`
	Sequence uint64              `json:"seq"`   // of a message that was stored
	Total    int                 `json:"total"` // of the subjects that were asked about
}

func parseAnswer(msg *nats.Msg) (a answer, err error) {
	if len(msg.Data) == 0 && msg.Header.Get(statusHeader) == statusNoResponders {
		return a, nats.ErrNoResponders
	}
	if err := json.Unmarshal(msg.Data, &a); err != nil {
		return a, fmt.Errorf("%w: %w", jetstream.ErrInvalidJetStreamResponse, err)
	}
	if a.Error != nil {
		return a, a.Error
	}
	return a, nil
}

// callAPI sends JetStream a request, whose body is JSON.
func (c *client) callAPI(ctx context.Context, operation string, body []byte) (answer, error) {
	return ask(ctx, c, apiRequest(operation), func(ctx context.Context) (answer, error) {
		msg, err := c.nc.RequestWithContext(ctx, c.apiPrefix+operation, body)
		if err != nil {
			return answer{}, err
		}
		return parseAnswer(msg)
	})
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
