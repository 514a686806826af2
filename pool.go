package grain

import (
	"context"
	"hash/maphash"

	"github.com/grain/grain/internal/pool"
)

// A Pool runs items in the background of a long-lived service. Every item that
// it accepts either succeeds or is reported to its failed function, exactly
// once. An idle pool has no goroutines.
//
// Tasks get the pool's own context, not the submitter's, unless [KeepValues]
// passes its values on. A caller that needs the result should use [Limiter.Do] instead.
type Pool[T any] struct{ pool pool.Pool[T] }

// NewPool returns a pool that calls fn for each item.
//
// An item that does not succeed goes to failed, with its error, a
// [*PanicError], [ErrGoexit], or [ErrClosed] if it never ran; the pool lives
// on. Calls of failed may overlap, and a panic in it crashes the program.
//
// failed may call Submit, which returns [ErrFull] only where waiting would
// deadlock, and Close, which then waits for nothing that waits for failed. Flush
// and Idle would wait for that very call, and return an error.
func NewPool[T any](fn func(context.Context, T) error, failed func(T, error), opts ...Option) *Pool[T] {
	return newPool("NewPool", nil, fn, failed, opts)
}

// NewKeyedPool is [NewPool] for items that must keep their order: those with
// the same key run one at a time, in the order accepted. A slow key holds up no
// other while the queue has room. Memory does not grow with the number of keys
// ever seen. The submitter's goroutine calls key.
func NewKeyedPool[T any, K comparable](key func(T) K, fn func(context.Context, T) error, failed func(T, error), opts ...Option) *Pool[T] {
	needFunc("NewKeyedPool", "key", key == nil)
	seed := maphash.MakeSeed()
	return newPool("NewKeyedPool", func(item T) uint64 { return maphash.Comparable(seed, key(item)) }, fn, failed, opts)
}

func newPool[T any](call string, hash func(T) uint64, fn func(context.Context, T) error, failed func(T, error), opts []Option) *Pool[T] {
	needFunc(call, "fn", fn == nil)
	needFunc(call, "failed", failed == nil)
	p := new(Pool[T])
	p.pool.Init(fn, failed, hash, &configure(call, formPool, opts).Options)
	return p
}

// Submit hands an item to the pool. The pool is full when it has as many
// unfinished items as its limit plus its [Queue]; then Submit waits, and ctx
// governs that wait only. With the context of one of the pool's own tasks it
// returns [ErrFull] where it would wait.
//
// An error means that the item was not accepted: [ErrClosed], ErrFull after
// [MaxWait], or that of ctx, even if ctx had ended before the call.
func (p *Pool[T]) Submit(ctx context.Context, item T) error {
	return p.pool.Submit(ctx, item, true)
}

// TrySubmit is Submit without the wait: a full pool gives [ErrFull].
func (p *Pool[T]) TrySubmit(item T) error {
	return p.pool.Submit(context.Background(), item, false)
}

// Flush waits until the items accepted before it have succeeded or been
// reported, or until ctx ends. It panics on the context of one of the pool's
// own tasks, which would wait for itself.
func (p *Pool[T]) Flush(ctx context.Context) error {
	p.refuseOwnTask(ctx, "Pool.Flush")
	return p.pool.Flush(ctx)
}

// Idle is Flush for later items too, such as those that the tasks submit: it
// waits until the pool has no unfinished item. That is how a crawl ends.
func (p *Pool[T]) Idle(ctx context.Context) error {
	p.refuseOwnTask(ctx, "Pool.Idle")
	return p.pool.Idle(ctx)
}

// Pause starts no more items until Resume or Close. It does not wait for those
// that run, and items are still accepted.
func (p *Pool[T]) Pause() { p.pool.SetPaused(true) }

// Resume undoes Pause, however often that was called.
func (p *Pool[T]) Resume() { p.pool.SetPaused(false) }

// Resize fixes the limit, as [Workers] does. Growing starts queued items at
// once, and shrinking interrupts nothing.
func (p *Pool[T]) Resize(workers int) {
	needSize("Pool.Resize", workers)
	p.pool.Resize(workers)
}

// Close refuses new items, releases waiting submitters with [ErrClosed], and
// runs what is queued, retries included. If ctx ends first, it cancels the
// tasks' context, hands the queued items to failed, waits for the running ones,
// and returns ctx's error. It may be called again, and concurrently. It panics
// on the context of one of the pool's own tasks, which would wait for itself.
func (p *Pool[T]) Close(ctx context.Context) error {
	p.refuseOwnTask(ctx, "Pool.Close")
	return p.pool.Close(ctx)
}

// Stats returns a snapshot of the pool.
func (p *Pool[T]) Stats() Stats { return Stats(p.pool.Stats()) }

func (p *Pool[T]) refuseOwnTask(ctx context.Context, call string) {
	if p.pool.Owns(ctx) {
		misuse(call, "called from one of the pool's own tasks, it would wait for itself")
	}
}
