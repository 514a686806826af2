package grain

import (
	"context"
	"hash/maphash"

	"github.com/grain/grain/internal/pool"
)

// A Pool runs items in the background of a long-lived service. Every item that
// it accepts either succeeds or is passed to its failed function, exactly once.
// An idle pool has no goroutines.
//
// Tasks get the pool's own context, not the submitter's. [KeepValues] passes on
// the submitter's values. A caller that needs the result should use
// [Limiter.Do] instead.
type Pool[T any] struct{ pool pool.Pool[T] }

// NewPool returns a pool that calls fn for each item.
//
// If an item does not succeed, the pool passes it to failed and keeps running.
// The error is the one that fn returned, a [*PanicError], [ErrGoexit], or
// [ErrClosed] if the item never ran. Calls of failed may overlap. A panic in
// failed crashes the program.
//
// failed may call Submit, which returns [ErrFull] if waiting would deadlock. If
// failed calls Close, that call does not wait for failed to return, or for
// anything that waits for it. If failed calls Flush or Idle, they return an
// error, because they would wait for themselves.
func NewPool[T any](fn func(context.Context, T) error, failed func(T, error), opts ...Option) *Pool[T] {
	return newPool("NewPool", nil, fn, failed, opts)
}

// NewKeyedPool is like [NewPool], but items with the same key run one at a
// time, in the order they were accepted. They also reach failed in that order.
// Submit calls key on the submitter's goroutine.
//
// A slow key holds up no other. Even if slow keys have filled the queue, the
// pool accepts an item that can start at once. Memory does not grow with the
// number of keys that the pool has ever seen.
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

// Submit adds an item to the pool. The pool is full when it has as many
// unfinished items as its limit plus its [Queue]. Submit then waits for room.
// ctx limits only that wait, and does not affect the task. If ctx belongs to
// one of the pool's own tasks, Submit returns [ErrFull] instead of waiting.
//
// Any error means that the item was not accepted. The error is [ErrClosed],
// ErrFull after [MaxWait], or the error of ctx. A ctx that has already ended is
// an error even if there is room.
func (p *Pool[T]) Submit(ctx context.Context, item T) error {
	return p.pool.Submit(ctx, item, true)
}

// TrySubmit is like Submit, but it never waits. If the pool is full, it returns
// [ErrFull].
func (p *Pool[T]) TrySubmit(item T) error {
	return p.pool.Submit(context.Background(), item, false)
}

// Flush waits until every item accepted before the call has succeeded or been
// passed to failed, or until ctx ends. It panics if ctx belongs to one of the
// pool's own tasks, because that task would wait for itself.
func (p *Pool[T]) Flush(ctx context.Context) error {
	p.refuseOwnTask(ctx, "Pool.Flush")
	return p.pool.Flush(ctx)
}

// Idle is like Flush, but it waits until the pool has no unfinished item at
// all. That includes items which tasks submit meanwhile, so Idle can wait for a
// crawl to end.
func (p *Pool[T]) Idle(ctx context.Context) error {
	p.refuseOwnTask(ctx, "Pool.Idle")
	return p.pool.Idle(ctx)
}

// Pause keeps items from starting until Resume or Close is called. It does not
// wait for running tasks, and the pool still accepts items.
func (p *Pool[T]) Pause() { p.pool.SetPaused(true) }

// Resume lets items start again. One call undoes any number of calls of Pause.
func (p *Pool[T]) Resume() { p.pool.SetPaused(false) }

// Resize sets an exact limit, as [Workers] does. A higher limit starts queued
// items at once. A lower limit does not interrupt running tasks.
func (p *Pool[T]) Resize(workers int) {
	needSize("Pool.Resize", workers)
	p.pool.Resize(workers)
}

// Close makes the pool refuse new items, and waiting submitters get
// [ErrClosed]. It then runs the queued items, with their retries, and waits for
// them.
//
// If ctx ends first, Close cancels the tasks' context and passes the queued
// items to failed. An item that was waiting for a retry comes with its last
// error. Close still waits for the running tasks, and then returns the error of
// ctx.
//
// Close may be called again, and concurrently. It panics if ctx belongs to one
// of the pool's own tasks, because that task would wait for itself.
func (p *Pool[T]) Close(ctx context.Context) error {
	p.refuseOwnTask(ctx, "Pool.Close")
	return p.pool.Close(ctx)
}

// Stats returns the pool's current counts.
func (p *Pool[T]) Stats() Stats { return Stats(p.pool.Stats()) }

func (p *Pool[T]) refuseOwnTask(ctx context.Context, call string) {
	if p.pool.Owns(ctx) {
		misuse(call, "called from one of the pool's own tasks, it would wait for itself")
	}
}
