package task

import (
	"context"
	"errors"
	"testing"
)

type plainKey struct{}

func TestScopeIsACancellableContext(t *testing.T) {
	for _, askedForDone := range []bool{false, true} {
		for cause, want := range map[error]error{nil: context.Canceled, ErrFull: ErrFull} {
			var s Scope
			s.Init(context.WithValue(t.Context(), plainKey{}, 7))
			if askedForDone {
				s.Done()
			}
			if err := s.Err(); err != nil {
				t.Fatalf("a new scope has ended: %v", err)
			}
			s.Cancel(cause)
			s.Cancel(ErrClosed)
			<-s.Done()
			if err := ContextError(&s); !errors.Is(err, context.Canceled) || !errors.Is(err, want) {
				t.Errorf("cancelled with %v, its error is %v", cause, err)
			}
			if got := s.Value(plainKey{}); got != 7 {
				t.Errorf("cancelled with %v, its parent's value is %v", cause, got)
			}
		}
	}
}

func TestWithValuesTakesOnlyPlainValues(t *testing.T) {
	from, cancel := context.WithCancel(context.WithValue(context.WithValue(t.Context(), plainKey{}, 7), LeasesKey{}, new(Leases)))
	cancel()
	ctx := WithValues(context.Background(), from)
	if ctx.Value(plainKey{}) != 7 || ctx.Value(LeasesKey{}) != nil || ctx.Err() != nil {
		t.Errorf("got the value %v, the leases %v and the error %v", ctx.Value(plainKey{}), ctx.Value(LeasesKey{}), ctx.Err())
	}
}

func TestLocalReusesOnlyReleasedValues(t *testing.T) {
	made := 0
	l := Local[int]{Create: func() int { made++; return made }}
	var a, b, c Leases
	got := [4]int{l.Get(&a), l.Get(&b), l.Get(&a)}
	a.Release()
	if got[3] = l.Get(&c); got != [4]int{1, 2, 1, 1} {
		t.Errorf("the tasks got %v, want [1 2 1 1]", got)
	}
}

type hopKey int

// A countingContext counts the lookups that pass it.
type countingContext struct {
	context.Context
	lookups *int
}

func (c countingContext) Value(key any) any {
	*c.lookups++
	return c.Context.Value(key)
}

func TestLongLineOfSubmissionsKeepsItsFirstAndLastHops(t *testing.T) {
	ctx, lookups := context.Background(), 0
	for hops := 1; hops <= 500; hops++ {
		ctx = WithValues(context.Background(), countingContext{context.WithValue(ctx, hopKey(hops-1), true), &lookups})
		for i := range min(hops, keptHops) {
			if ctx.Value(hopKey(i)) == nil || ctx.Value(hopKey(hops-1-i)) == nil {
				t.Fatalf("after %d hops the value of hop %d or %d is lost", hops, i, hops-1-i)
			}
		}
		if lookups = 0; ctx.Value(plainKey{}) != nil || lookups > 4*keptHops {
			t.Fatalf("after %d hops a lookup passes %d of them", hops, lookups)
		}
	}
}

func TestSubmittingWithATasksOwnContextAddsNoHop(t *testing.T) {
	ctx := WithValues(context.Background(), context.WithValue(t.Context(), plainKey{}, 7))
	for range 100 {
		ctx = WithValues(context.Background(), ctx)
	}
	if depth := ctx.(*merged).from.Load().depth; depth != 0 || ctx.Value(plainKey{}) != 7 {
		t.Errorf("the line has %d more hops, and the value %v", depth, ctx.Value(plainKey{}))
	}
}
