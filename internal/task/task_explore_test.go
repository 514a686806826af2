//go:build explore

package task

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/grain/grain/internal/explore"
)

func numberedLocal() *Local[int32] {
	var made atomic.Int32
	return &Local[int32]{Create: func() int32 { return made.Add(1) }}
}

// idle asserts that each value that l has made is free, once.
func idle(l *Local[int32]) {
	explore.Assert(len(l.free) == len(l.all), "%d of %d values are free", len(l.free), len(l.all))
}

func TestGoroutinesOfOneTaskGetOneValue(t *testing.T) {
	explore.All(t, func() {
		l := numberedLocal()
		var leases Leases
		var a, b int32
		explore.Together(func() { a = l.Get(&leases) }, func() { b = l.Get(&leases) })
		explore.Assert(a == b, "got %d and %d", a, b)
		leases.Release()
		idle(l)
	})
}

func TestValuesPassBetweenTasksWithoutBeingShared(t *testing.T) {
	explore.Bounded(t, 3, func() {
		locals := []*Local[int32]{numberedLocal(), numberedLocal()}
		var users [2][3]atomic.Int32
		run := func() {
			var leases Leases
			for i, l := range locals {
				explore.Assert(users[i][l.Get(&leases)].Add(1) == 1, "two tasks share a value")
			}
			for i, l := range locals {
				explore.Assert(users[i][l.Get(&leases)].Add(-1) == 0, "a task's value changed")
			}
			leases.Release()
		}
		explore.Together(run, run)
		idle(locals[0])
		idle(locals[1])
	})
}

func TestScopeEndsForAllWhoAskedDuringCancel(t *testing.T) {
	explore.All(t, func() {
		var s Scope
		s.Init(context.Background())
		cause := explore.OneOf(nil, ErrFull)
		wait := func() {
			<-s.Done()
			explore.Assert(s.Err() != nil, "Done is closed, and Err is nil")
		}
		explore.Together(wait, wait, func() { s.Cancel(cause) })
		got := context.Cause(&s)
		explore.Assert(errors.Is(got, cause) || cause == nil && errors.Is(got, context.Canceled), "the cause is %v, want %v", got, cause)
	})
}

// A countingParent knows how many contexts wait for its end.
type countingParent struct {
	context.Context
	done     chan struct{}
	children int
}

func (p *countingParent) Done() <-chan struct{} { return p.done }

func (p *countingParent) AfterFunc(func()) func() bool {
	p.children++
	return func() bool {
		p.children--
		return true
	}
}

func TestCancelledScopeLeavesNothingInItsParent(t *testing.T) {
	explore.All(t, func() {
		var s Scope
		parent := &countingParent{Context: context.Background(), done: make(chan struct{})}
		s.Init(parent)
		explore.Together(func() { s.Done() }, func() { s.Cancel(explore.OneOf(nil, ErrFull)) })
		explore.Assert(parent.children == 0, "%d contexts are left", parent.children)
	})
}
