package grain

import (
	"context"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/task"
)

// Overloaded tells grain that the task's backend has refused work, for example
// with HTTP 429. It does not retry the task.
//
// grain at once lowers the limit of the call that ctx came from, to about as
// many tasks as the backend is serving. It does the same for the calls around
// that one, up to the first pool or the first limiter that chooses its own
// limit. It skips a limit set by [Workers] or Resize. Overloaded does nothing
// if ctx does not come from grain.
//
// Every refused task may call Overloaded, because the refusals of tasks that
// ran together lower the limit only once. If a lower limit does not reduce the
// share of refusals, grain restores the old limit. If nearly all tasks are
// refused, the limit stays low until tasks succeed again.
//
// If a task retries by itself and is refused again, Overloaded makes it wait for
// its turn. That takes up to 25 ms for each task that runs over the limit.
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

// WithPriority returns a context whose work goes before work of a lower
// priority. The default priority is 0, and among equals the oldest goes first.
// Priority orders the waiters of a [Limiter] and the queue of a [Pool] without
// keys.
//
// When a limiter's [Queue] is full, a caller takes the place of the newest
// waiter with the lowest priority, if that is lower than its own. That waiter
// gets [ErrFull]. A pool never drops an item that it has accepted.
func WithPriority(ctx context.Context, priority int) context.Context {
	return task.WithPriority(ctx, priority)
}

// Permanent marks err as an error that another attempt cannot fix, so that
// [Retry] does not run the task again. The mark ends only the innermost Retry,
// and an outer one still tries again. The result has the message of err and
// unwraps to it. Permanent returns nil if err is nil.
func Permanent(err error) error { return retry.Permanent(err) }

// RetryAfter sets the pause before the task's next attempt to exactly d, as a
// Retry-After header asks. A negative d, which comes from a date in the past,
// gives the ordinary pause. RetryAfter does not add an attempt. The result has
// the message of err and unwraps to it. RetryAfter returns nil if err is nil.
func RetryAfter(err error, d time.Duration) error { return retry.After(err, d) }

// Attempt returns the number of the attempt that ctx belongs to. It is 1 for
// the first attempt, and outside any retry.
func Attempt(ctx context.Context) int { return retry.Attempt(ctx) }
