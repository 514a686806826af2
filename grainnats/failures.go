package grainnats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
)

// A Failure is an item that used up its attempts, or failed with a permanent error.
type Failure[T any] struct {
	Item     T         // the zero value if Data cannot be decoded
	Data     []byte    // the item as it was stored
	Error    string    // of the last attempt, cut to about 8 KiB; a panic's has its stack
	Attempts int       // how often it was tried
	Time     time.Time // when it was given up
	Sequence uint64    // its number in the stream GRAIN_HISTORY_<name>
}

// Failures returns the items that were given up, oldest first. Each run of the
// stream lists those that are stored at that moment, and removes none.
func (q *Queue[T]) Failures() grain.Stream[Failure[T]] {
	return func(ctx context.Context, yield func(Failure[T]) bool) error {
		err := q.scanFailures(ctx, 1, math.MaxUint64, func(msg *jetstream.RawStreamMsg) bool { return yield(decodeFailure[T](msg)) })
		return q.wrap("list the failures of", err)
	}
}

// Resubmit stores f.Data as a new item with no attempts, and only then forgets f.
// After an error f is still listed, and its item may be in the queue as well.
func (q *Queue[T]) Resubmit(ctx context.Context, f Failure[T]) error {
	err := errNoSequence
	if f.Sequence != 0 {
		err = q.submit(ctx, f.Data)
	}
	if err == nil {
		err = q.forget(ctx, f)
	}
	return q.wrap("resubmit a failure to", err)
}

// Forget deletes a failure for good. It returns nil if that is gone already.
func (q *Queue[T]) Forget(ctx context.Context, f Failure[T]) error {
	return q.wrap("forget a failure of", q.forget(ctx, f))
}

var errNoSequence = errors.New("it has no Sequence, so it did not come from Failures")

func (q *Queue[T]) forget(ctx context.Context, f Failure[T]) error {
	if f.Sequence == 0 {
		return errNoSequence
	}
	var found bool
	err := q.scanFailures(ctx, f.Sequence, f.Sequence, func(msg *jetstream.RawStreamMsg) bool {
		// The number may be another's, if f is of another queue or the stream was made anew.
		found = f.Time.IsZero() || f.Time.Equal(msg.Time)
		return false
	})
	if !found {
		return err
	}
	return q.deleteFromHistory(ctx, f.Sequence)
}

// decodeFailure gives what can be read of msg: one damaged failure must not hide the others.
func decodeFailure[T any](msg *jetstream.RawStreamMsg) Failure[T] {
	rec := parseRecord(msg.Header)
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
