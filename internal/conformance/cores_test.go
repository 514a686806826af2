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

func (c *computation) wantNearProcs(t *testing.T) {
	t.Helper()
	procs, mean := runtime.GOMAXPROCS(0), float64(c.together.Load())/float64(c.started())
	t.Logf("%.1f running on %d processors", mean, procs)
	wantAtMost(t, "mean of tasks running", mean, float64(2*procs))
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
		c := computing(100 * time.Microsecond)
		wantErr(t, f.run(t.Context(), 1000, c.run), nil)
		c.wantNearProcs(t)
	})
}

func TestNestedWorkThatComputesStaysNearGOMAXPROCS(t *testing.T) {
	setProcs(t, 2)
	for _, outer := range formsNamed("For", "Run", "Pipe", "Pool") {
		t.Run(outer.name, func(t *testing.T) {
			c := computing(100 * time.Microsecond)
			wantErr(t, outer.run(t.Context(), 40, func(ctx context.Context, _ int) error { return grain.For(ctx, 40, c.run) }), nil)
			c.wantNearProcs(t)
		})
	}
}

func TestDivideAndConquerNeedsFewGoroutines(t *testing.T) {
	const procs, depth = 2, 15
	setProcs(t, procs)
	realTime(t, func(t *testing.T) {
		var extra atomic.Int64
		leaves, before := make(tally, 1<<depth), runtime.NumGoroutine()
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
			measure := func(procs int) *computation {
				runtime.GOMAXPROCS(procs)
				var c *computation
				for range 2 { // the first lets the limit settle
					c = computing(200 * time.Microsecond)
					backlog(t, serve, 32, 250, func(ctx context.Context) error { return c.run(ctx, 0) })
				}
				return c
			}
			measure(12)
			measure(2).wantNearProcs(t)

			const procs = 6
			measure(procs)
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
