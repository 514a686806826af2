package grain

import (
	"context"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/task"
)

// Overloaded tells grain that the task's backend said "too much", with HTTP 429
// for instance. It cuts the self-sized limit of the innermost call, pool or
// limiter that ctx came from (under [Within], the limiter's), at once and once
// per round of tasks. A cut that does not lower the share of refusals is undone,
// unless nearly all are refused. With a fixed size or a foreign context it does
// nothing. It does not retry the task.
//
// A task that retries by itself, and calls Overloaded again before the cut has
// taken hold, is held up in that call for 50 ms at most.
func Overloaded(ctx context.Context) {
	var longest time.Duration
	for next := ctx; next != nil; {
		sized, ok := next.Value(task.SizedKey{}).(task.Sized)
		if !ok {
			break
		}
		var backoff time.Duration
		backoff, next = sized.Overloaded()
		longest = max(longest, backoff)
	}
	if longest > 0 {
		notify.Signal(nil).Park(ctx.Done(), longest)
	}
}

// WithPriority returns a context whose work goes before that of a lower
// priority; the default is 0, and equals keep their order. It orders the waiters
// of a [Limiter] and the queue of a [Pool] without keys. When a limiter's [Queue]
// is full, a caller takes the place of the lowest and newest below it, which gets
// [ErrFull]. A pool never drops an item that it has accepted.
func WithPriority(ctx context.Context, priority int) context.Context {
	return task.WithPriority(ctx, priority)
}

// Permanent marks err as one that another attempt cannot mend, so that the task
// is not retried. The result has err's message and unwraps to it. It is nil for nil.
func Permanent(err error) error { return retry.Permanent(err) }

// RetryAfter sets the pause before the task's next attempt to d, as a
// Retry-After header asks. It does not add an attempt. The result has err's
// message and unwraps to it. It is nil for nil.
func RetryAfter(err error, d time.Duration) error { return retry.After(err, d) }

// Attempt returns the number of the attempt that ctx belongs to. It is 1 for
// the first try, and outside any retry.
func Attempt(ctx context.Context) int { return retry.Attempt(ctx) }
