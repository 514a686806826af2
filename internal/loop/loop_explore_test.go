//go:build explore

// The caller then looks for helpers after its first item.
//explore:const firstStride = 1

package loop_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/explore"
)

var (
	background = context.Background()
	errTask    = errors.New("the task failed")
)

// each is a For that must succeed, and must have run every index once when it returns.
func each(ctx context.Context, n int, fn func(ctx context.Context, i int), opts ...grain.Option) {
	runs := make([]int, n)
	explore.NoError(grain.For(ctx, n, func(ctx context.Context, i int) error {
		fn(ctx, i)
		runs[i]++
		return nil
	}, opts...))
	explore.Assert(!slices.ContainsFunc(runs, func(n int) bool { return n != 1 }), "runs by index: %v", runs)
}

func nothing(context.Context, int) {}

// meeting is a loop whose items all wait for each other.
func meeting(ctx context.Context, n int, opts ...grain.Option) {
	var met explore.Counter
	each(ctx, n, func(context.Context, int) { met.Meet(n) }, opts...)
}

func TestThiefAgainstTheCaller(t *testing.T) {
	explore.Run(t, 2, 1000, func() { each(background, 2+explore.Choose(2), nothing, grain.Workers(2)) })
}

func TestThievesAgainstEachOther(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		var running explore.Counter
		out, err := grain.Map(background, []int{1, 2, 3, 4, 5, 6}, func(_ context.Context, n int) (int, error) {
			explore.Assert(running.Add(1) <= 3, "more tasks than workers")
			running.Add(-1)
			return -n, nil
		}, grain.Workers(3))
		explore.Assert(err == nil && slices.Equal(out, []int{-1, -2, -3, -4, -5, -6}), "Map returned %v, %v", out, err)
	})
}

func TestNoItemWaitsBehindOneThatBlocks(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		meeting(background, 3, [][]grain.Option{nil, {grain.Workers(3)}, {grain.Retry(1, 0, 0)}}[explore.Choose(3)]...)
	})
}

// Whichever two items block, the other worker gets at the second, even if a claim on it was given up.
func TestAnyTwoItemsCanWaitForEachOther(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		var met explore.Counter
		first := explore.Choose(3)
		each(background, 4, func(_ context.Context, i int) {
			if i == first || i == first+1 {
				met.Meet(2)
			}
		}, grain.Workers(2))
	})
}

func TestSpareFindsANestedLoop(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		each(background, 1, func(ctx context.Context, _ int) {
			each(ctx, 2, nothing) // leaves a spare on its way, and the stack listed
			meeting(ctx, 2)
		})
	})
}

// The spare that the first loop has started finds nothing just as the second trusts it.
func TestOfferAgainstASpareThatGivesUp(t *testing.T) {
	explore.Bounded(t, 2, func() {
		each(background, 1, func(ctx context.Context, _ int) {
			explore.Setup(func() { each(ctx, 2, nothing) })
			var ran explore.Counter
			each(ctx, 2, func(_ context.Context, i int) {
				if ran.Add(1); i == 0 {
					explore.Setup(func() { ran.Await(2) })
				}
			})
		})
	})
}

func TestEveryLevelOfARecursionGetsWorkers(t *testing.T) {
	explore.Run(t, 0, 3000, func() {
		var met explore.Counter
		each(background, 2, func(ctx context.Context, _ int) {
			each(ctx, 2, func(context.Context, int) { met.Meet(4) })
		})
	})
}

func TestTwoGoroutinesOfATaskNestLoops(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		each(background, 1, func(ctx context.Context, _ int) {
			var ran explore.Counter
			nest := func() {
				each(ctx, 2, func(_ context.Context, i int) {
					if ran.Add(1); i == 0 {
						ran.Await(4)
					}
				})
			}
			explore.Together(nest, nest)
		})
	})
}

// The short loop unlinks its frame as it ends, and must not take the other's link along.
func TestLoopThatEndsAgainstOneThatBegins(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		each(background, 1, func(ctx context.Context, _ int) {
			explore.Together(func() { each(context.WithoutCancel(ctx), 1, nothing) }, func() { meeting(ctx, 2) })
		})
	})
}

func TestLoopThatOutlivesItsTaskStops(t *testing.T) {
	explore.Run(t, 3, 500, func() {
		each(background, 1, func(ctx context.Context, _ int) {
			go func() {
				err := grain.For(ctx, 2, func(ctx context.Context, i int) error {
					explore.Assert(i == 0, "an item started after its context had ended")
					<-ctx.Done()
					return nil
				}, grain.MaxWorkers(1))
				explore.Assert(errors.Is(err, context.Canceled), "For returned %v", err)
			}()
		})
	})
}

func TestFailureStopsTheLoopsNestedInOtherTasks(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		failing := explore.Choose(2)
		err := grain.For(background, 2, func(ctx context.Context, i int) error {
			if i == failing {
				return errTask
			}
			return grain.For(ctx, 2, func(ctx context.Context, i int) error {
				explore.Assert(i == 0, "an item started after its context had ended")
				<-ctx.Done()
				return nil
			}, grain.MaxWorkers(1))
		})
		indexed, ok := errors.AsType[*grain.IndexError](err)
		explore.Assert(ok && indexed.Index == failing && errors.Is(err, errTask), "For returned %v", err)
	})
}

func TestNilMeansThatEveryItemRan(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		ctx, cancel := context.WithCancel(background)
		go cancel()
		var ran explore.Counter
		err := grain.For(ctx, 3, func(context.Context, int) error {
			ran.Add(1)
			return nil
		}, [][]grain.Option{nil, {grain.Retry(1, 0, 0)}}[explore.Choose(2)]...)
		atReturn := ran.Load()
		explore.Settle()
		explore.Assert(ran.Load() == atReturn, "an item ran after For had returned")
		explore.Assert((err == nil) == (atReturn == 3), "For returned %v after %d of 3 items", err, atReturn)
	})
}

func TestKeepGoingLosesNoError(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		err := grain.For(background, 3, func(context.Context, int) error { return errTask }, grain.Workers(2), grain.KeepGoing())
		const want = "item 0: the task failed\nitem 1: the task failed\nitem 2: the task failed"
		explore.Assert(err != nil && err.Error() == want, "For returned %v", err)
	})
}

func TestCrashReachesTheCallerAfterTheOtherTasks(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		var running explore.Counter
		crashing := explore.Choose(2)
		explore.Together(func() {
			defer func() { explore.Assert(running.Load() == 0, "the caller exited before a task") }()
			err := grain.For(background, 2, func(ctx context.Context, i int) error {
				if i == crashing {
					runtime.Goexit()
				}
				running.Add(1)
				defer running.Add(-1)
				<-ctx.Done()
				return ctx.Err()
			}, [][]grain.Option{nil, {grain.Retry(1, 0, 0)}}[explore.Choose(2)]...)
			explore.Assert(false, "For returned %v", err)
		})
	})
}

// A refusal promotes the loop from inside a task, after which spares no longer find it through the stack.
func TestRefusalAgainstASpare(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var met explore.Counter
		each(background, 3, func(ctx context.Context, i int) {
			if i == 0 {
				grain.Overloaded(ctx)
			}
			met.Meet(3)
		}, explore.OneOf(grain.MaxWorkers(3), grain.Workers(3)))
		explore.AssertIdle()
	})
}

func TestWatchCountsEachItemOnce(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var last grain.Stats
		each(background, 3, nothing, grain.Workers(2), grain.Watch(time.Second, func(s grain.Stats) {
			explore.Assert(s.Succeeded <= s.Accepted && s.Accepted <= 3 && s.Running <= 2, "%+v", s)
			last = s
		}))
		explore.Assert(last == grain.Stats{Limit: 2, Accepted: 3, Succeeded: 3}, "the last report is %+v", last)
	})
}

func TestPausedItemsHoldBackNewOnesUntilTheyAreRetried(t *testing.T) {
	explore.Run(t, 0, 500, func() {
		var paused explore.Counter
		explore.NoError(grain.For(background, 4, func(ctx context.Context, _ int) error {
			if grain.Attempt(ctx) > 1 {
				paused.Add(-1)
				return nil
			}
			explore.Assert(paused.Add(1) <= 2, "an item started while two were paused")
			return errTask
		}, grain.Workers(1), grain.Retry(2, time.Second, time.Second)))
	})
}
