package grain

import (
	"context"
	"iter"
	"sync"
)

// Local holds values that tasks reuse, one task at a time: buffers, encoders,
// connections. Values pass to later tasks and later calls and are never
// dropped, so there are about as many as the most workers there have been.
type Local[T any] struct {
	create func() T

	mu        sync.Mutex
	all, free []*cell[T]
}

// A lease links one Local value into the list of the task that uses it.
type lease struct {
	next *lease
	cell interface{ giveBack() }
}

// taskOver stands in for the leases of a task that has ended.
var taskOver = new(lease)

type cell[T any] struct {
	lease lease
	owner *Local[T]
	value T
}

// NewLocal returns a Local that calls create whenever all its values are in
// use. Calls of create may overlap.
func NewLocal[T any](create func() T) *Local[T] {
	needFunc("NewLocal", "create", create == nil)
	return &Local[T]{create: create}
}

// Get returns a value that no other running task has, and the same one
// throughout a task. It panics unless ctx is, or derives from, the context of a
// running task.
func (l *Local[T]) Get(ctx context.Context) T {
	t, ok := ctx.Value(taskKey{}).(*task)
	if !ok {
		misuse("Local.Get", "the context is not a task's")
	}
	for {
		first := t.leases.Load()
		if first == taskOver {
			misuse("Local.Get", "the context's task has ended")
		}
		for held := first; held != nil; held = held.next {
			if c, ok := held.cell.(*cell[T]); ok && c.owner == l {
				return c.value
			}
		}
		c := l.take()
		c.lease.next = first
		if t.leases.CompareAndSwap(first, &c.lease) {
			return c.value
		}
		// Another goroutine of this task came first, perhaps for this Local.
		c.giveBack()
	}
}

// All yields every value made so far. Use it to merge or close them when no task runs.
func (l *Local[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		l.mu.Lock()
		all := l.all
		l.mu.Unlock()
		for _, c := range all {
			if !yield(c.value) {
				return
			}
		}
	}
}

func (l *Local[T]) take() *cell[T] {
	l.mu.Lock()
	c := popLast(&l.free)
	l.mu.Unlock()
	if c != nil {
		return c
	}
	c = &cell[T]{owner: l, value: l.create()}
	c.lease.cell = c
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, c)
	return c
}

func (c *cell[T]) giveBack() {
	c.lease.next = nil
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.owner.free = append(c.owner.free, c)
}

// returnLeases gives the task's Local values back for other tasks to use.
func (t *task) returnLeases() {
	for held := t.leases.Swap(taskOver); held != nil; {
		next := held.next
		held.cell.giveBack()
		held = next
	}
}
