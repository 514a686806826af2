package sim

// The stand-ins for sync/atomic.
type (
	// Bool stands in for atomic.Bool.
	Bool = cell[bool]
	// Int32 stands in for atomic.Int32.
	Int32 = integer[int32]
	// Int64 stands in for atomic.Int64.
	Int64 = integer[int64]
	// Uint32 stands in for atomic.Uint32.
	Uint32 = integer[uint32]
	// Uint64 stands in for atomic.Uint64.
	Uint64 = integer[uint64]
)

// Pointer stands in for atomic.Pointer.
type Pointer[T any] struct{ cell[*T] }

type cell[T comparable] struct {
	object
	value, initial T
}

// enter is a step, and undoes what earlier runs did to a package's variable.
func (c *cell[T]) enter(op string) {
	step(op, nil)
	if c.run == nil {
		c.initial = c.value
	} else if c.run != active {
		c.value = c.initial
	}
}

func (c *cell[T]) Load() T {
	c.enter("Load")
	c.read()
	return c.value
}

func (c *cell[T]) update(op string, change func(T) T) (old T) {
	c.enter(op)
	old, c.value = c.value, change(c.value)
	c.publish()
	return old
}

func (c *cell[T]) Store(value T) { c.update("Store", func(T) T { return value }) }

func (c *cell[T]) Swap(value T) T { return c.update("Swap", func(T) T { return value }) }

func (c *cell[T]) CompareAndSwap(old, value T) bool {
	c.enter("CompareAndSwap")
	if c.value != old {
		c.read()
		return false
	}
	c.value = value
	c.publish()
	return true
}

type integer[T int32 | int64 | uint32 | uint64] struct{ cell[T] }

func (i *integer[T]) Add(delta T) T { return i.update("Add", func(v T) T { return v + delta }) + delta }

func (i *integer[T]) And(mask T) T { return i.update("And", func(v T) T { return v & mask }) }

func (i *integer[T]) Or(mask T) T { return i.update("Or", func(v T) T { return v | mask }) }
