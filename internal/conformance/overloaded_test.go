package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

// A crowd is a round of tasks that are all running, with their contexts.
type crowd struct {
	*latch
	contexts journal[context.Context]
}

// gather has run start n tasks, and returns once a self-sized limit has had time to let them all in.
func gather(t *testing.T, n int, run func(n int, fn task) error) *crowd {
	t.Helper()
	c := &crowd{latch: newLatch()}
	call := begin(func() error {
		return run(n, func(ctx context.Context, i int) error {
			c.contexts.add(ctx)
			return c.wait(ctx, i)
		})
	})
	t.Cleanup(func() {
		close(c.release)
		<-call
	})
	time.Sleep(offBeat)
	c.wantRunning(t, n)
	return c
}

// wantOneCut fails unless the first report of a round cuts the limit at once, and the rest do nothing.
func (c *crowd) wantOneCut(t *testing.T, stats func() grain.Stats) {
	t.Helper()
	before := stats().Limit
	grain.Overloaded(c.contexts.list()[0])
	after := stats().Limit
	if after < 1 || after >= before {
		t.Fatalf("Overloaded took the limit from %d to %d", before, after)
	}
	for _, ctx := range c.contexts.list() {
		grain.Overloaded(ctx)
	}
	wantEqual(t, "limit after the whole round has reported", stats().Limit, after)
}

func TestOverloadedCutsALimiterOncePerRound(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.MaxWorkers(32))
		gather(t, 32, func(n int, fn task) error { return f.on(context.Background(), l, n, fn) }).wantOneCut(t, l.Stats)
	})
}

func TestOverloadedCutsAPoolOncePerRound(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		c := gather(t, 32, func(n int, fn task) error {
			p = create(fn, noFailures[int](t), grain.MaxWorkers(32))
			submitAll(t, p, upTo(n)...)
			return p.Close(context.Background())
		})
		c.wantOneCut(t, p.Stats)
	})
}

func TestNoTaskStartsUntilFewerRunThanTheCutLimit(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		c := gather(t, 32, func(n int, fn task) error { return f.run(context.Background(), 2*n, fn, grain.MaxWorkers(n)) })
		grain.Overloaded(c.contexts.list()[0])
		c.release <- struct{}{}
		synctest.Wait()
		wantEqual(t, "tasks started", c.started(), 32)
	})
}

func TestOverloadedNeverCutsBelowOne(t *testing.T) {
	eachSize(t, bubble, anyForm, func(t *testing.T, f sized) {
		var g gauge
		err := f.run(t.Context(), 200, func(ctx context.Context, _ int) error {
			g.hold(time.Millisecond)
			grain.Overloaded(ctx)
			return nil
		})
		wantErr(t, err, nil)
		wantEqual(t, "tasks started", g.started(), 200)
	})
}

func TestOverloadedReachesTheLimiterAroundAnInnerCall(t *testing.T) {
	for name, inner := range map[string]grain.Option{"self-sized": grain.MaxWorkers(4), "fixed": grain.Workers(4)} {
		subBubble(t, name, func(t *testing.T) {
			outer := grain.NewLimiter(grain.MaxWorkers(32))
			c := gather(t, 32, func(n int, fn task) error {
				return callLimiter(context.Background(), outer, n, func(ctx context.Context, _ int) error { return grain.For(ctx, 1, fn, inner) })
			})
			grain.Overloaded(c.contexts.list()[0])
			wantAtMost(t, "outer limit", outer.Stats().Limit, 31)
		})
	}
}

func TestOverloadedStopsAtASelfSizedLimiter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		outer, inner := grain.NewLimiter(grain.MaxWorkers(32)), grain.NewLimiter(grain.MaxWorkers(32))
		c := gather(t, 32, func(n int, fn task) error {
			return callLimiter(context.Background(), outer, n, func(ctx context.Context, i int) error {
				return inner.Do(ctx, func(ctx context.Context) error { return fn(ctx, i) })
			})
		})
		c.wantOneCut(t, inner.Stats)
		wantEqual(t, "outer limit", outer.Stats().Limit, 32)
	})
}

// A task that makes its calls in a loop of its own, or inside a budget, has no more of them refused.
func TestOverloadedReachesTheLoopAroundIt(t *testing.T) {
	simulate(t, "For", func(t *testing.T, d *dice) {
		slots, budget := d.between(4, 16), grain.NewLimiter(grain.Workers(1<<20))
		refusals := func(twice func(context.Context, task) error) int {
			var refused atomic.Int64
			call := workload.Refusing(slots, 100*ms)
			wantErr(t, grain.For(t.Context(), 500, func(ctx context.Context, _ int) error {
				return twice(ctx, func(ctx context.Context, _ int) error {
					for call(ctx) != nil {
						refused.Add(1)
						grain.Overloaded(ctx)
						time.Sleep(50 * ms)
					}
					return nil
				})
			}), nil)
			return int(refused.Load())
		}
		inTurn := func(ctx context.Context, fn task) error { return errors.Join(fn(ctx, 0), fn(ctx, 1)) }
		flat := refusals(inTurn)
		wantAtMost(t, "refusals from an inner loop", refusals(func(ctx context.Context, fn task) error { return grain.For(ctx, 2, fn) }), 3*flat)
		wantAtMost(t, "refusals inside a budget", refusals(func(ctx context.Context, fn task) error {
			return budget.DoN(ctx, 100, func(ctx context.Context) error { return inTurn(ctx, fn) })
		}), 3*flat)
	})
}

func TestOverloadedLeavesAFixedSizeAlone(t *testing.T) {
	grain.Overloaded(t.Context()) // and a context that is no task's
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		start := time.Now()
		err := f.run(t.Context(), 40, func(ctx context.Context, _ int) error {
			grain.Overloaded(ctx)
			return pause(ctx, time.Second)
		}, grain.Workers(8))
		wantErr(t, err, nil)
		wantEqual(t, "time taken", time.Since(start), 5*time.Second)
	})
}

func TestLimitNeverFallsBelowMinWorkers(t *testing.T) {
	const floor = 9
	for name, backend := range map[string]func() workload.Backend{
		"Overloaded":   func() workload.Backend { return refuseAfter(10 * ms) },
		"collapse":     func() workload.Backend { return workload.Collapsing(2, ms) },
		"quick_errors": func() workload.Backend { return workload.Refusing(2, 10*ms) },
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, perItem, func(t *testing.T, f form) {
				var m meter
				lowest := floor
				observe := grain.Observe(grain.Observer{Resized: func(_, to int, _ string) { lowest = min(lowest, to) }})
				start := time.Now()
				_ = f.run(t.Context(), 1000, m.of(backend()), f.keepingOn(grain.MinWorkers(floor), grain.MaxWorkers(16), observe)...)
				wantEqual(t, "lowest limit", lowest, floor)
				if !f.is(ordered) { // where a slow item holds up the reading of more
					wantAtLeast(t, "mean of tasks running, with the last ones", m.meanRunning(time.Since(start)), 0.9*floor)
				}
			})
		})
	}
}

func TestMinWorkersRaisesOnlyTheDefaultCeiling(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		above := defaultCeiling() + 20
		wantEqual(t, "tasks at once above the ceiling", mostAtOnce(t, f, 2*above, grain.MinWorkers(above)), above)
		wantEqual(t, "tasks at once below it", mostAtOnce(t, f, 2*above, grain.MinWorkers(3)), defaultCeiling())
		wantEqual(t, "tasks at once at MaxWorkers", mostAtOnce(t, f, 20, grain.MinWorkers(5), grain.MaxWorkers(5)), 5)
	})
}

func TestMinWorkersHoldsForWorkThatComputes(t *testing.T) {
	const floor = 5
	setProcs(t, 2)
	eachForm(t, realTime, perItem, func(t *testing.T, f form) {
		var g gauge
		wantErr(t, f.run(t.Context(), floor, g.computeUntil(floor), grain.MinWorkers(floor)), nil)
		wantEqual(t, "tasks at once", g.most(), floor)
	})
}

func TestResizeMayGoBelowMinWorkers(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.MinWorkers(8))
		l.Resize(2)
		wantFreeSlots(t, l, 2)
	})
}
