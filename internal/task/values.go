package task

import (
	"context"
	"sync/atomic"
	"time"
)

// Key is embedded in every context key by which a task finds what runs it.
// Such values never pass from a submitter to a pool's task.
type Key struct{}

func (Key) ofOneTask() {}

// IsKey reports whether key embeds Key.
func IsKey(key any) bool {
	_, ok := key.(interface{ ofOneTask() })
	return ok
}

type (
	// LeasesKey finds the *Leases of the innermost task.
	LeasesKey struct{ Key }
	// SizedKey finds the Sized of the innermost call, pool or limiter.
	SizedKey struct{ Key }

	priorityKey struct{}
)

// Sized is what hears of a task's refusal.
type Sized interface {
	// Overloaded returns how long the task should wait before it goes on, and
	// the context in which to find the next to tell, or nil.
	Overloaded() (backoff time.Duration, outer context.Context)
}

// prioritized spares programs that set no priority a search of their contexts for each item.
var prioritized atomic.Bool

// WithPriority returns a context whose Priority is priority.
func WithPriority(ctx context.Context, priority int) context.Context {
	if !prioritized.Load() {
		prioritized.Store(true)
	}
	if outer, ok := ctx.(*prioritizedContext); ok {
		ctx = outer.Context
	}
	return &prioritizedContext{ctx, priority}
}

type prioritizedContext struct {
	context.Context
	priority int
}

func (p *prioritizedContext) Value(key any) any {
	if _, ok := key.(priorityKey); ok {
		return p
	}
	return p.Context.Value(key)
}

// Prioritized reports whether the program has ever set a priority.
func Prioritized() bool { return prioritized.Load() }

// Priority is 0 unless WithPriority has set it.
func Priority(ctx context.Context) int {
	if !prioritized.Load() {
		return 0
	}
	if p, ok := ctx.Value(priorityKey{}).(*prioritizedContext); ok {
		return p.priority
	}
	return 0
}
