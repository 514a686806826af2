package loop_test

import (
	"context"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/sched"
)

// inside calls fn as the only item of a loop.
func inside(ctx context.Context, t *testing.T, fn func(context.Context), opts ...grain.Option) {
	t.Helper()
	if err := grain.For(ctx, 1, func(ctx context.Context, _ int) error {
		fn(ctx)
		return nil
	}, opts...); err != nil {
		t.Error(err)
	}
}

func TestOnlyAPlainLoopSharesTheSchedulerAroundIt(t *testing.T) {
	for name, c := range map[string]struct {
		option grain.Option
		shares bool
	}{
		"MaxWorkers": {grain.MaxWorkers(2), true},
		"KeepGoing":  {grain.KeepGoing(), true},
		"Workers":    {grain.Workers(2), false},
		"MinWorkers": {grain.MinWorkers(2), false},
		"Timeout":    {grain.Timeout(time.Hour), false},
	} {
		inside(t.Context(), t, func(outer context.Context) {
			inside(outer, t, func(inner context.Context) {
				if shares := sched.Enclosing(inner).Scheduler() == sched.Enclosing(outer).Scheduler(); shares != c.shares {
					t.Errorf("with %s it shares: %t, want %t", name, shares, c.shares)
				}
			}, c.option)
		})
	}
}

func TestLoopGetsAGroupOnlyWhenItNeedsOne(t *testing.T) {
	inside(t.Context(), t, func(outer context.Context) {
		inside(outer, t, func(inner context.Context) {
			if sched.Enclosing(inner).Promoted() {
				t.Error("a loop that runs alone has a group")
			}
			grain.Overloaded(inner)
			if !sched.Enclosing(inner).Promoted() || !sched.Enclosing(outer).Promoted() {
				t.Error("a refusal must give a group to each loop that it cuts")
			}
		})
	})
}

func TestFinishedInnerLoopDoesNotKeepItsContextReachable(t *testing.T) {
	type key struct{}
	for _, promoted := range []bool{false, true} {
		inside(t.Context(), t, func(outer context.Context) {
			value := new([64]byte)
			kept := weak.Make(value)
			inside(context.WithValue(outer, key{}, value), t, func(inner context.Context) {
				if promoted {
					grain.Overloaded(inner)
				}
			})
			if runtime.GC(); kept.Value() != nil {
				t.Errorf("with a group: %t, the outer task keeps it", promoted)
			}
		})
	}
}
