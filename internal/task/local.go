package task

import (
	"sync"
	"sync/atomic"
)

// Leases lists the values of Locals that one task holds. Any goroutine of the task may add to it.
type Leases struct{ first atomic.Pointer[lease] }

// NoLeases is what a task that has ended gives for LeasesKey.
var NoLeases = new(Leases)

type lease struct {
	next *lease
	cell interface{ giveBack() }
}

// Release gives the values back for other tasks to use.
func (t *Leases) Release() {
	if t.first.Load() != nil {
		t.release()
	}
}

func (t *Leases) release() {
	for held := t.first.Swap(nil); held != nil; {
		next := held.next
		held.cell.giveBack()
		held = next
	}
}

// A Local is the state of a grain.Local.
type Local[T any] struct {
	Create func() T

	mu        sync.Mutex
	all, free []*cell[T]
}

type cell[T any] struct {
	lease lease
	owner *Local[T]
	value T
}

// Get returns the value that the task holds, leasing one first if need be.
func (l *Local[T]) Get(t *Leases) T {
	for {
		first := t.first.Load()
		for held := first; held != nil; held = held.next {
			if c, ok := held.cell.(*cell[T]); ok && c.owner == l {
				return c.value
			}
		}
		c := l.take()
		c.lease.next = first
		if t.first.CompareAndSwap(first, &c.lease) {
			return c.value
		}
		// Another goroutine of this task came first, perhaps for this Local.
		c.giveBack()
	}
}

// All yields every value made so far.
func (l *Local[T]) All(yield func(T) bool) {
	l.mu.Lock()
	all := l.all
	l.mu.Unlock()
	for _, c := range all {
		if !yield(c.value) {
			return
		}
	}
}

func (l *Local[T]) take() *cell[T] {
	l.mu.Lock()
	if last := len(l.free) - 1; last >= 0 {
		defer l.mu.Unlock()
		c := l.free[last]
		l.free = l.free[:last]
		return c
	}
	l.mu.Unlock()
	c := &cell[T]{owner: l, value: l.Create()}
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
