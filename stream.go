package grain

import (
	"context"
	"iter"
	"time"

	"github.com/grain/grain/internal/pipe"
	"github.com/grain/grain/internal/task"
)

// A Stream is a sequence of items that may fail. It does nothing until it is
// called. It then passes its items to yield, one at a time. It returns nil
// after the last item, or as soon as yield returns false.
//
// You can write your own Stream as a function with this signature. If it waits
// for anything, it should watch ctx.
type Stream[T any] func(ctx context.Context, yield func(T) bool) error

// FromSlice returns a stream of the items.
func FromSlice[T any](items []T) Stream[T] {
	return func(ctx context.Context, yield func(T) bool) error { return pipe.Slice(ctx, items, yield) }
}

// FromSeq returns a stream of the values of seq. It cannot interrupt a sequence
// that blocks, and stops only at the sequence's next yield. For a source that
// waits, use [FromChan] or write a [Stream] that watches its context.
func FromSeq[T any](seq iter.Seq[T]) Stream[T] {
	needFunc("FromSeq", "seq", seq == nil)
	return func(ctx context.Context, yield func(T) bool) error {
		if ctx.Err() != nil {
			return task.ContextError(ctx)
		}
		for item := range seq {
			if !yield(item) { // even if ctx has ended: the item has left the sequence
				break
			}
			if ctx.Err() != nil {
				return task.ContextError(ctx)
			}
		}
		return nil
	}
}

// FromSeq2 is like [FromSeq] for a sequence that may fail. The stream ends with
// the first error.
func FromSeq2[T any](seq iter.Seq2[T, error]) Stream[T] {
	needFunc("FromSeq2", "seq", seq == nil)
	return func(ctx context.Context, yield func(T) bool) error {
		var failure error
		err := FromSeq(func(yield func(T) bool) {
			for item, err := range seq {
				if failure = err; err != nil || !yield(item) {
					return
				}
			}
		})(ctx, yield)
		if failure != nil {
			return pipe.SourceError(ctx, failure)
		}
		return err
	}
}

// FromChan returns a stream of the values received from ch, until ch is closed.
//
// If the stream stops early, each value is either still in ch or has been
// passed on. [Pipe] and [ForEach] run every value that reaches them. A loop of
// your own that breaks may miss a value that [Merge] or a timed [Batch] had
// already received, so end such a loop by cancelling its context.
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
		return task.ContextError(ctx)
	}
}

// Batch groups the items of a stream into slices, which the consumer may keep.
// It yields a slice when the slice has size items, when its first item has
// waited for wait, or when the input ends or fails. A wait of 0 means no time
// limit. Batch asks for no more items while the consumer handles a slice.
func Batch[T any](in Stream[T], size int, wait time.Duration) Stream[[]T] {
	needFunc("Batch", "the stream", in == nil)
	needSize("Batch", size)
	if wait < 0 {
		misuse("Batch", "wait is %v, must not be negative", wait)
	}
	return func(ctx context.Context, yield func([]T) bool) error {
		return pipe.Batch(ctx, errorTypes{}, in, size, wait, yield)
	}
}

// Flatten yields the items of each slice of a stream in turn.
func Flatten[T any](in Stream[[]T]) Stream[T] {
	needFunc("Flatten", "the stream", in == nil)
	return func(ctx context.Context, yield func(T) bool) error {
		return pipe.Flatten(ctx, errorTypes{}, in, yield)
	}
}

// Merge runs the streams at once, and yields their items as they arrive, on the
// consumer's goroutine. The first error or panic stops the other streams.
// Errors that [KeepGoing] has saved stop nothing, and are returned at the end.
func Merge[T any](streams ...Stream[T]) Stream[T] {
	sources := make([]pipe.Stream[T], len(streams))
	for i, s := range streams {
		needFunc("Merge", "a stream", s == nil)
		sources[i] = s
	}
	return func(ctx context.Context, yield func(T) bool) error {
		return pipe.Merge(ctx, errorTypes{}, sources, yield)
	}
}

// All returns an iterator that runs the stream, for use in a range loop. It
// yields each item with a nil error. If the stream fails, it then yields the
// zero value with that error, once.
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

// Collect runs the stream and returns its items. If the stream fails, Collect
// returns the items that arrived before the error, and the error.
func (s Stream[T]) Collect(ctx context.Context) ([]T, error) {
	needFunc("Stream.Collect", "the stream", s == nil)
	var items []T
	err := s(ctx, func(item T) bool {
		items = append(items, item)
		return true
	})
	return items, err
}
