package sched

import (
	"time"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/retry"
	"github.com/grain/grain/internal/task"
)

// Options is what a user has said about a call or a pool. It never changes once made.
type Options struct {
	limiter.Options
	Within     *limiter.Limiter
	Retry      retry.Policy
	Unordered  bool
	KeepGoing  bool
	KeepValues bool
	WatchEvery time.Duration
	Watch      func(task.Stats)
}

// Gated reports whether a task needs leave to start, beyond a worker.
func (o *Options) Gated() bool { return o.Within != nil || o.Rate.On() }

// NeedsRunner reports whether there is more to a task than calling it.
func (o *Options) NeedsRunner() bool {
	return o.Gated() || o.Retry.Attempts > 0 || o.Timeout > 0 || o.Done != nil || o.KeepValues
}
