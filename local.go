package grain

import (
	"context"
	"iter"

	"github.com/grain/grain/internal/task"
)

// Local holds values that tasks reuse, one task at a time, such as buffers and
// encoders. Values pass to later tasks and later calls, so there are about as
// many as the most workers there have been. They are never dropped or closed,
// which makes Local a poor home for connections.
type Local[T any] struct{ local task.Local[T] }

// NewLocal returns a Local that calls create whenever all its values are in
// use. Calls of create may overlap.
func NewLocal[T any](create func() T) *Local[T] {
	needFunc("NewLocal", "create", create == nil)
	return &Local[T]{task.Local[T]{Create: create}}
}

// Get returns a value that no other running task has, and the same one
// throughout a task. It panics if ctx does not come from a task. Do not call it
// with a context kept past its task: tasks of one worker share a context, so Get
// may then panic, or return the value of the task that runs there now.
func (l *Local[T]) Get(ctx context.Context) T {
	leases, ok := ctx.Value(task.LeasesKey{}).(*task.Leases)
	if !ok {
		misuse("Local.Get", "the context is not a task's")
	}
	if leases == task.NoLeases {
		misuse("Local.Get", "the context's task has ended")
	}
	return l.local.Get(leases)
}

// All yields every value made so far. Use it to merge or close them when no task runs.
func (l *Local[T]) All() iter.Seq[T] { return l.local.All }
