package grain

import (
	"context"

	"github.com/grain/grain/internal/limiter"
)

// A Limiter is one limit shared by many callers: directly with [Limiter.Do],
// and by loops, groups, pipes and pools with [Within]. It needs no closing.
//
// Nesting on one limiter cannot deadlock. A task that holds a slot, and passes
// its own context to Do or to a call Within the same limiter, lends that slot to
// one inner task at a time. Pools borrow nothing, and two limiters taken in
// opposite orders can deadlock as two locks can.
type Limiter struct{ limiter *limiter.Limiter }

// NewLimiter returns a limiter. Its [Queue] and [MaxWait] apply to Do and DoN only.
func NewLimiter(opts ...Option) *Limiter {
	l := &Limiter{new(limiter.Limiter)}
	l.limiter.Init(&configure("NewLimiter", formLimiter, opts).Options.Options)
	return l
}

// Do waits for a slot, runs fn on the caller's goroutine and returns its error.
// The longest waiter of the highest priority goes first. Do returns without
// running fn if ctx ends first, and with [ErrFull] if [Queue] or [MaxWait] turns
// the caller away. A panic in fn frees the slot and passes through unchanged.
func (l *Limiter) Do(ctx context.Context, fn func(ctx context.Context) error) error {
	needFunc("Limiter.Do", "fn", fn == nil)
	return l.limiter.Do(ctx, 1, fn)
}

// DoN is Do with n slots, so that the limit can be a budget of bytes, say.
// Smaller callers do not overtake it. An n above the limit runs alone, and 0
// takes nothing. An inner call that borrows runs on what was lent, whatever its n.
func (l *Limiter) DoN(ctx context.Context, n int, fn func(ctx context.Context) error) error {
	needFunc("Limiter.DoN", "fn", fn == nil)
	if n < 0 {
		misuse("Limiter.DoN", "n is %d, must not be negative", n)
	}
	return l.limiter.Do(ctx, n, fn)
}

// Resize fixes the limit, as [Workers] does. Growing lets waiters in at once,
// and shrinking interrupts nothing.
func (l *Limiter) Resize(workers int) {
	needSize("Limiter.Resize", workers)
	l.limiter.Resize(workers)
}

// Stats returns a snapshot of the limiter, tasks under [Within] included.
// Running counts slots, so a task that has lent its own adds nothing. A call or
// pool that waits counts once in Queued, however much work it has.
func (l *Limiter) Stats() Stats { return Stats(l.limiter.Stats()) }
