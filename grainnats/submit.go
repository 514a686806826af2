package grainnats

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
)

const idHeaderSize = 128 // at most, for a header with a message id

// Submit adds items to the queue, and returns nil once the server has stored them all.
//
// If an item cannot be encoded as JSON or is too large (the server's max_payload,
// 1 MiB by default, less 8 KiB), none is sent. Any other error wraps a
// *grain.IndexError: the items before its Index are stored, so submit items[Index:]
// again. When the queue or the server has no room, the error matches grain.ErrFull.
func (q *Queue[T]) Submit(ctx context.Context, items ...T) (err error) {
	bodies := make([][]byte, len(items))
	for i := range items {
		if bodies[i], err = json.Marshal(&items[i]); err != nil {
			return q.wrap("submit to", fmt.Errorf("item %d cannot be encoded: %w", i, err))
		}
	}
	return q.wrap("submit to", q.submit(ctx, bodies...))
}

func (s *store) submit(ctx context.Context, bodies ...[]byte) error {
	// The server drops a message whose id it has seen in the last 2 minutes,
	// which makes it safe to send again one that got no answer.
	prefix := rand.Text() + "-"
	msgs := make([]*nats.Msg, len(bodies))
	for i, body := range bodies {
		if len(body) > s.maxItemSize {
			return fmt.Errorf("item %d is too large: its JSON has %d bytes and the limit is %d: %w",
				i, len(body), s.maxItemSize, nats.ErrMaxPayload)
		}
		header := nats.Header{jetstream.MsgIDHeader: {prefix + strconv.Itoa(i)}}
		msgs[i] = &nats.Msg{Subject: s.name.itemSubject(), Header: header, Data: body}
	}
	if stored, _, err := s.publish(ctx, s.name.itemStream(), msgs...); err != nil {
		return &grain.IndexError{Index: stored, Err: err}
	}
	return nil
}
