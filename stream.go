package grain

import (
	"context"
	"errors"
	"iter"
	"slices"
)

// A Stream is a sequence of items that may fail. It does nothing until it is
// called; then it passes its items to yield, one at a time, and returns nil at
// their end or as soon as yield returns false.
//
// Any function of this shape is a Stream. One that waits should watch ctx.
type Stream[T any] func(ctx context.Context, yield func(T) bool) error

// FromSlice returns a stream of the items.
func FromSlice[T any](items []T) Stream[T] {
	return FromSeq(slices.Values(items))
}

// FromSeq returns a stream of what seq yields. It cannot interrupt a sequence
// that blocks, and stops at its next yield: for a source that waits, use
// [FromChan] or write a [Stream] that watches its context.
func FromSeq[T any](seq iter.Seq[T]) Stream[T] {
	needFunc("FromSeq", "seq", seq == nil)
	return func(ctx context.Context, yield func(T) bool) error {
		if ctx.Err() != nil {
			return contextError(ctx)
		}
		for item := range seq {
			if ctx.Err() != nil {
				return contextError(ctx)
			}
			if !yield(item) {
				break
			}
		}
		return nil
	}
}

// FromChan returns a stream of what arrives on ch until it is closed.
func FromChan[T any](ch <-chan T) Stream[T] {
	if ch == nil {
		misuse("FromChan", "the channel is nil")
	}
	return func(ctx context.Context, yield func(T) bool) error {
		for ctx.Err() == nil {
			select {
			case item, open := <-ch:
				if !open || !yield(item) {
					return nil
				}
			case <-ctx.Done():
			}
		}
		return contextError(ctx)
	}
}

// All runs the stream for a range loop. It yields (value, nil) pairs and then,
// if the stream fails, one (zero, err).
func (s Stream[T]) All(ctx context.Context) iter.Seq2[T, error] {
	needFunc("Stream.All", "the stream", s == nil)
	return func(yield func(T, error) bool) {
		wanted := true
		err := s(ctx, func(item T) bool {
			wanted = wanted && yield(item, nil)
			return wanted
		})
		if err != nil && wanted {
			var zero T
			yield(zero, err)
		}
	}
}

// Collect runs the stream and returns its items; with an error, those that came before it.
func (s Stream[T]) Collect(ctx context.Context) ([]T, error) {
	needFunc("Stream.Collect", "the stream", s == nil)
	var items []T
	err := s(ctx, func(item T) bool {
		items = append(items, item)
		return true
	})
	return items, err
}

// sourceError is the error with which a source ended under the caller's ctx.
// A source may answer the end of ctx with nil or with half of the story.
func sourceError(ctx context.Context, err error) error {
	switch {
	case ctx.Err() == nil:
		return err
	case err == nil || isEcho(ctx, err):
		return contextError(ctx)
	}
	return errors.Join(contextError(ctx), err)
}
