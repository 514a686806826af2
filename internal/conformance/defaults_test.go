package conformance

// What the default size promises of long loops, nesting, order and Run.

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

func TestLongLoopStartsNarrowAndLosesLittle(t *testing.T) {
	for _, f := range formsNamed("For", "Map") {
		simulate(t, f.name, func(t *testing.T, d *dice) {
			for _, n := range []int{1000, d.between(1001, 5000)} {
				var (
					g     gauge
					first atomic.Int64
				)
				wait := d.around(10 * ms)
				wantWithin(t, 1.25, timeOf(t, func() error {
					return f.run(t.Context(), n, func(context.Context, int) error {
						g.hold(wait)
						first.CompareAndSwap(0, int64(g.started()))
						return nil
					})
				}), rounds(n, 64, wait))
				wantAtMost(t, "tasks of the first round", first.Load(), 16)
			}
		})
	}
}

func TestFewWaitsInALongLoopOfCheapItemsStartAtOnce(t *testing.T) {
	simulate(t, "For", func(t *testing.T, d *dice) {
		const slow, wait = 40, 10 * ms
		first := d.between(20_000, 90_000)
		wantWithin(t, 1.25, timeOf(t, func() error {
			return grain.For(t.Context(), 100_000, func(_ context.Context, i int) error {
				if first <= i && i < first+slow {
					time.Sleep(wait)
				}
				return nil
			}, grain.Watch(time.Hour, func(grain.Stats) {})) // so it starts narrow, before any item has run
		}), wait)
	})
}

func TestNestingDoesNotMultiply(t *testing.T) {
	const width, depth, wait = 12, 3, 20 * ms
	nesting := formsNamed("For", "Chunks", "Pipe", "ForEach")
	for _, outer := range nesting {
		for _, inner := range nesting {
			simulate(t, outer.name+"/"+inner.name, func(t *testing.T, _ *dice) {
				var (
					leaves gauge
					level  func(ctx context.Context, at int) error
				)
				level = func(ctx context.Context, at int) error {
					if at == depth {
						return leaves.sleeper(wait)(ctx, 0)
					}
					return []form{outer, inner}[at%2].run(ctx, width, func(ctx context.Context, _ int) error { return level(ctx, at+1) })
				}
				took := timeOf(t, func() error { return level(t.Context(), 0) })
				wantAtMost(t, "leaves at once", leaves.most(), 4*defaultCeiling())
				wantWithin(t, 2, took, rounds(width*width*width, 4*defaultCeiling(), wait))
			})
		}
	}
}

func TestCallsWithASizeAndRunStandOutsideTheNestedCeiling(t *testing.T) {
	const width = 30
	for name, inner := range map[string]func(context.Context, task) error{
		"Workers":    func(ctx context.Context, fn task) error { return grain.For(ctx, width, fn, grain.Workers(width)) },
		"MaxWorkers": func(ctx context.Context, fn task) error { return viaForEach(ctx, width, fn, grain.MaxWorkers(width)) },
		"Run":        func(ctx context.Context, fn task) error { return viaRun(ctx, width, fn) },
	} {
		subBubble(t, name, func(t *testing.T) {
			var leaves gauge
			wantErr(t, grain.For(t.Context(), width, func(ctx context.Context, _ int) error { return inner(ctx, leaves.sleeper(time.Second)) }), nil)
			wantEqual(t, "leaves at once", leaves.most(), width*width)
		})
	}
}

// Each part is fetched at once, and written when the one before has been.
func TestSlowItemsStartInIndexOrder(t *testing.T) {
	const n, wait = 5000, 50 * ms
	for _, cheap := range []int{0, 3000} {
		for _, f := range formsNamed("For", "Map") {
			simulate(t, fmt.Sprint(f.name, "/cheap=", cheap), func(t *testing.T, _ *dice) {
				written := make([]chan struct{}, n)
				for i := range written {
					written[i] = make(chan struct{})
				}
				wantWithin(t, 1.25, timeOf(t, func() error {
					return f.run(t.Context(), n, func(_ context.Context, i int) error {
						defer close(written[i])
						if i >= cheap {
							time.Sleep(wait)
						}
						if i > cheap {
							<-written[i-1]
						}
						return nil
					}, grain.Workers(64))
				}), rounds(n-cheap, 64, wait))
			})
		}
	}
}

func TestOneWorkerRunsItemsInIndexOrder(t *testing.T) {
	var order journal[int]
	wantErr(t, grain.For(t.Context(), 5000, func(_ context.Context, i int) error {
		if order.add(i); i == 0 {
			return errBoom
		}
		return nil
	}, grain.Workers(1), grain.KeepGoing()), errBoom)
	wantEqual(t, "in order", slices.IsSorted(order.list()), true)
}

func TestTasksOfRunStartAlthoughARefusalHasCutItsLimit(t *testing.T) {
	simulate(t, "Run", func(t *testing.T, d *dice) {
		wantErr(t, grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
			call := workload.Refusing(2, 10*ms)
			for range 64 {
				g.Go(func(ctx context.Context) error {
					if call(ctx) != nil {
						grain.Overloaded(ctx)
					}
					return nil
				})
			}
			time.Sleep(d.around(100 * ms))
			for range d.between(10, 60) {
				given := time.Now()
				g.Go(func(context.Context) error {
					wantAtMost(t, "wait for a worker", time.Since(given), time.Second)
					time.Sleep(time.Minute)
					return nil
				})
				time.Sleep(d.exponential(20 * ms))
			}
			return nil
		}), nil)
	})
}

func TestTasksOfRunStartBesideOnesThatCompute(t *testing.T) {
	setProcs(t, 2)
	realTime(t, func(t *testing.T) {
		const n = 17
		var g gauge
		wantErr(t, viaRun(t.Context(), n, g.computeUntil(n)), nil)
		wantEqual(t, "tasks at once", g.most(), n)
	})
}
