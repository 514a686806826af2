//go:build explore

package group_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/explore"
)

var (
	background = context.Background()
	errTask    = errors.New("the task failed")
)

func does(fn func()) func(context.Context) error {
	return func(context.Context) error {
		fn()
		return nil
	}
}

func counts(c *explore.Counter) func(context.Context) error { return does(func() { c.Add(1) }) }

func run(body func(context.Context, *grain.Group), opts ...grain.Option) error {
	return grain.Run(background, func(ctx context.Context, g *grain.Group) error {
		body(ctx, g)
		return nil
	}, opts...)
}

// eitherPath adds, in half of the runs, an option that sends the tasks through a sched.Runner.
func eitherPath(opts ...grain.Option) []grain.Option {
	if explore.OneOf(false, true) {
		return append(opts, grain.Retry(1, 0, 0))
	}
	return opts
}

// hold starts a task, and returns what lets it end.
func hold(g *grain.Group) (release func()) {
	var released explore.Counter
	explore.Setup(func() {
		g.Go(does(func() { released.Await(1) }))
		explore.Settle()
	})
	return func() { released.Add(1) }
}

func TestGoAgainstAWorkerThatLeaves(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		explore.NoError(run(func(_ context.Context, g *grain.Group) {
			var ran explore.Counter
			hold(g)()
			g.Go(counts(&ran))
			ran.Await(1)
			explore.Settle()
		}, grain.Workers(1+explore.Choose(2))))
	})
}

func TestRunWaitsForTasksThatTasksStart(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var met, ran explore.Counter
		explore.NoError(run(func(_ context.Context, g *grain.Group) {
			g.Go(does(func() {
				for range 2 {
					g.Go(does(func() {
						met.Meet(2)
						ran.Add(1)
					}))
				}
			}))
		}, eitherPath(grain.Workers(2))...))
		explore.Assert(ran.Load() == 2, "Run returned after %d of 2 tasks", ran.Load())
	})
}

func TestTaskFromOutsideEitherRunsOrIsRefused(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		var ran, answered explore.Counter
		submits, accepted := explore.OneOf(false, true), false
		explore.NoError(run(func(_ context.Context, g *grain.Group) {
			go func() {
				defer answered.Add(1)
				defer func() { _ = recover() }() // the refusal
				if submits {
					accepted = g.Submit(background, counts(&ran)) == nil
				} else {
					g.Go(counts(&ran))
					accepted = true
				}
			}()
		}, grain.Workers(1)))
		ranInTime := ran.Load() == 1
		answered.Await(1)
		explore.Assert(accepted == ranInTime, "accepted: %t, ran before Run returned: %t", accepted, ranInTime)
	})
}

func TestSubmitStartsAWorker(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		explore.NoError(run(func(ctx context.Context, g *grain.Group) {
			var met explore.Counter
			for range 2 {
				explore.NoError(g.Submit(ctx, does(func() { met.Meet(2) })))
			}
			met.Await(2)
		}, grain.Workers(2), grain.Queue(explore.Choose(3))))
	})
}

// The queued task waits for Submit to return, so only its claim can tell of the room.
func TestSubmitAgainstTheClaimThatMakesRoom(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		var submitted, ran explore.Counter
		explore.NoError(run(func(ctx context.Context, g *grain.Group) {
			release := hold(g)
			explore.Setup(func() { g.Go(does(func() { submitted.Await(1) })) })
			release()
			explore.NoError(g.Submit(ctx, counts(&ran)))
			submitted.Add(1)
			explore.Setup(func() { ran.Await(1) })
		}, eitherPath(grain.Workers(1), grain.Queue(1))...))
	})
}

func TestSubmitterThatGivesUpHoldsUpNoOther(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var ran explore.Counter
		want := 2
		explore.NoError(run(func(ctx context.Context, g *grain.Group) {
			impatient, cancel := context.WithCancel(ctx)
			release := hold(g)
			explore.Together(func() {
				if err := g.Submit(impatient, counts(&ran)); err != nil {
					explore.Assert(errors.Is(err, context.Canceled), "Submit returned %v", err)
					want--
				}
			}, func() { explore.NoError(g.Submit(ctx, counts(&ran))) }, func() {
				cancel()
				release()
			})
		}, grain.Workers(1), grain.Queue(0)))
		explore.Assert(ran.Load() == want, "%d of %d accepted tasks ran", ran.Load(), want)
	})
}

func TestFailureReleasesASubmitterAndRunsWhatWasAccepted(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		var ran explore.Counter
		accepted := 0
		err := run(func(_ context.Context, g *grain.Group) {
			g.Go(func(context.Context) error { return errTask })
			for g.Submit(background, func(ctx context.Context) error {
				explore.Assert(ctx.Err() != nil, "a task after the failure has a live context")
				return counts(&ran)(ctx)
			}) == nil {
				accepted++
			}
		}, eitherPath(grain.Workers(1), grain.Queue(1))...)
		explore.Assert(errors.Is(err, errTask) && ran.Load() == accepted, "Run returned %v after %d of %d tasks", err, ran.Load(), accepted)
	})
}

func TestNilMeansThatEveryTaskRan(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		ctx, cancel := context.WithCancel(background)
		var ran explore.Counter
		err := grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
			g.Go(counts(&ran))
			g.Go(counts(&ran))
			go cancel()
			return nil
		}, eitherPath(grain.Workers(2))...)
		explore.Assert(err == nil && ran.Load() == 2 || errors.Is(err, context.Canceled), "Run returned %v after %d of 2 tasks", err, ran.Load())
	})
}

func TestCrashReachesTheCallerAfterTheOtherTasks(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		var running explore.Counter
		explore.Together(func() {
			defer func() { explore.Assert(running.Load() == 0, "the caller exited before a task") }()
			err := run(func(_ context.Context, g *grain.Group) {
				g.Go(func(ctx context.Context) error {
					running.Add(1)
					defer running.Add(-1)
					<-ctx.Done()
					return ctx.Err()
				})
				g.Go(does(runtime.Goexit))
			}, eitherPath(grain.Workers(2))...)
			explore.Assert(false, "Run returned %v", err)
		})
	})
}

func TestWatchEndsWithTheFinalCounts(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var inside, ran explore.Counter
		var last grain.Stats
		watch := grain.Watch(time.Second, func(s grain.Stats) {
			explore.Assert(inside.Add(1) == 1, "two reports overlap")
			explore.Assert(s.Succeeded <= s.Accepted && s.Running <= 1 && s.Queued <= 2, "%+v", s)
			last = s
			inside.Add(-1)
		})
		explore.NoError(run(func(_ context.Context, g *grain.Group) {
			g.Go(counts(&ran))
			g.Go(counts(&ran))
		}, grain.Workers(1), watch))
		explore.Settle()
		explore.Assert(last.Accepted == 2 && last.Succeeded == 2 && last.Running == 0, "the last report is %+v", last)
	})
}

func TestPausedTaskTakesRoomInTheQueue(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		began := time.Now()
		explore.NoError(run(func(ctx context.Context, g *grain.Group) {
			g.Go(func(ctx context.Context) error { return []error{1: errTask, 2: nil}[grain.Attempt(ctx)] })
			explore.Settle()
			explore.NoError(g.Submit(ctx, does(func() {})))
			explore.Assert(time.Since(began) >= time.Second, "Submit returned during the pause")
		}, grain.Workers(1), grain.Queue(1), grain.Retry(2, time.Second, time.Second)))
	})
}
