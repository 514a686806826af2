package grain

import (
	"context"
	"iter"

	"github.com/grain/grain/internal/task"
)

// A Local holds values that tasks reuse, such as buffers and encoders. One task
// at a time uses each value. Values pass to later tasks and later calls, so
// there are about as many values as the most workers there have been. A Local
// never drops or closes a value, so it is a poor place for connections.
type Local[T any] struct{ local task.Local[T] }

// NewLocal returns a Local that calls create whenever all its values are in
// use. Calls of create may overlap.
func NewLocal[T any](create func() T) *Local[T] {
	needFunc("NewLocal", "create", create == nil)
	return &Local[T]{task.Local[T]{Create: create}}
}

// Get returns a value that no other running task has. It returns the same value
// throughout a task. It panics if ctx does not come from a task.
//
// Call Get only while the task is running. The tasks of one worker share a
// context, so a later call may panic, or return the value of another task.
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

// All yields every value made so far. Use it to merge or close the values when
// no task is running.
func (l *Local[T]) All() iter.Seq[T] { return l.local.All }
