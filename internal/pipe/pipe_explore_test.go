//go:build explore

package pipe_test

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

// numbers yields 0 to n-1, and calls after for each.
func numbers(n int, after func(i int)) grain.Stream[int] {
	return func(_ context.Context, yield func(int) bool) error {
		for i := 0; i < n && yield(i); i++ {
			if after != nil {
				after(i)
			}
		}
		return nil
	}
}

func same(_ context.Context, i int) (int, error) { return i, nil }

// anyOrder adds Unordered in half of the runs.
func anyOrder(opts ...grain.Option) []grain.Option {
	if explore.OneOf(false, true) {
		return append(opts, grain.Unordered())
	}
	return opts
}

func yields(s grain.Stream[int], wantErr error, want ...int) {
	got, err := s.Collect(background)
	explore.Assert(slices.Equal(got, want) && errors.Is(err, wantErr), "got %v, %v; want %v, %v", got, err, want, wantErr)
}

func TestLastResultAgainstTheEndOfTheSource(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		yields(grain.Pipe(numbers(1, nil), same, anyOrder(grain.Workers(1))...), nil, 0)
	})
}

func TestResultIsDeliveredWhileTheSourceIsIdle(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var delivered explore.Counter
		source := numbers(2, func(i int) { delivered.Await(i + 1) })
		explore.NoError(grain.Pipe(source, same, anyOrder(grain.Workers(1))...)(background, func(i int) bool {
			explore.Assert(delivered.Add(1) == i+1, "result %d is out of order", i)
			return true
		}))
	})
}

func TestSourceWaitsForRoomAndHearsOfIt(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		var delivered explore.Counter
		source := numbers(3, func(i int) { explore.Assert(delivered.Load() > i, "read past item %d before its delivery", i) })
		explore.NoError(grain.Pipe(source, same, anyOrder(grain.Workers(1), grain.Queue(0))...)(background, func(int) bool {
			delivered.Add(1)
			return true
		}))
		explore.Assert(delivered.Load() == 3, "%d of 3 results", delivered.Load())
	})
}

func TestResultsKeepTheirOrderAsSlotsAreReused(t *testing.T) {
	explore.Random(t, 2000, func() {
		opts := [][]grain.Option{{grain.Workers(2)}, {grain.Workers(3), grain.Retry(1, 0, 0)}}[explore.Choose(2)]
		yields(grain.Pipe(numbers(8, nil), same, append(opts, grain.Queue(1))...), nil, 0, 1, 2, 3, 4, 5, 6, 7)
	})
}

func TestUnorderedDeliversEachResultOnce(t *testing.T) {
	explore.Random(t, 2000, func() {
		got, err := grain.Pipe(numbers(6, nil), same, grain.Workers(2), grain.Queue(1), grain.Unordered()).Collect(background)
		slices.Sort(got)
		explore.Assert(err == nil && slices.Equal(got, []int{0, 1, 2, 3, 4, 5}), "got %v, %v", got, err)
	})
}

// The first item waits for one that a pipe of the starting width would not read.
func TestStarvedPipeReadsFurther(t *testing.T) {
	body := func(queue int, opts ...grain.Option) func() {
		return func() {
			runtime.GOMAXPROCS(1)
			var met explore.Counter
			n := 2 + queue
			yields(grain.Pipe(numbers(n, nil), func(_ context.Context, i int) (int, error) {
				met.Meet(n)
				return i, nil
			}, append(opts, grain.MaxWorkers(n), grain.Queue(queue))...), nil, []int{0, 1, 2}[:n]...)
		}
	}
	t.Run("no queue", func(t *testing.T) { explore.Run(t, 1, 2000, body(0)) })
	t.Run("a runner", func(t *testing.T) { explore.Random(t, 500, body(0, grain.Retry(1, 0, 0))) })
	t.Run("a queue", func(t *testing.T) { explore.Random(t, 2000, body(1)) })
}

func TestSourceHearsOfItsLimitersNewSize(t *testing.T) {
	explore.Random(t, 1000, func() {
		l := grain.NewLimiter(grain.Workers(1))
		var met explore.Counter
		go l.Resize(2)
		yields(grain.Pipe(numbers(2, nil), func(_ context.Context, i int) (int, error) {
			met.Meet(2)
			return i, nil
		}, grain.Within(l), grain.Queue(0)), nil, 0, 1)
	})
}

// A task that starts just as an earlier one fails is either cancelled or never runs.
func TestFailureCancelsLaterTasksOnly(t *testing.T) {
	body := func(failing, n int) func() {
		return func() {
			opts := [][]grain.Option{{grain.Workers(2)}, {grain.Workers(2), grain.Retry(1, 0, 0)}}[explore.Choose(2)]
			yields(grain.Pipe(numbers(n, nil), func(ctx context.Context, i int) (int, error) {
				if i == failing {
					return 0, errTask
				}
				if i > failing {
					<-ctx.Done()
				}
				return i, ctx.Err()
			}, opts...), errTask, []int{0}[:failing]...)
		}
	}
	t.Run("first of two", func(t *testing.T) { explore.Run(t, 1, 2000, body(0, 2)) })
	t.Run("second of four", func(t *testing.T) { explore.Random(t, 3000, body(1, 4)) })
}

func TestUnorderedFailureComesBeforeTheResultsItCancels(t *testing.T) {
	explore.Run(t, 0, 2000, func() {
		yields(grain.Pipe(numbers(2, nil), func(ctx context.Context, i int) (int, error) {
			if i == 1 {
				return 0, errTask
			}
			<-ctx.Done()
			return i, nil
		}, grain.Workers(2), grain.Unordered()), errTask)
	})
}

func TestKeepGoingLeavesFailedItemsOut(t *testing.T) {
	explore.Random(t, 1000, func() {
		yields(grain.Pipe(numbers(3, nil), func(_ context.Context, i int) (int, error) {
			return i, []error{errTask, grain.ErrSkip, nil}[i]
		}, anyOrder(grain.Workers(2), grain.KeepGoing())...), errTask, 2)
	})
}

func TestEachResultIsDeliveredOrDiscarded(t *testing.T) {
	explore.Run(t, 0, 4000, func() {
		ctx, cancel := context.WithCancel(background)
		cancels := explore.OneOf(false, true)
		if cancels {
			go cancel()
		}
		var open explore.Counter
		err := grain.Pipe(numbers(3, nil), func(ctx context.Context, i int) (int, error) {
			open.Add(1)
			if i == 2 {
				<-ctx.Done()
			}
			return i, nil
		}, anyOrder(grain.Workers(2), grain.Discard(func(int) { open.Add(-1) }))...)(ctx, func(int) bool {
			open.Add(-1)
			return false
		})
		explore.Assert(err == nil || cancels && errors.Is(err, context.Canceled), "the pipe returned %v", err)
		explore.Settle()
		explore.Assert(open.Load() == 0, "%d results were neither delivered nor discarded", open.Load())
		cancel()
	})
}

// The consumer is inside yield, and so cannot be the one to cancel the other task.
func TestCrashCancelsTasksWhileTheConsumerIsBusy(t *testing.T) {
	explore.Random(t, 1000, func() {
		var inYield, cancelled explore.Counter
		explore.Together(func() {
			err := grain.Pipe(numbers(3, nil), func(ctx context.Context, i int) (int, error) {
				switch i {
				case 1:
					<-ctx.Done()
					cancelled.Add(1)
				case 2:
					inYield.Await(1)
					explore.Settle()
					runtime.Goexit()
				}
				return i, nil
			}, grain.Workers(2))(background, func(int) bool {
				inYield.Add(1)
				cancelled.Await(1)
				return true
			})
			explore.Assert(false, "the pipe returned %v", err)
		})
	})
}

func TestBatchAgainstItsTimer(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		batches, err := grain.Batch(numbers(3, nil), 2, time.Second).Collect(background)
		explore.Assert(err == nil && slices.Equal(slices.Concat(batches...), []int{0, 1, 2}), "got %v, %v", batches, err)
	})
}

func TestBatchIsYieldedWhileTheSourceIsIdle(t *testing.T) {
	explore.Run(t, 2, 500, func() {
		var yielded explore.Counter
		source := numbers(1, func(int) { yielded.Await(1) })
		explore.NoError(grain.Batch(source, 2, time.Second)(background, func([]int) bool { return yielded.Add(1) > 1 }))
	})
}

func TestMergeEndsWithItsLastStreamOrItsFirstError(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		wantErr := explore.OneOf(nil, errTask)
		got, err := grain.Merge(numbers(1, nil), func(_ context.Context, yield func(int) bool) error {
			yield(1)
			return wantErr
		}).Collect(background)
		explore.Assert(errors.Is(err, wantErr) && slices.Contains(got, 1) && (err != nil || len(got) == 2), "got %v, %v", got, err)
	})
}

// begin runs a pipe until all of it waits, and returns what waits for its end.
func begin(pipe func()) (wait func()) {
	var returned explore.Counter
	explore.Setup(func() {
		go func() {
			defer returned.Add(1)
			pipe()
		}()
		explore.Settle()
	})
	return func() { explore.Setup(func() { returned.Await(1) }) }
}

// The consumer is stuck, so nothing but the failure itself can stop the source and item 3.
func TestFailureAgainstALaterTaskThatStarts(t *testing.T) {
	for name, opts := range map[string][]grain.Option{
		"ordered":      {grain.Workers(2)},
		"a scope each": {grain.Workers(2), grain.Retry(1, 0, 0)},
		"unordered":    {grain.Workers(2), grain.Unordered()},
	} {
		t.Run(name, func(t *testing.T) {
			explore.Run(t, 1, 1000, func() {
				var released, waiting explore.Counter
				block := func(ctx context.Context) {
					waiting.Add(1)
					<-ctx.Done()
					waiting.Add(-1)
				}
				source := func(ctx context.Context, yield func(int) bool) error {
					defer block(ctx)
					return numbers(4, nil)(ctx, yield)
				}
				wait := begin(func() {
					err := grain.Pipe(source, func(ctx context.Context, i int) (int, error) {
						if i == 3 {
							block(ctx)
						} else if i > 0 {
							released.Await(1)
						}
						return i, []error{1: errTask, 3: nil}[i]
					}, opts...)(background, func(i int) bool {
						released.Await(2)
						explore.Assert(i != 3, "the result of a cancelled task was delivered")
						return true
					})
					explore.Assert(errors.Is(err, errTask), "the pipe returned %v", err)
				})
				released.Add(1)
				explore.Settle()
				explore.Assert(waiting.Load() == 0, "the source or a later task was not cancelled")
				released.Add(1)
				wait()
			})
		})
	}
}

func TestCrashOfASourceThatIsStoppedReachesTheCaller(t *testing.T) {
	source := grain.Stream[int](func(ctx context.Context, yield func(int) bool) error {
		yield(0)
		<-ctx.Done()
		explore.Settle() // a caller that does not wait has returned by then
		runtime.Goexit()
		return nil
	})
	explore.Random(t, 500, func() {
		stage := explore.OneOf(grain.Pipe(source, same), grain.Merge(source), grain.Flatten(grain.Batch(source, 1, time.Second)))
		explore.Together(func() { explore.Assert(false, "it returned %v", stage(background, func(int) bool { return false })) })
	})
}

func TestSourceIsAskedForNothingWhileABatchIsDelivered(t *testing.T) {
	explore.Run(t, 2, 200, func() {
		var taken, delivered explore.Counter
		explore.NoError(grain.Batch(func(ctx context.Context, yield func(int) bool) error {
			return numbers(3, nil)(ctx, func(i int) bool { return taken.Add(1) > 0 && yield(i) })
		}, 1, time.Second)(background, func([]int) bool { return delivered.Add(1) < 2 }))
		explore.Assert(taken.Load() == 2, "%d items were taken for 2 batches of one", taken.Load())
	})
}

// Whatever the options, two ordered stages deliver what a plain loop would.
func TestAnyChainBehavesAsAPlainLoop(t *testing.T) {
	explore.Random(t, 3000, func() {
		runtime.GOMAXPROCS(1 + explore.Choose(2))
		const n = 4
		l := grain.NewLimiter(grain.Workers(2))
		stream, want, wantErr := numbers(n, nil), []int{0, 1, 2, 3}, error(nil)
		for range 2 {
			odd, outcome := explore.Choose(n), explore.OneOf(nil, grain.ErrSkip, errTask)
			if at := slices.Index(want, odd); at >= 0 && errors.Is(outcome, errTask) {
				want, wantErr = want[:at], errTask
			} else if at >= 0 && outcome != nil {
				want = slices.Delete(want, at, at+1)
			}
			stream = grain.Pipe(stream, func(ctx context.Context, i int) (int, error) {
				if i == odd && outcome != nil {
					return 0, outcome
				}
				return i, ctx.Err()
			}, explore.OneOf(grain.Workers(2), grain.MaxWorkers(3), grain.Within(l)), grain.Queue(explore.Choose(3)),
				explore.OneOf(grain.Observe(grain.Observer{}), grain.Retry(2, time.Second, time.Second), grain.Rate(1, time.Second)))
		}
		yields(stream, wantErr, want...)
		explore.AssertIdle()
	})
}

func TestUnorderedCrashComesBeforeTheResultsItCancels(t *testing.T) {
	explore.Random(t, 1000, func() {
		explore.Together(func() {
			err := grain.Pipe(numbers(2, nil), func(ctx context.Context, i int) (int, error) {
				if i == 1 {
					runtime.Goexit()
				}
				<-ctx.Done()
				return i, nil
			}, grain.Workers(2), grain.Unordered())(background, func(int) bool {
				explore.Assert(false, "the result of a cancelled task was delivered")
				return true
			})
			explore.Assert(false, "the pipe returned %v", err)
		})
	})
}

func TestContextOfAResultLivesUntilTheLastStageReturns(t *testing.T) {
	explore.Random(t, 300, func() {
		var skipped, kept context.Context
		stream := grain.Pipe(numbers(2, nil), func(ctx context.Context, i int) (context.Context, error) {
			if i == 0 {
				skipped = ctx
				return nil, grain.ErrSkip
			}
			return ctx, nil
		}, grain.Workers(1))
		stream = explore.OneOf(stream, grain.Merge(stream), grain.Flatten(grain.Batch(stream, 2, time.Second)))
		explore.NoError(stream(background, func(ctx context.Context) bool {
			kept = ctx
			explore.Assert(kept.Err() == nil && skipped.Err() != nil, "a result's context has ended, or a skipped item's has not")
			return true
		}))
		explore.Assert(kept.Err() != nil, "a result's context has outlived the stream")
	})
}

func TestKeepGoingLosesNoErrorOfTheSource(t *testing.T) {
	explore.Random(t, 200, func() {
		_, err := grain.Pipe(func(_ context.Context, yield func(int) bool) error {
			yield(0)
			return grain.ErrFull
		}, func(context.Context, int) (int, error) { return 0, errTask }, anyOrder(grain.KeepGoing())...).Collect(background)
		explore.Assert(errors.Is(err, errTask) && errors.Is(err, grain.ErrFull), "the pipe returned %v", err)
	})
}

// Whenever the call stops, each item that the source has yielded runs, and a late one sees that it is late.
func TestEveryItemTakenIsRun(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		ctx, cancel := context.WithCancel(background)
		defer cancel()
		var taken, ran explore.Counter
		stop := explore.OneOf(func() error { return errTask }, func() error { cancel(); return nil })
		err := grain.ForEach(ctx, func(ctx context.Context, yield func(int) bool) error {
			return numbers(3, nil)(ctx, func(i int) bool { return taken.Add(1) > 0 && yield(i) })
		}, func(ctx context.Context, i int) error {
			if ran.Add(1); i == 0 {
				return stop()
			}
			explore.Assert(ctx.Err() != nil, "item %d has a live context", i)
			return nil
		}, grain.Workers(1))
		explore.Assert(err != nil && ran.Load() == taken.Load(), "it returned %v, and ran %d of %d items", err, ran.Load(), taken.Load())
	})
}

// Each task waits for the next item to be read, so a source that misses a claim leaves it waiting for ever.
func TestSourceReadsOneAheadOfEachClaim(t *testing.T) {
	explore.Random(t, 3000, func() {
		const n = 3
		var taken, started explore.Counter
		explore.NoError(grain.ForEach(background, func(ctx context.Context, yield func(int) bool) error {
			return numbers(n, nil)(ctx, func(i int) bool { return taken.Add(1) > 0 && yield(i) })
		}, func(_ context.Context, i int) error {
			started.Add(1)
			taken.Await(min(i+2, n))
			return nil
		}, explore.OneOf(grain.Workers(1), grain.Within(grain.NewLimiter(grain.Workers(1))))))
		explore.Assert(started.Load() == n, "%d of %d items ran", started.Load(), n)
	})
}

// The source waits now for a claim and now for a delivery, and must be woken for the right one.
func TestSourceWaitsForClaimsAndDeliveriesInTurn(t *testing.T) {
	explore.Random(t, 2000, func() {
		want := []int{0, 1, 2, 3, 4, 5, 6}
		var got []int
		explore.NoError(grain.Pipe(numbers(len(want), nil), same, grain.Workers(1))(background, func(i int) bool {
			explore.OneOf(func() {}, explore.Settle)()
			got = append(got, i)
			return true
		}))
		explore.Assert(slices.Equal(got, want), "got %v", got)
	})
}

func TestResultsReachALaterStageOrDiscard(t *testing.T) {
	explore.Random(t, 2000, func() {
		var open explore.Counter
		files := grain.Pipe(numbers(4, nil), func(_ context.Context, i int) (int, error) {
			open.Add(1)
			return i, nil
		}, grain.Workers(2), grain.Discard(func(int) { open.Add(-1) }))
		files = explore.OneOf(files, grain.Merge(files), grain.Flatten(grain.Batch(files, 2, explore.OneOf(0, time.Second))))
		err := grain.ForEach(background, files, func(context.Context, int) error {
			open.Add(-1)
			return errTask
		}, explore.OneOf(grain.Workers(1), grain.Rate(1, time.Second)))
		explore.Assert(errors.Is(err, errTask) && open.Load() == 0, "it returned %v with %d results open", err, open.Load())
	})
}
