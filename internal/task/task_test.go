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
