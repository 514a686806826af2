package grain

import (
	"context"
	"sync"
	"time"
)

// Batch groups the items of a stream. It yields a slice, which the consumer may
// keep, when that has size items, when its first item has waited for wait (0
// means no time limit), and when the input ends or fails.
func Batch[T any](in Stream[T], size int, wait time.Duration) Stream[[]T] {
	needFunc("Batch", "the stream", in == nil)
	needSize("Batch", size)
	if wait < 0 {
		misuse("Batch", "wait is %v, must not be negative", wait)
	}
	return func(ctx context.Context, yield func([]T) bool) error {
		if ctx.Err() != nil {
			return contextError(ctx)
		}
		if wait == 0 {
			return batchBySize(ctx, in, size, yield)
		}
		b := &timedBatch[T]{size: size, wait: wait}
		return b.run(ctx, in, yield)
	}
}

// appendToBatch allocates a batch in one go, unless size is only a far-off cap.
func appendToBatch[T any](batch []T, item T, size int) []T {
	if batch == nil {
		batch = make([]T, 0, min(size, largeSegment))
	}
	return append(batch, item)
}

func batchBySize[T any](ctx context.Context, in Stream[T], size int, yield func([]T) bool) error {
	var batch []T
	wanted := true
	err := in(ctx, func(item T) bool {
		if !wanted || ctx.Err() != nil {
			return false
		}
		if batch = appendToBatch(batch, item, size); len(batch) == size {
			wanted = yield(moveOut(&batch))
		}
		return wanted
	})
	err = sourceError(ctx, err)
	if !wanted || len(batch) > 0 && !yield(batch) {
		return nil
	}
	return err
}

// A timedBatch reads its source on another goroutine, so that the consumer's
// is free to yield a batch whose time is up while the source is idle.
type timedBatch[T any] struct {
	size int
	wait time.Duration

	changed chan struct{} // to the consumer: a batch has begun or filled, or the source has ended
	taken   bell          // to the source

	mu    sync.Mutex
	batch []T
	due   time.Time
	ended bool
	err   error
	crash crash
}

func (b *timedBatch[T]) run(parent context.Context, in Stream[T], yield func([]T) bool) error {
	b.changed = make(chan struct{}, 1)
	b.taken.init()
	ctx, cancel := context.WithCancel(parent)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		guard(func() {
			err := in(ctx, func(item T) bool { return b.add(ctx, item) })
			b.end(sourceError(parent, err), nil)
		}, func(how crash) { b.end(nil, how) })
	}()
	defer func() {
		cancel()
		<-gone
		rethrow(b.crash)
	}()
	for {
		batch, last := b.next()
		if len(batch) > 0 && !yield(batch) {
			return nil
		}
		if last {
			return b.err
		}
	}
}

// add puts an item in the batch, and returns when there is room for another.
func (b *timedBatch[T]) add(ctx context.Context, item T) bool {
	b.mu.Lock()
	if len(b.batch) == b.size { // the source has ignored a false
		b.mu.Unlock()
		return false
	}
	b.batch = appendToBatch(b.batch, item, b.size)
	begun, full := len(b.batch) == 1, len(b.batch) == b.size
	if begun {
		b.due = time.Now().Add(b.wait)
	}
	b.mu.Unlock()
	if begun || full {
		signal(b.changed)
	}
	if full {
		b.taken.waitFor(ctx, func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return len(b.batch) == 0
		})
	}
	return ctx.Err() == nil
}

func (b *timedBatch[T]) end(err error, how crash) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.err, b.crash = true, err, how
	if how != nil {
		b.batch = nil
	}
	signal(b.changed)
}

// next waits for a batch to be ready, and says whether it is the last.
func (b *timedBatch[T]) next() (batch []T, last bool) {
	defer b.taken.ring()
	for {
		b.mu.Lock()
		left := time.Duration(unset)
		if len(b.batch) > 0 {
			left = max(time.Until(b.due), 0)
		}
		if b.ended || left == 0 || len(b.batch) == b.size {
			batch, last = moveOut(&b.batch), b.ended
			b.mu.Unlock()
			return batch, last
		}
		b.mu.Unlock()
		_ = await(context.Background(), b.changed, left) // either way, look again
	}
}
