package conformance

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// goroutineID returns the number of the calling goroutine.
func goroutineID() string {
	buf := make([]byte, 64)
	return strings.Fields(string(buf[:runtime.Stack(buf, false)]))[1]
}

// eachGroupSize runs test at every size that Run accepts.
func eachGroupSize(t *testing.T, test func(t *testing.T, ceiling int, opts []grain.Option)) {
	for _, s := range sizes() {
		subBubble(t, s.name, func(t *testing.T) { test(t, s.ceiling, s.options()) })
	}
}

func TestRunCallsBodyOnTheCallersGoroutine(t *testing.T) {
	caller, calls := goroutineID(), 0
	err := grain.Run(t.Context(), func(context.Context, *grain.Group) error {
		calls++
		wantEqual(t, "goroutine", goroutineID(), caller)
		return nil
	})
	wantErr(t, err, nil)
	wantEqual(t, "calls of body", calls, 1)
}

func TestRunSkipsBodyUnderAnEndedContext(t *testing.T) {
	err := grain.Run(ended(t), func(context.Context, *grain.Group) error {
		t.Error("body ran")
		return nil
	})
	wantErr(t, err, errOther)
}

func TestGoNeverBlocksAndNeverRunsInline(t *testing.T) {
	eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
		const n = 3000
		var ran atomic.Int64
		allQueued := make(chan struct{})
		err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
			defer close(allQueued)
			for range n {
				g.Go(func(context.Context) error {
					<-allQueued
					ran.Add(1)
					return nil
				})
			}
			return nil
		}, opts...)
		wantErr(t, err, nil)
		wantEqual(t, "tasks run", ran.Load(), n)
	})
}

func TestTasksStartWhileBodyRuns(t *testing.T) {
	eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
		err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
			// The group runs dry between these, and must not take that for the end.
			for range 3 {
				var ran atomic.Bool
				g.Go(func(context.Context) error {
					ran.Store(true)
					return nil
				})
				synctest.Wait()
				wantEqual(t, "the task ran", ran.Load(), true)
				time.Sleep(time.Minute)
			}
			return nil
		}, opts...)
		wantErr(t, err, nil)
	})
}

func TestTreeOfTasksRunsWholeOrReturnsTheLeafsError(t *testing.T) {
	const nodes = 1<<11 - 1 // depth 10, fan-out 2
	// Left children come by Go, and right ones by a Submit that has no queue to wait in.
	walk := func(ctx context.Context, visit task, opts []grain.Option) error {
		return grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
			var subtree func(node int) request
			subtree = func(node int) request {
				return func(ctx context.Context) error {
					if left := 2*node + 1; left < nodes {
						g.Go(subtree(left))
						if err := g.Submit(ctx, subtree(left+1)); err != nil {
							return err
						}
					}
					return visit(ctx, node)
				}
			}
			g.Go(subtree(0))
			return nil
		}, append(opts, grain.Queue(0))...)
	}
	test := func(t *testing.T, _ int, opts []grain.Option) {
		visits := make(tally, nodes)
		wantErr(t, walk(t.Context(), visits.count, opts), nil)
		visits.wantEachOnce(t)
		wantErr(t, walk(t.Context(), at(nodes-500, boom), opts), errBoom)
	}
	subBubble(t, "Workers2", func(t *testing.T) { test(t, 2, []grain.Option{grain.Workers(2)}) })
	eachGroupSize(t, test)
}

func TestChainOfTasksOfAnyDepth(t *testing.T) {
	depth := scaled(200_000)
	ran := 0 // each task starts the next, so no lock is needed
	err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
		var link func(context.Context) error
		link = func(context.Context) error {
			if ran++; ran < depth {
				g.Go(link)
			}
			return nil
		}
		g.Go(link)
		return nil
	})
	wantErr(t, err, nil)
	wantEqual(t, "tasks run", ran, depth)
}

func TestFailingBodyCancelsAndAwaitsTheTasks(t *testing.T) {
	for name, c := range map[string]struct {
		fail  func() error
		check func(t *testing.T, end ending)
	}{
		"error":  {boom, func(t *testing.T, end ending) { wantReturn(t, end, errBoom) }},
		"panic":  {explode, func(t *testing.T, end ending) { wantPanicError(t, end, panicValue) }},
		"Goexit": {goexit, func(t *testing.T, end ending) { wantEqual(t, "ending", end, ending{exited: true}) }},
	} {
		t.Run(name, func(t *testing.T) {
			eachGroupSize(t, func(t *testing.T, ceiling int, opts []grain.Option) {
				var tasks gauge
				end := <-begin(func() error {
					return grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
						for range 2 * ceiling {
							g.Go(func(ctx context.Context) error {
								tasks.enter()
								defer tasks.leave()
								<-ctx.Done()
								time.Sleep(time.Second)
								return ctx.Err()
							})
						}
						time.Sleep(offBeat)
						return c.fail()
					}, opts...)
				})
				c.check(t, end)
				wantEqual(t, "tasks still running", tasks.running(), 0)
				wantAtMost(t, "tasks at once", tasks.most(), ceiling)
			})
		})
	}
}

func TestFailingTaskCancelsBodyAndLaterTasks(t *testing.T) {
	bubble(t, func(t *testing.T) {
		watch, last := lastStats()
		err := grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
			g.Go(func(context.Context) error { return errBoom })
			<-ctx.Done()
			g.Go(func(ctx context.Context) error {
				wantEqual(t, "cause", context.Cause(ctx), errBoom)
				return nil
			})
			return ctx.Err()
		}, watch)
		wantErr(t, err, errBoom)
		wantAtRest(t, *last)
		wantEqual(t, "Succeeded", last.Succeeded, 1)
	})
}

func TestTaskStartedAfterCancellationIsNotSuccess(t *testing.T) {
	bubble(t, func(t *testing.T) {
		err := grain.Run(expiring(t, time.Second), func(ctx context.Context, g *grain.Group) error {
			<-ctx.Done()
			g.Go(nothing)
			return nil
		})
		wantErr(t, err, context.DeadlineExceeded)
	})
}

func TestGroupCountsTasksThatNeverRanAsFailed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		watch, last := lastStats()
		err := viaRun(t.Context(), 10, func(context.Context, int) error {
			time.Sleep(time.Second)
			return errBoom
		}, watch, grain.Workers(1), grain.Rate(1, time.Minute))
		wantErr(t, err, errBoom)
		wantEqual(t, "last stats", *last, grain.Stats{Limit: 1, Accepted: 10, Failed: 10})
	})
}

func TestGroupThatKeepsGoingJoinsTheErrorOfBody(t *testing.T) {
	bubble(t, func(t *testing.T) {
		err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
			g.Go(func(ctx context.Context) error {
				wantEqual(t, "context error", pause(ctx, time.Second), nil)
				return errOther
			})
			return errBoom
		}, grain.KeepGoing())
		wantErr(t, err, errBoom)
		wantErr(t, err, errOther)
	})
}
