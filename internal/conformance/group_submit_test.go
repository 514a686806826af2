package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// held is a task of a group that waits at the latch.
func (g *latch) held(ctx context.Context) error { return g.wait(ctx, 0) }

func TestGroupSubmitWaitsWhileQueueTasksAreWaiting(t *testing.T) {
	for queue, opts := range map[int][]grain.Option{0: {grain.Queue(0)}, 5: {grain.Queue(5)}, 1: nil} {
		for name, size := range map[string]grain.Option{"Workers": grain.Workers(2), "Within": grain.Within(grain.NewLimiter(grain.Workers(2)))} {
			subBubble(t, fmt.Sprint(name, "/", queue), func(t *testing.T) {
				tasks := newLatch()
				var accepted atomic.Int64
				call := begin(func() error {
					return grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
						for range queue + 10 {
							wantEqual(t, "error", g.Submit(ctx, tasks.held), nil)
							accepted.Add(1)
						}
						return nil
					}, append(opts, size)...)
				})
				for finished := range 3 { // each makes room for exactly one more
					tasks.wantRunning(t, 2)
					wantEqual(t, "tasks accepted", int(accepted.Load()), 2+queue+finished)
					tasks.release <- struct{}{}
				}
				close(tasks.release)
				wantEnded(t, call, nil)
				wantEqual(t, "tasks run", tasks.started(), queue+10)
			})
		}
	}
}

// inFullGroup runs body in a group with one task running at the latch and one waiting.
func inFullGroup(t *testing.T, body func(ctx context.Context, g *grain.Group, tasks *latch) error, opts ...grain.Option) error {
	return grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
		tasks := newLatch()
		defer close(tasks.release)
		g.Go(tasks.held)
		g.Go(tasks.held)
		tasks.wantRunning(t, 1)
		return body(ctx, g, tasks)
	}, append(opts, grain.Workers(1), grain.Queue(1))...)
}

func TestGroupSubmitLeavesWhenItsContextEnds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		watch, last := lastStats()
		err := inFullGroup(t, func(ctx context.Context, g *grain.Group, tasks *latch) error {
			impatient, cancel := context.WithCancelCause(ctx)
			leaver := begin(func() error { return g.Submit(impatient, mustNotRun(t)) })
			wantWaiting(t, leaver)
			stayer := begin(func() error { return g.Submit(ctx, nothing) })
			wantWaiting(t, stayer)
			cancel(errOther)
			wantEnded(t, leaver, errOther)
			tasks.release <- struct{}{}
			wantEnded(t, stayer, nil)
			return nil
		}, watch)
		wantErr(t, err, nil)
		wantEqual(t, "last stats", *last, grain.Stats{Limit: 1, Accepted: 3, Rejected: last.Rejected, Succeeded: 3})
	})
}

func TestGroupSubmitAcceptsNothingUnderAnEndedContext(t *testing.T) {
	err := grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error { return g.Submit(ended(t), mustNotRun(t)) })
	wantErr(t, err, context.Canceled)
	wantErr(t, err, errOther)
}

func TestGroupSubmitLeavesWhenTheGroupFails(t *testing.T) {
	for name, fail := range failings {
		subBubble(t, name, func(t *testing.T) {
			start := time.Now()
			end := <-begin(func() error {
				return grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
					g.Go(func(context.Context) error { return after(time.Second, fail)() })
					g.Go(func(context.Context) error { return after(time.Minute, boom)() }) // slow to stop, so no room comes
					g.Go(nothing)
					for range 2 { // one that waits, and one that comes later
						wantEqual(t, "refused", g.Submit(context.Background(), mustNotRun(t)) != nil, true)
						wantEqual(t, "time of the refusal", time.Since(start), time.Second)
					}
					return nil
				}, grain.Workers(2), grain.Queue(1))
			})
			wantEqual(t, "the call succeeded", end == ending{}, false)
		})
	}
}

func TestGroupSubmitsContextGovernsTheWaitOnly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		err := grain.Run(context.WithValue(t.Context(), contextKey{}, "group"), func(_ context.Context, g *grain.Group) error {
			return g.Submit(expiring(t, time.Second), func(ctx context.Context) error {
				wantEqual(t, "value", ctx.Value(contextKey{}), "group")
				return pause(ctx, time.Minute)
			})
		})
		wantErr(t, err, nil)
	})
}

func TestGoIgnoresTheQueueButFillsIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		wantErr(t, inFullGroup(t, func(ctx context.Context, g *grain.Group, tasks *latch) error {
			g.Go(tasks.held)
			submit := begin(func() error { return g.Submit(ctx, nothing) })
			tasks.release <- struct{}{}
			wantWaiting(t, submit)
			tasks.release <- struct{}{}
			wantEnded(t, submit, nil)
			return nil
		}), nil)
	})
}

func TestGroupSubmitNeverWaitsForOneOfItsOwnTasks(t *testing.T) {
	for _, v := range append(variants(), variant{name: "plain"}) {
		t.Run(v.name, func(t *testing.T) {
			eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
				var tasks gauge
				err := grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
					submit := func(ctx context.Context, _ int) error {
						return g.Submit(ctx, func(ctx context.Context) error { return tasks.sleeper(time.Second)(ctx, 0) })
					}
					return g.Submit(ctx, func(ctx context.Context) error {
						derived, cancel := context.WithCancel(ctx)
						defer cancel()
						start := time.Now()
						defer func() { wantEqual(t, "wait", time.Since(start), 0) }()
						return errors.Join(submit(ctx, 0), submit(derived, 0), grain.For(ctx, 100, submit))
					})
				}, slices.Concat(opts, v.options, []grain.Option{grain.Queue(0)})...)
				wantErr(t, err, nil)
				wantEqual(t, "tasks run", tasks.started(), 102)
			})
		})
	}
}

func TestGroupSubmitWaitsForATaskOfAnotherGroup(t *testing.T) {
	bubble(t, func(t *testing.T) {
		wantErr(t, inFullGroup(t, func(ctx context.Context, g *grain.Group, tasks *latch) error {
			producer := begin(func() error {
				return viaRun(ctx, 1, func(ctx context.Context, _ int) error { return g.Submit(ctx, nothing) })
			})
			wantWaiting(t, producer)
			tasks.release <- struct{}{}
			wantEnded(t, producer, nil)
			return nil
		}), nil)
	})
}

func TestGroupSubmitWaitsOnALentSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1))
		var g gauge
		wantErr(t, l.Do(t.Context(), func(ctx context.Context) error {
			return viaGroupSubmit(ctx, 10, g.sleeper(time.Second), grain.Within(l), grain.Queue(0))
		}), nil)
		wantEqual(t, "tasks run", g.started(), 10)
		wantEqual(t, "tasks at once", g.most(), 1)
	})
}

// Whether it panics as Go does, or says that the group's context has ended, it must not look accepted.
func TestGroupSubmitAfterRunHasReturnedIsRefused(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var kept *grain.Group
		wantErr(t, grain.Run(t.Context(), func(_ context.Context, g *grain.Group) error {
			kept = g
			return nil
		}), nil)
		wantEqual(t, "accepted", <-begin(func() error { return kept.Submit(t.Context(), mustNotRun(t)) }) == ending{}, false)
		synctest.Wait()
	})
}

// In a bubble, a producer that misses the room made by the last worker is a deadlock.
func TestProducersOfAGroupWithNoQueueAreNeverStranded(t *testing.T) {
	const producers = 4
	eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
		runs := make(tally, scaled(10_000))
		err := grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
			return grain.For(ctx, len(runs), func(ctx context.Context, i int) error {
				return g.Submit(ctx, func(ctx context.Context) error { return runs.count(ctx, i) })
			}, grain.Workers(producers))
		}, append(opts, grain.Queue(0))...)
		wantErr(t, err, nil)
		runs.wantEachOnce(t)
	})
}
