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
	// Overloaded returns how long the task should wait before it goes on.
	Overloaded() time.Duration
}

// prioritized spares programs that set no priority a search of their contexts for each item.
var prioritized atomic.Bool

// WithPriority returns a context whose Priority is priority.
func WithPriority(ctx context.Context, priority int) context.Context {
	if !prioritized.Load() {
		prioritized.Store(true)
	}
	return context.WithValue(ctx, priorityKey{}, priority)
}

// Priority is 0 unless WithPriority has set it.
func Priority(ctx context.Context) int {
	if !prioritized.Load() {
		return 0
	}
	return priorityIn(ctx)
}

func priorityIn(ctx context.Context) int {
	priority, _ := ctx.Value(priorityKey{}).(int)
	return priority
}

// WithValues returns ctx with, where it has none, the values of from. Nothing
// else of from comes along: not its end, nor what it holds as a task.
func WithValues(ctx, from context.Context) context.Context {
	if earlier, ok := from.(*merged); ok { // or a crawl would grow by one context for each link
		return &merged{ctx, earlier.values}
	}
	return &merged{ctx, context.WithoutCancel(from)}
}

type merged struct {
	context.Context
	values context.Context
}

func (m *merged) Value(key any) any {
	if v := m.Context.Value(key); v != nil || IsKey(key) {
		return v
	}
	return m.values.Value(key)
}
