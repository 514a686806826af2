package grainnats

import (
	"fmt"
	"time"

	"github.com/grain/grain/internal/retry"
)

// An Option configures [Open]. It panics if it is given a value out of its range.
//
// [Replicas], [MaxItems], [MaxBytes] and [AckWait] are stored with the queue and
// hold for everyone who uses it. An Open that does not name one leaves it as it is.
type Option func(*config)

type config struct {
	policy     retry.Policy
	domain     string
	acceptLoss bool

	// Stored with the queue. Zero leaves a setting as it is.
	replicas           int
	maxItems, maxBytes int64
	ackWait            time.Duration
}

func newConfig(opts []Option) config {
	c := config{policy: retry.Policy{Attempts: 5, First: time.Second, Longest: time.Minute}}
	for _, opt := range opts {
		require(opt != nil, "Open: an option is nil")
		opt(&c)
	}
	return c
}

// Attempts sets how often an item is tried before it is kept as a [Failure]. The
// default is 5. Even with 1, an item that a crash cut short is tried again, alone.
func Attempts(n int) Option {
	require(n >= 1, "Attempts(%d): must be at least 1", n)
	return func(c *config) { c.policy.Attempts = n }
}

// Backoff sets the pause before a failed item is tried again. It starts at first
// and doubles with each attempt, up to longest, and up to a quarter is added at
// random. The default is from a second to a minute.
func Backoff(first, longest time.Duration) Option {
	require(0 <= first && first <= longest, "Backoff(%v, %v): need 0 <= first <= longest", first, longest)
	return func(c *config) { c.policy.First, c.policy.Longest = first, longest }
}

// Replicas sets how many servers of a cluster store the queue, from 1 to 5.
// A new queue has 1. With 3 it survives the loss of any one server.
func Replicas(n int) Option {
	require(1 <= n && n <= 5, "Replicas(%d): must be from 1 to 5", n)
	return func(c *config) { c.replicas = n }
}

// MaxItems caps the number of unfinished items. At the cap, Submit returns an error
// that matches grain.ErrFull. A new queue has no cap, and lowering one drops no item.
func MaxItems(n int) Option {
	require(n >= 1, "MaxItems(%d): must be at least 1", n)
	return func(c *config) { c.maxItems = int64(n) }
}

// MaxBytes is like [MaxItems], but caps the size of the unfinished items. Each takes
// its JSON and about 100 bytes more. An account that requires max_bytes needs this option.
func MaxBytes(n int64) Option {
	require(n >= 1, "MaxBytes(%d): must be at least 1", n)
	return func(c *config) { c.maxBytes = n }
}

// AckWait sets how long a worker may be silent before its items go to another. It
// does not limit a task, since a live worker keeps reporting. The default is 30 seconds,
// and the least is 100 milliseconds. Restart the workers after you shorten it.
func AckWait(d time.Duration) Option {
	require(d >= 100*time.Millisecond, "AckWait(%v): must be at least 100ms", d)
	return func(c *config) { c.ackWait = d }
}

// Domain names the JetStream domain that holds the queue, for a connection to a
// server outside it, such as a leaf node.
func Domain(name string) Option {
	require(queueName(name).check() == nil, "Domain(%q): must be one token of a subject", name)
	return func(c *config) { c.domain = name }
}

// AcceptLoss has Open go on with the rest of a queue that it would refuse with
// [ErrDamaged], and log the loss. The queue remembers that, so one such Open is enough.
func AcceptLoss() Option {
	return func(c *config) { c.acceptLoss = true }
}

// require panics on a mistake of the programmer.
func require(ok bool, format string, args ...any) {
	if !ok {
		panic("grainnats." + fmt.Sprintf(format, args...))
	}
}
