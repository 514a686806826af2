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
	real   atomic.Pointer[cancellable] // set once
}

type cancellable struct {
	context.Context
	cancel context.CancelCauseFunc
}

// ended stands in for the real context of every Scope that was cancelled before it needed one.
var ended = func() *cancellable {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(nil)
	return &cancellable{ctx, func(error) {}}
}()

// Init must come before any other use.
func (s *Scope) Init(parent context.Context) { s.parent = parent }

// Parent returns the context that s derives from.
func (s *Scope) Parent() context.Context { return s.parent }

// Cancel is the scope's context.CancelCauseFunc.
func (s *Scope) Cancel(cause error) {
	if cause != nil || !s.real.CompareAndSwap(nil, ended) {
		s.realize().cancel(cause)
	}
}

// Canceller returns Cancel in a form that does not keep s reachable, or nil if
// s has no tie to its parent that would need cutting.
func (s *Scope) Canceller() context.CancelCauseFunc {
	if c := s.real.Load(); c != nil {
		return c.cancel
	}
	return nil
}

func (s *Scope) realize() *cancellable {
	if c := s.real.Load(); c != nil {
		return c
	}
	c := new(cancellable)
	c.Context, c.cancel = context.WithCancelCause(s.parent)
	if !s.real.CompareAndSwap(nil, c) {
		c.cancel(nil)
	}
	return s.real.Load()
}

// Deadline implements context.Context.
func (s *Scope) Deadline() (time.Time, bool) { return s.parent.Deadline() }

// Done implements context.Context.
func (s *Scope) Done() <-chan struct{} { return s.realize().Done() }

// Err implements context.Context.
func (s *Scope) Err() error {
	if c := s.real.Load(); c != nil {
		return c.Err()
	}
	return s.parent.Err()
}

// Value implements context.Context. It is also how context.Cause finds the real context.
func (s *Scope) Value(key any) any {
	switch c := s.real.Load(); c {
	case nil:
	case ended:
		if v := c.Value(key); v != nil {
			return v
		}
	default:
		return c.Value(key)
	}
	return s.parent.Value(key)
}
