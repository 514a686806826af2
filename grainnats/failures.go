package grainnats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
)

// A Failure is an item that used up its attempts.
type Failure[T any] struct {
	Item     T         // the zero value if Data cannot be decoded
	Data     []byte    // the item as it was stored
	Error    string    // of the last attempt, cut to about 8 KiB; a panic's has its stack
	Attempts int       // how often it was tried
	Time     time.Time // when it was given up
	Sequence uint64    // its number in the stream GRAIN_HISTORY_<name>, by which it can be deleted
}

// Failures returns the items that used up their attempts, oldest first. Each
// call of the stream lists those that are stored at that moment, and ends.
// Reading removes nothing.
func (q *Queue[T]) Failures() grain.Stream[Failure[T]] {
	return func(ctx context.Context, yield func(Failure[T]) bool) error {
		if err := q.listFailures(ctx, yield); err != nil {
			return q.wrap("list the failures of", err)
		}
		return nil
	}
}

func (q *Queue[T]) listFailures(ctx context.Context, yield func(Failure[T]) bool) error {
	subjects := q.name.failedSubject("*")
	// Fixing the end first lets the reader submit the items again, even if they fail again.
	last, err := q.lastInHistory(ctx, subjects)
	if last == nil {
		return err
	}
	for next := uint64(1); next <= last.Sequence; {
		msg, err := q.readHistory(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return q.history.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subjects))
		})
		if msg == nil || msg.Sequence > last.Sequence {
			return err
		}
		if !yield(decodeFailure[T](msg)) {
			break
		}
		next = msg.Sequence + 1
	}
	return nil
}

// decodeFailure gives what can be read of msg: one damaged failure must not hide the others.
func decodeFailure[T any](msg *jetstream.RawStreamMsg) Failure[T] {
	rec, err := parseRecord(msg.Header)
	if err != nil {
		rec.Error = err.Error()
	}
	item, _ := decode[T](msg.Data)
	return Failure[T]{Item: item, Data: msg.Data, Error: rec.Error, Attempts: rec.Attempts, Time: msg.Time, Sequence: msg.Sequence}
}

func decode[T any](data []byte) (T, error) {
	var item, zero T
	if err := json.Unmarshal(data, &item); err != nil {
		return zero, fmt.Errorf("the item cannot be decoded: %w", err)
	}
	return item, nil
}

func (s *store) lastInHistory(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return s.readHistory(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.history.GetLastMsgForSubject(ctx, subject)
	})
}

// readHistory returns what get finds, or nil if there is no such message.
func (s *store) readHistory(ctx context.Context, get func(context.Context) (*jetstream.RawStreamMsg, error)) (msg *jetstream.RawStreamMsg, err error) {
	err = retry(ctx, s.nc, func(ctx context.Context) (err error) {
		msg, err = get(ctx)
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}
