package conformance

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// on runs the items with each task holding a slot of l.
func (f form) on(ctx context.Context, l *grain.Limiter, n int, fn task) error {
	if f.is(joinable) {
		return f.run(ctx, n, fn, grain.Within(l))
	}
	return callLimiter(ctx, l, n, fn)
}

// eachNesting runs test on every pair of forms in which the inner one can borrow a slot.
func eachNesting(t *testing.T, in clock, test func(t *testing.T, outer, inner form)) {
	for _, inner := range forms {
		if !inner.is(pooled) {
			t.Run(inner.name+"_in", func(t *testing.T) {
				eachForm(t, in, anyForm, func(t *testing.T, outer form) { test(t, outer, inner) })
			})
		}
	}
}

// wantFreeSlots fails unless l lets in exactly n callers at once.
func wantFreeSlots(t *testing.T, l *grain.Limiter, n int) {
	t.Helper()
	var g gauge
	wantErr(t, callLimiter(t.Context(), l, n+2, g.sleeper(time.Millisecond)), nil)
	wantEqual(t, "callers let in at once", g.most(), n)
}

func TestNestingCompletesWithinTheLimit(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		for limit, l := range map[int]*grain.Limiter{
			1: grain.NewLimiter(grain.Workers(1)),
			2: grain.NewLimiter(grain.MaxWorkers(2)),
			3: grain.NewLimiter(grain.Workers(3)),
		} {
			var g gauge
			err := outer.on(t.Context(), l, 5, func(ctx context.Context, _ int) error {
				g.hold(time.Millisecond)
				defer g.hold(time.Millisecond)
				return inner.on(ctx, l, 4, g.sleeper(time.Millisecond))
			})
			wantErr(t, err, nil)
			wantEqual(t, "pieces of work", g.started(), 5*(2+4))
			wantAtMost(t, "tasks at work at once", g.most(), limit)
			wantAtRest(t, l.Stats())
		}
	})
}

func TestDeepNestingUnderRaces(t *testing.T) {
	eachNesting(t, realTime, func(t *testing.T, outer, inner form) {
		const limit, depth = 3, 3
		l := grain.NewLimiter(grain.Workers(limit))
		var (
			g       gauge
			descend func(left int) task
		)
		descend = func(left int) task {
			return func(ctx context.Context, _ int) error {
				g.enter()
				runtime.Gosched()
				g.leave()
				if left == 0 {
					return nil
				}
				return inner.on(ctx, l, 2, descend(left-1))
			}
		}
		wantErr(t, outer.on(t.Context(), l, 4, descend(depth)), nil)
		wantEqual(t, "tasks started", g.started(), 4*(1+2+4+8))
		wantAtMost(t, "tasks at work at once", g.most(), limit)
		wantAtRest(t, l.Stats())
	})
}

func TestInnerTasksUseFreeSlotsBesideTheLentOne(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		l := grain.NewLimiter(grain.Workers(4))
		var g gauge
		err := outer.on(t.Context(), l, 1, func(ctx context.Context, _ int) error {
			return inner.on(ctx, l, 12, g.sleeper(time.Second))
		})
		wantErr(t, err, nil)
		wantEqual(t, "inner tasks at once", g.most(), 4)
	})
}

func TestSlotIsLentToOneInnerCallAtATime(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		l := grain.NewLimiter(grain.Workers(1))
		var g gauge
		err := outer.on(t.Context(), l, 2, func(ctx context.Context, _ int) error {
			var calls sync.WaitGroup
			for range 3 {
				calls.Go(func() { wantEqual(t, "error", inner.on(ctx, l, 2, g.sleeper(time.Millisecond)), nil) })
			}
			calls.Wait()
			return nil
		})
		wantErr(t, err, nil)
		wantEqual(t, "inner tasks started", g.started(), 12)
		wantEqual(t, "inner tasks at once", g.most(), 1)
	})
}

func TestSlotIsLentThroughWhateverLiesBetween(t *testing.T) {
	type call = func(ctx context.Context) error
	for name, between := range map[string]func(ctx context.Context, inner call) error{
		"WithTimeout": func(ctx context.Context, inner call) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			return inner(ctx)
		},
		"unlimited_For": func(ctx context.Context, inner call) error {
			return grain.For(ctx, 3, func(ctx context.Context, _ int) error { return inner(ctx) })
		},
		"another_limiter": func(ctx context.Context, inner call) error {
			return grain.NewLimiter(grain.Workers(1)).Do(ctx, inner)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
				l := grain.NewLimiter(grain.Workers(1))
				var g gauge
				err := f.on(t.Context(), l, 2, func(ctx context.Context, _ int) error {
					return between(ctx, func(ctx context.Context) error { return callLimiter(ctx, l, 2, g.sleeper(time.Millisecond)) })
				})
				wantErr(t, err, nil)
				wantEqual(t, "inner tasks at once", g.most(), 1)
			})
		})
	}
}

func TestSlotOfOneLimiterIsNotLentToAnother(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		outer, inner := grain.NewLimiter(grain.Workers(4)), grain.NewLimiter(grain.Workers(1))
		var g gauge
		err := f.on(t.Context(), outer, 8, func(ctx context.Context, _ int) error {
			return callLimiter(ctx, inner, 1, g.sleeper(time.Millisecond))
		})
		wantErr(t, err, nil)
		wantEqual(t, "inner tasks at once", g.most(), 1)
	})
}

func TestContextKeptPastItsTaskLendsNothing(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		var (
			g     gauge
			later sync.WaitGroup
		)
		// Each context is used while the next task, perhaps on the same worker, holds the slot.
		err := f.on(t.Context(), l, 4, func(ctx context.Context, _ int) error {
			g.hold(time.Second)
			later.Go(func() {
				time.Sleep(time.Millisecond)
				wantEqual(t, "error", callLimiter(context.WithoutCancel(ctx), l, 1, g.sleeper(time.Second)), nil)
			})
			return nil
		})
		later.Wait()
		wantErr(t, err, nil)
		// A range is one task, which may lend its slot in the middle.
		if f.is(perItem) {
			wantEqual(t, "tasks at once", g.most(), 1)
		}
		wantFreeSlots(t, l, 1)
	})
}

func TestLenderThatReturnsFirstLeavesTheSlotTaken(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		var (
			g         gauge
			borrowers sync.WaitGroup
		)
		err := f.on(t.Context(), l, 1, func(ctx context.Context, _ int) error {
			borrowers.Go(func() {
				wantEqual(t, "error", callLimiter(context.WithoutCancel(ctx), l, 3, g.sleeper(time.Second)), nil)
			})
			time.Sleep(time.Millisecond) // one borrower has the slot now, and two wait for it
			return nil
		})
		wantErr(t, err, nil)
		wantErr(t, callLimiter(t.Context(), l, 2, g.sleeper(time.Second)), nil)
		borrowers.Wait()
		wantEqual(t, "tasks started", g.started(), 5)
		wantEqual(t, "tasks at once", g.most(), 1)
		wantFreeSlots(t, l, 1)
	})
}

func TestLentSlotComesBackHoweverTheInnerTaskEnds(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		l := grain.NewLimiter(grain.Workers(1))
		failures := []func() error{boom}
		if inner.is(oneCall) {
			failures = append(failures, explode, goexit)
		}
		err := outer.on(t.Context(), l, 2, func(ctx context.Context, _ int) error {
			for _, fail := range failures {
				<-begin(func() error { return inner.on(ctx, l, 3, at(1, fail)) })
			}
			return inner.on(ctx, l, 3, succeed)
		})
		wantErr(t, err, nil)
		wantFreeSlots(t, l, 1)
	})
}

func TestNestedDoIsNotRefusedByAFullQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(0))
		err := l.Do(t.Context(), func(ctx context.Context) error { return l.Do(ctx, nothing) })
		wantErr(t, err, nil)
	})
}

func TestPoolsBorrowNothing(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		l := grain.NewLimiter(grain.Workers(1))
		var g gauge
		p := create(g.sleeper(0), noFailures[int](t), grain.Within(l))
		err := l.Do(t.Context(), func(ctx context.Context) error {
			defer func() { wantEqual(t, "items started while the submitter held the slot", g.started(), 0) }()
			defer synctest.Wait()
			return p.Submit(ctx, 0)
		})
		wantErr(t, err, nil)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "items started", g.started(), 1)
	})
}

func TestStagesAndConsumerOfAStreamShareOneLimiter(t *testing.T) {
	for _, limit := range []int{1, 3} {
		subBubble(t, fmt.Sprint(limit), func(t *testing.T) {
			l := grain.NewLimiter(grain.Workers(limit))
			var g gauge
			work := g.sleeper(time.Millisecond)
			stream := grain.Pipe(grain.Pipe(counting(50), echoing(work), grain.Within(l)), echoing(work), grain.Within(l))
			var got []int
			for v, err := range stream.All(t.Context()) {
				wantErr(t, err, nil)
				wantErr(t, callLimiter(t.Context(), l, 1, work), nil)
				got = append(got, v)
			}
			wantSlice(t, "results", got, upTo(50))
			wantAtMost(t, "tasks at once", g.most(), limit)
		})
	}
}
