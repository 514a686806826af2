package pipe

import (
	"context"
	"slices"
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
	r := new(run)
	r.join(ctx, true)
	defer r.release()
	r.scopes.hold(size)
	out := newOutput(r.later, yield)
	defer out.from(origin[[]T]{})
	ends, stop := context.WithCancel(ctx)
	defer stop()
	from := new(link[T])
	read := func(take func(T) bool) error {
		from.yield = codeOf(take)
		return in(new(r.upstream(ends, from)), take)
	}
	if wait == 0 {
		var open batch[T]
		defer func() { // after a crash
			out.stopped = true
			open.sendTo(&out)
		}()
		err := read(func(item T) bool {
			if open.add(item, from.origin, size); len(open.items) == size && !open.sendTo(&out) {
				stop()
			}
			return !out.stopped && ctx.Err() == nil
		})
		open.sendTo(&out)
		return r.passOn(ctx, errs, out.stopped, err)
	}
	b := &timedBatch[T]{size: size, wait: wait, changed: notify.NewSignal()}
	b.delivered.Init()
	go task.Guard(errs, func() {
		b.end(read(func(item T) bool { return b.add(ends, item, from.origin) }), nil)
	}, func(crash error) { b.end(nil, crash) })
	func() {
		defer func() { task.Rethrow(b.crash) }()
		defer func() {
			stop()
			b.deliver(&out, func() {})
		}()
		b.deliver(&out, stop)
	}()
	return r.passOn(ctx, errs, out.stopped, b.err)
}

// A batch is items, and what is to become of them if they reach nobody.
type batch[T any] struct {
	items   []T
	origins origins[T] // nil until an item has a Discard
	owed    bool       // one of them is not expendable
}

// largestGuess is the most room that a batch gets before it has the items.
const largestGuess = 1024

func (b *batch[T]) add(item T, from origin[T], size int) {
	if b.items == nil { // in one go, unless size is only a far-off cap
		b.items = make([]T, 0, min(size, largestGuess))
	}
	if from.discard != nil || b.origins != nil {
		for len(b.origins) < len(b.items) {
			b.origins = append(b.origins, origin[T]{expendable: !b.owed})
		}
		b.origins = append(b.origins, from)
	}
	b.items, b.owed = append(b.items, item), b.owed || !from.expendable
}

// sendTo empties the batch, and reports whether more are wanted.
func (b *batch[T]) sendTo(out *output[[]T]) bool {
	if len(b.items) == 0 {
		return !out.stopped
	}
	from := origin[[]T]{expendable: !b.owed}
	if b.origins != nil {
		from.discard, from.parts = b.origins.discard, b.origins
	}
	return out.send(queue.Take(b).items, from)
}

// A timedBatch reads its source on another goroutine, so that the consumer's
// is free to yield a batch whose time is up while the source is idle. The source
// is asked for nothing while a batch is being delivered, as that may be the last one wanted.
type timedBatch[T any] struct {
	size int
	wait time.Duration

	changed   notify.Signal // to the consumer: a batch has begun or filled, or the source has ended
	delivered notify.Parker // to the source

	mu         sync.Mutex
	full       []batch[T] // more than one only after a stop
	open       batch[T]
	due        time.Time
	delivering bool
	ended      bool
	err, crash error
}

// add puts an item in the batch, and returns when another is wanted.
func (b *timedBatch[T]) add(ctx context.Context, item T, from origin[T]) bool {
	b.mu.Lock()
	b.open.add(item, from, b.size)
	begun, full := len(b.open.items) == 1, len(b.open.items) == b.size
	if begun {
		b.due = time.Now().Add(b.wait)
	}
	if full {
		b.full = append(b.full, queue.Take(&b.open))
	}
	waits := full || b.delivering
	b.mu.Unlock()
	if begun || full {
		b.changed.Send()
	}
	if waits {
		b.delivered.ParkUntil(ctx.Done(), func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return len(b.full) == 0 && !b.delivering
		})
	}
	return ctx.Err() == nil
}

func (b *timedBatch[T]) end(err, crash error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended, b.err, b.crash = true, err, crash
	b.changed.Send()
}

// deliver sends batches until the source has ended.
func (b *timedBatch[T]) deliver(out *output[[]T], stop func()) {
	for next, crashed := b.next(); len(next.items) > 0; next, crashed = b.next() {
		if out.stopped = out.stopped || crashed; !next.sendTo(out) {
			stop()
		}
	}
}

// next waits for a batch to be ready. It is empty after the last.
func (b *timedBatch[T]) next() (next batch[T], crashed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.delivering = false; len(b.full) == 0; {
		left := notify.Forever
		if len(b.open.items) > 0 {
			left = max(time.Until(b.due), 0)
		}
		if b.ended || left == 0 {
			b.full = append(b.full, queue.Take(&b.open))
			break
		}
		b.mu.Unlock()
		b.delivered.Unpark()
		b.changed.Park(nil, left) // either way, look again
		b.mu.Lock()
	}
	next, b.delivering = b.full[0], true
	b.full = slices.Delete(b.full, 0, 1)
	return next, b.crash != nil
}
