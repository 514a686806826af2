package pipe

import (
	"context"
	"sync"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/task"
)

// Batch is one run of grain.Batch.
func Batch[T any](ctx context.Context, errs task.Errors, in Stream[T], size int, wait time.Duration, yield func([]T) bool) error {
	if ctx.Err() != nil {
		return task.ContextError(ctx)
	}
	chain, release := joinChain(ctx)
	defer release()
	upstream, stop := chain.upstream(ctx)
	defer stop(nil)
	if wait == 0 {
		return task.Failure(errs, batchBySize(upstream, in, size, yield))
	}
	b := &timedBatch[T]{size: size, wait: wait, changed: notify.NewSignal()}
	b.taken.Init()
	var source sync.WaitGroup
	source.Go(func() {
		task.Guard(errs, func() {
			err := in(upstream, func(item T) bool { return b.add(upstream, item) })
			b.end(SourceError(ctx, err), nil)
		}, func(crash error) { b.end(nil, crash) })
	})
	defer func() {
		stop(nil)
		source.Wait()
		task.Rethrow(b.crash)
	}()
	for {
		batch, last := b.next()
		if len(batch) > 0 && !yield(batch) {
			return nil
		}
		if last {
			return task.Failure(errs, b.err)
		}
	}
}

// largestGuess is the most room that a batch gets before it has the items.
const largestGuess = 1024

// appendToBatch allocates a batch in one go, unless size is only a far-off cap.
func appendToBatch[T any](batch []T, item T, size int) []T {
	if batch == nil {
		batch = make([]T, 0, min(size, largestGuess))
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
			wanted = yield(queue.Take(&batch))
		}
		return wanted
	})
	err = SourceError(ctx, err)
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

	changed notify.Signal // to the consumer: a batch has begun or filled, or the source has ended
	taken   notify.Parker // to the source

	mu    sync.Mutex
	batch []T
	due   time.Time
	ended bool
	err   error
	crash error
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
		b.changed.Send()
	}
	if full {
		b.taken.ParkUntil(ctx.Done(), func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return len(b.batch) == 0
		})
	}
	return ctx.Err() == nil
}

func (b *timedBatch[T]) end(err, crash error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.err, b.crash = true, err, crash
	if crash != nil {
		b.batch = nil
	}
	b.changed.Send()
}

// next waits for a batch to be ready, and says whether it is the last.
func (b *timedBatch[T]) next() (batch []T, last bool) {
	defer b.taken.Unpark()
	for {
		b.mu.Lock()
		left := notify.Forever
		if len(b.batch) > 0 {
			left = max(time.Until(b.due), 0)
		}
		if b.ended || left == 0 || len(b.batch) == b.size {
			batch, last = queue.Take(&b.batch), b.ended
			b.mu.Unlock()
			return batch, last
		}
		b.mu.Unlock()
		b.changed.Park(nil, left) // either way, look again
	}
}
