package task

import (
	"context"
	"sync/atomic"
	"time"
)

// A Scope is context.WithCancelCause, put off until somebody asks for Done or
// gives a cause. Most tasks do neither, and are spared two allocations and the
// parent's lock.
type Scope struct {
	parent context.Context
	real   atomic.Pointer[Cancellation] // set once
}

// A Cancellation is the part of a Scope that ends.
type Cancellation struct {
	context.Context
	Cancel context.CancelCauseFunc
}

// NewCancellation returns one that ends with parent.
func NewCancellation(parent context.Context) *Cancellation {
	c := new(Cancellation)
	c.Context, c.Cancel = context.WithCancelCause(parent)
	return c
}

// ended serves every Scope that was cancelled before it needed a Cancellation.
var ended = func() *Cancellation {
	c := NewCancellation(context.Background())
	c.Cancel(nil)
	c.Cancel = func(error) {}
	return c
}()

// Init must come before any other use.
func (s *Scope) Init(parent context.Context) { s.parent = parent }

// Parent returns the context that s derives from.
func (s *Scope) Parent() context.Context { return s.parent }

// Cancel is the scope's context.CancelCauseFunc.
func (s *Scope) Cancel(cause error) {
	if cause != nil || !s.real.CompareAndSwap(nil, ended) {
		s.realize().Cancel(cause)
	}
}

// Realized reports whether s has a Cancellation.
func (s *Scope) Realized() bool { return s.real.Load() != nil }

// Adopt gives s a Cancellation that ends with its parent, and reports false if s has one already.
func (s *Scope) Adopt(c *Cancellation) bool { return s.real.CompareAndSwap(nil, c) }

func (s *Scope) realize() *Cancellation {
	if !s.Realized() {
		if c := NewCancellation(s.parent); !s.Adopt(c) {
			c.Cancel(nil)
		}
	}
	return s.real.Load()
}

// Deadline implements context.Context.
func (s *Scope) Deadline() (time.Time, bool) { return s.parent.Deadline() }

// Done implements context.Context.
func (s *Scope) Done() <-chan struct{} { return s.realize().Done() }

// Err implements context.Context.
func (s *Scope) Err() error {
	if !s.Realized() && s.parent.Err() == nil {
		return nil
	}
	return s.realize().Err() // so that a later Cancel cannot change the answer
}

// Value implements context.Context. It is also how context.Cause finds the Cancellation.
func (s *Scope) Value(key any) any {
	if c := s.real.Load(); c != nil && IsCancelKey(key) {
		return c.Value(key)
	}
	return s.parent.Value(key)
}
