package conformance

// Work that waits gets its workers at once: in short calls, in a busy process, and in nested loops.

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

// wantFanOut fails unless n waits take f at most a quarter longer than they take 64 goroutines.
func wantFanOut(t *testing.T, f form, n int, wait time.Duration) {
	t.Helper()
	wantWithin(t, 1.25, timeOf(t, func() error { return f.run(t.Context(), n, new(gauge).sleeper(wait)) }), rounds(n, 64, wait))
}

func TestShortCallOfWaitsIsAsQuickAsAGoroutineForEach(t *testing.T) {
	for _, f := range forms {
		simulate(t, f.name, func(t *testing.T, d *dice) {
			sizes := []int{2, 3, d.between(4, 50)}
			if f.is(perItem) { // a range of several waits is one task
				sizes = append(sizes, 64, d.between(65, 500))
			}
			for _, n := range sizes {
				wantFanOut(t, f, n, time.Duration(d.between(1, 5))*ms)
			}
		})
	}
}

func TestLoadOfOtherRequestsTakesNoWorkersAway(t *testing.T) {
	setProcs(t, 2)
	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	for range 6 {
		others.Go(func() {
			for ctx.Err() == nil {
				runtime.Gosched()
			}
		})
	}
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		wantFanOut(t, f, 7, 15*ms)
		wantFanOut(t, f, 36, 10*ms)
	})
}

func TestManyCallsAtOnceAreAsQuickAsOneAndStartOnlyTheirWorkers(t *testing.T) {
	const n, wait = 8, 150 * ms
	for _, f := range formsNamed("For", "Run", "Pipe") {
		simulate(t, f.name, func(t *testing.T, _ *dice) {
			var (
				handlers sync.WaitGroup
				g        gauge
			)
			calls, before, start := scaled(1000), settledGoroutines(), time.Now()
			for range calls {
				handlers.Go(func() { wantEqual(t, "error", f.run(t.Context(), n, g.sleeper(wait)), nil) })
			}
			time.Sleep(wait / 2)
			synctest.Wait()
			perCall := float64(settledGoroutines()-before) / float64(calls)
			t.Logf("%.1f goroutines for each call of %d waits", perCall, n)
			wantAtMost(t, "goroutines of a call, with its caller and a source", perCall, n+2)
			handlers.Wait()
			wantWithin(t, 1.15, time.Since(start), wait)
		})
	}
}

// tree runs leaf for n items through nested loops that each split theirs in two.
func tree(ctx context.Context, lo, hi int, leaf task) error {
	if hi-lo == 1 {
		return leaf(ctx, lo)
	}
	bounds := [3]int{lo, (lo + hi) / 2, hi}
	return grain.For(ctx, 2, func(ctx context.Context, half int) error { return tree(ctx, bounds[half], bounds[half+1], leaf) })
}

func TestLeavesOfATreeThatWaitSpreadOut(t *testing.T) {
	simulate(t, "For", func(t *testing.T, d *dice) {
		for _, n := range []int{4, d.between(5, 63), 64, d.between(65, 600)} {
			wait := d.around(10 * ms)
			wantWithin(t, 1.25, timeOf(t, func() error { return tree(t.Context(), 0, n, new(gauge).sleeper(wait)) }), rounds(n, 64, wait))
		}
	})
}

func TestFewLeavesThatWaitAmongManyCheapOnesSpreadOut(t *testing.T) {
	simulate(t, "For", func(t *testing.T, d *dice) {
		const n, slow, wait = 4096, 40, 10 * ms
		first := d.between(0, n-slow)
		wantWithin(t, 1.25, timeOf(t, func() error {
			return tree(t.Context(), 0, n, func(_ context.Context, i int) error {
				if first <= i && i < first+slow {
					time.Sleep(wait)
				}
				return nil
			})
		}), wait)
	})
}

// Nested errgroups have a limit each, so all the leaves wait at once even where they are more than 64.
func TestNestedCallsWhoseLeavesWaitSpreadOut(t *testing.T) {
	for _, shape := range [][2]int{{1, 40}, {6, 9}, {30, 2}, {12, 20}} {
		t.Run(fmt.Sprint(shape[0], "x", shape[1]), func(t *testing.T) {
			eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
				const wait = 4 * ms
				wantWithin(t, 1.25, timeOf(t, func() error {
					return outer.run(t.Context(), shape[0], func(ctx context.Context, _ int) error {
						return inner.run(ctx, shape[1], new(gauge).sleeper(wait))
					})
				}), wait)
			})
		})
	}
}

// Whoever's workers run them, the tasks of a nested call are under its own limit, and no other.
func TestNestedCallKeepsItsOwnLimit(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		for _, c := range []struct {
			outer, inner grain.Option
			want         int
		}{
			{grain.MaxWorkers(64), grain.Workers(2), 2},
			{grain.Workers(8), grain.MaxWorkers(3), 3},
			{grain.Workers(1), grain.Workers(5), 5},
			{grain.MaxWorkers(1), grain.MaxWorkers(7), 7},
		} {
			var g gauge
			err := outer.run(t.Context(), 8, func(ctx context.Context, i int) error {
				if i != 3 {
					return nil // which leaves a worker free to help
				}
				return inner.run(ctx, 20, g.sleeper(time.Second), c.inner)
			}, c.outer)
			wantErr(t, err, nil)
			wantEqual(t, "inner tasks at once", g.most(), c.want)
		}
	})
}

// A worker that waits for an inner call must not take on other work that delays its return.
func TestNestedCallReturnsAsSoonAsItsOwnTasksEnd(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		err := outer.run(t.Context(), 4, func(ctx context.Context, i int) error {
			unit := time.Duration(1+10*i) * time.Second
			start := time.Now()
			err := inner.run(ctx, 3, func(ctx context.Context, j int) error { return pause(ctx, time.Duration(j)*unit) })
			wantAtMost(t, "time of an inner call", time.Since(start), times(1.25, 2*unit))
			return err
		})
		wantErr(t, err, nil)
	})
}

func TestFailureOfANestedCallStopsThatCallAlone(t *testing.T) {
	eachNesting(t, bubble, func(t *testing.T, outer, inner form) {
		if !inner.is(oneCall) {
			return
		}
		for _, fail := range []func() error{boom, explode} {
			err := outer.run(t.Context(), 4, func(ctx context.Context, i int) error {
				defer func() { wantEqual(t, "error of the outer context", ctx.Err(), nil) }()
				if i > 0 {
					return inner.run(ctx, 4, func(ctx context.Context, _ int) error { return pause(ctx, time.Minute) })
				}
				defer func() { _ = recover() }()
				wantEqual(t, "the inner call failed", inner.run(ctx, 4, at(2, after(time.Second, fail))) != nil, true)
				return nil
			})
			wantErr(t, err, nil)
		}
	})
}

func TestEveryFormNestsInEveryOtherAtEverySize(t *testing.T) {
	for _, outer := range forms {
		t.Run(outer.name, func(t *testing.T) {
			eachSize(t, bubble, anyForm, func(t *testing.T, inner sized) {
				for _, n := range []int{1, 3} { // one item gets no help
					items := make(tally, n)
					wantErr(t, outer.run(t.Context(), 1, func(ctx context.Context, _ int) error { return inner.run(ctx, n, items.count) }), nil)
					items.wantEachOnce(t)
				}
			})
		})
	}
}
