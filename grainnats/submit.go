package grainnats

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
)

const (
	// How much Submit sends before it waits for the server's answers.
	burstItems = 256
	burstBytes = 4 << 20

	idHeaderSize = 128 // at most, for a header with a message id
)

// Submit adds items to the queue. It returns nil once the server has stored
// them all.
//
// If an item cannot be encoded as JSON or is too large (the server's
// max_payload, 1 MiB by default, less 8 KiB), none is sent. Any other error
// wraps a *grain.IndexError: the items before its Index are stored and the
// rest may or may not be, so submit items[Index:] again. When the queue is at
// its cap, the error matches grain.ErrFull.
func (q *Queue[T]) Submit(ctx context.Context, items ...T) error {
	bodies := make([][]byte, len(items))
	for i := range items {
		body, err := json.Marshal(&items[i])
		if err != nil {
			return q.wrap("submit to", fmt.Errorf("item %d cannot be encoded: %w", i, err))
		}
		if len(body) > q.maxItemSize {
			return q.wrap("submit to", fmt.Errorf("item %d is too large: its JSON has %d bytes and the limit is %d: %w",
				i, len(body), q.maxItemSize, nats.ErrMaxPayload))
		}
		bodies[i] = body
	}
	if err := q.publish(ctx, bodies); err != nil {
		return q.wrap("submit to", err)
	}
	return nil
}

func (s *store) publish(ctx context.Context, bodies [][]byte) error {
	// The server drops a message whose id it has seen in the last 2 minutes,
	// which makes it safe to send again one that got no answer.
	prefix := rand.Text() + "-"
	msgs := make([]*nats.Msg, len(bodies))
	for i, body := range bodies {
		header := nats.Header{jetstream.MsgIDHeader: {prefix + strconv.Itoa(i)}}
		msgs[i] = &nats.Msg{Subject: s.name.itemSubject(), Header: header, Data: body}
	}
	for stored := 0; stored < len(msgs); {
		end := stored + burstLen(msgs[stored:])
		err := retry(ctx, s.nc, func(ctx context.Context) error {
			n, err := s.publishBurst(ctx, msgs[stored:end])
			stored += n
			return err
		})
		if isFull(err) {
			err = fmt.Errorf("%w: %w", grain.ErrFull, err)
		}
		if err != nil {
			return &grain.IndexError{Index: stored, Err: err}
		}
	}
	return nil
}

func burstLen(msgs []*nats.Msg) int {
	n := 0
	for size := 0; n < len(msgs) && n < burstItems && size < burstBytes; n++ {
		size += len(msgs[n].Data)
	}
	return n
}

// publishBurst sends msgs in order, and returns how many of the first are
// known to be stored.
func (s *store) publishBurst(ctx context.Context, msgs []*nats.Msg) (int, error) {
	if len(msgs) == 1 {
		if _, err := s.js.PublishMsg(ctx, msgs[0]); err != nil {
			return 0, err
		}
		return 1, nil
	}
	// Publishing without waiting takes a subscription and a goroutine. On a
	// handle of the burst's own, they end with it.
	js, err := jetstream.New(s.nc)
	if err != nil {
		return 0, err
	}
	defer js.CleanupPublisher()
	answers := make([]jetstream.PubAckFuture, len(msgs))
	for i, msg := range msgs {
		if answers[i], err = js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
			return 0, err
		}
	}
	for i, answer := range answers {
		select {
		case <-answer.Ok():
		case err := <-answer.Err():
			return i, err
		case <-ctx.Done():
			return i, ctx.Err()
		}
	}
	return len(msgs), nil
}

// isFull goes by the text as well, because a full stream shares its code with
// every other failure to store.
func isFull(err error) bool {
	return hasCode(err, server.JSStreamStoreFailedF) &&
		(strings.Contains(err.Error(), server.ErrMaxMsgs.Error()) || strings.Contains(err.Error(), server.ErrMaxBytes.Error()))
}
