package grain

import (
	"context"

	"github.com/grain/grain/internal/limiter"
)

// A Limiter is one limit that many callers share. It has a number of slots, and
// each running task holds one. Use it directly with [Limiter.Do], or pass
// [Within] to a loop, group, stream or pool. A Limiter may start a short-lived
// goroutine while it is in use, but it needs no closing.
//
// Nested calls on one limiter cannot deadlock. A task that passes its own
// context to Do, or to a call Within the same limiter, lends its slot to one
// inner task at a time. It also lends its slot while it waits for a pool or a
// group that is Within the limiter. A context that is kept after its task has
// returned lends nothing.
//
// Two limiters that are taken in opposite orders can deadlock, as two locks
// can.
type Limiter struct{ limiter *limiter.Limiter }

// NewLimiter returns a limiter. The options [Queue] and [MaxWait] apply only to
// callers of Do and DoN, and not to tasks that run [Within] it.
func NewLimiter(opts ...Option) *Limiter {
	l := &Limiter{new(limiter.Limiter)}
	l.limiter.Init(&configure("NewLimiter", formLimiter, opts).Options.Options)
	return l
}

// Do waits for a slot, runs fn on the calling goroutine, and returns fn's
// error. Among the waiters with the highest priority, the oldest goes first.
//
// If ctx ends first, Do returns its error and does not run fn. It returns
// [ErrFull] if [Queue] or [MaxWait] turns the caller away. A panic in fn frees
// the slot and passes through unchanged.
func (l *Limiter) Do(ctx context.Context, fn func(ctx context.Context) error) error {
	needFunc("Limiter.Do", "fn", fn == nil)
	return l.limiter.Do(ctx, 1, fn)
}

// DoN is like Do, but it takes n slots, so that the limit can be a budget of
// bytes. Smaller callers do not overtake it. If n is above the limit, fn runs
// alone. An n of 0 takes nothing, and a negative n panics.
//
// A nested call counts the slots that it was lent, and waits for the rest of
// its n. If every holder of slots is waiting in this way, the oldest such call
// runs over the limit.
func (l *Limiter) DoN(ctx context.Context, n int, fn func(ctx context.Context) error) error {
	needFunc("Limiter.DoN", "fn", fn == nil)
	if n < 0 {
		misuse("Limiter.DoN", "n is %d, must not be negative", n)
	}
	return l.limiter.Do(ctx, n, fn)
}

// Resize sets an exact limit, as [Workers] does. A higher limit lets waiters in
// at once. A lower limit does not interrupt running tasks.
func (l *Limiter) Resize(workers int) {
	needSize("Limiter.Resize", workers)
	l.limiter.Resize(workers)
}

// Stats returns the limiter's current counts, which include tasks that run
// [Within] it. Running counts slots, so a slot that is lent counts once. A call
// or a pool that waits for a slot counts once in Queued, however many items it
// has.
func (l *Limiter) Stats() Stats { return Stats(l.limiter.Stats()) }
