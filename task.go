package grain

import (
	"context"
	"sync/atomic"
)

// A task is the context that a task's function gets. It leads Local and
// Overloaded back to whatever runs the task.
type task struct {
	context.Context
	governor *governor
	leases   atomic.Pointer[lease] // the Local values in use; taskOver once they are given back
}

type (
	taskKey     struct{}
	governorKey struct{}
)

func (t *task) Value(key any) any {
	switch key.(type) {
	case taskKey:
		return t
	case governorKey:
		return t.governor
	}
	return t.Context.Value(key)
}

// Overloaded tells grain that the task's backend said "too much", with HTTP 429
// for instance. It cuts the self-sized limit of the innermost call, pool or
// limiter that ctx came from (under [Within], the limiter's), at once and once
// per round of tasks. With a fixed size or a foreign context it does nothing.
// It does not retry the task.
func Overloaded(ctx context.Context) {
	if g, ok := ctx.Value(governorKey{}).(*governor); ok {
		g.overloaded()
	}
}
