package grain

import (
	"context"
	"time"

	"github.com/grain/grain/internal/retry"
)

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
