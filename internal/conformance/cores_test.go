package conformance

// Work that computes stays near GOMAXPROCS. That needs the real clock, so these
// tests count tasks and goroutines, and time nothing.

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

// A computation is tasks that compute, and notes how many were running as each began.
type computation struct {
	gauge
	spin     workload.Task
	together atomic.Int64
}

func computing(each time.Duration) *computation {
	return &computation{spin: workload.Spin(workload.Steps(each))}
}

func (c *computation) run(_ context.Context, i int) error {
	c.together.Add(int64(c.enter()))
	defer c.leave()
	c.spin(i)
	return nil
}

// wantNearProcs fails unless work keeps few tasks running.
func wantNearProcs(t *testing.T, each time.Duration, work func(task)) {
	t.Helper()
	c := computing(each)
	work(c.run)
	procs, mean := runtime.GOMAXPROCS(0), float64(c.together.Load())/float64(c.started())
	t.Logf("%.1f running on %d processors", mean, procs)
	wantAtMost(t, "mean of tasks running", mean, float64(2*procs))
}

// enoughFor gives a limiter more tasks than n. It has no workers, and sees
// that tasks compute only after the runtime has preempted a few.
func enoughFor(name string, n int) int {
	if name == "Limiter" || name == "ForWithin" {
		return 8 * n
	}
	return n
}

// computeUntil returns a task that never waits, and ends only once n have begun, or all hope of that has.
func (g *gauge) computeUntil(n int) task {
	giveUp := time.Now().Add(20 * time.Second)
	return func(_ context.Context, i int) error {
		defer g.leave()
		for g.enter(); g.started() < n && time.Now().Before(giveUp); {
			workload.SHA(i)
		}
		return nil
	}
}

func TestWorkThatComputesStaysNearGOMAXPROCS(t *testing.T) {
	setProcs(t, 2)
	eachForm(t, realTime, anyForm, func(t *testing.T, f form) {
		wantNearProcs(t, 100*time.Microsecond, func(fn task) { wantErr(t, f.run(t.Context(), enoughFor(f.name, 1000), fn), nil) })
	})
}

func TestNestedWorkThatComputesStaysNearGOMAXPROCS(t *testing.T) {
	setProcs(t, 2)
	for _, outer := range formsNamed("For", "Run", "Pipe", "Pool") {
		t.Run(outer.name, func(t *testing.T) {
			wantNearProcs(t, 100*time.Microsecond, func(fn task) {
				wantErr(t, outer.run(t.Context(), 40, func(ctx context.Context, _ int) error { return grain.For(ctx, 40, fn) }), nil)
			})
		})
	}
}

func TestDivideAndConquerNeedsFewGoroutines(t *testing.T) {
	const procs, depth = 2, 15
	setProcs(t, procs)
	realTime(t, func(t *testing.T) {
		var extra atomic.Int64
		leaves, before := make(tally, 1<<depth), settledGoroutines()
		wantErr(t, tree(t.Context(), 0, len(leaves), func(ctx context.Context, i int) error {
			extra.Add(int64(runtime.NumGoroutine() - before))
			return leaves.count(ctx, i)
		}), nil)
		leaves.wantEachOnce(t)
		mean := float64(extra.Load()) / float64(len(leaves))
		t.Logf("%.1f goroutines on average", mean)
		wantAtMost(t, "mean of goroutines", mean, 4*procs*depth)
	})
}

func TestWorkThatComputesFollowsGOMAXPROCS(t *testing.T) {
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			setProcs(t, 12)
			serve := s.open(t)
			// Goroutines are counted only while work is held back, and dozens of clients
			// that have just been answered would hide the workers among them.
			const each = 2 * ms
			work := func(fn task) {
				backlog(t, serve, 100, 400, func(ctx context.Context) error { return fn(ctx, 0) })
			}
			settle := func(procs int) {
				runtime.GOMAXPROCS(procs)
				work(computing(each).run)
			}
			settle(12)
			settle(2)
			wantNearProcs(t, each, work)

			const procs = 6
			settle(procs)
			var g gauge
			meet := g.computeUntil(procs)
			backlog(t, serve, procs, procs, func(ctx context.Context) error { return meet(ctx, 0) })
			wantEqual(t, "tasks at once", g.most(), procs)
		})
	}
}

func TestCeilingFollowsGOMAXPROCS(t *testing.T) {
	for _, s := range services {
		subBubble(t, s.name, func(t *testing.T) {
			setProcs(t, 2)
			serve := s.open(t)
			for _, procs := range []int{2, 80, 2} {
				runtime.GOMAXPROCS(procs)
				backlog(t, serve, 100, 400, sleepFor(time.Second)) // time to notice
				var g gauge
				backlog(t, serve, 100, 400, func(context.Context) error {
					g.hold(time.Second)
					return nil
				})
				wantEqual(t, "tasks at once", g.most(), max(64, procs))
			}
		})
	}
}

// Workers past GOMAXPROCS must go to the call that waits, and not to the loop around it.
func TestNestedWaitsGetWorkersBesideItemsThatCompute(t *testing.T) {
	const waits = 40
	setProcs(t, 2)
	realTime(t, func(t *testing.T) {
		var (
			inner gauge
			over  atomic.Bool
		)
		outer, met := computing(50*time.Microsecond), make(chan struct{})
		wantErr(t, grain.For(expiring(t, time.Minute), 2_000_000, func(ctx context.Context, i int) error {
			switch {
			case i == 2000:
				defer over.Store(true)
				return grain.For(ctx, waits, func(ctx context.Context, _ int) error {
					if inner.enter() == waits {
						close(met)
					}
					select {
					case <-met:
					case <-ctx.Done():
					}
					return ctx.Err()
				})
			case !over.Load():
				return outer.run(ctx, i)
			}
			return nil
		}), nil)
		wantAtMost(t, "mean of outer tasks running", float64(outer.together.Load())/float64(outer.started()), 4)
	})
}
