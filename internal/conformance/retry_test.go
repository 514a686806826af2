package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// failingFirst returns a task whose first n attempts fail, and whose next one calls fn.
func failingFirst(n int, fn task) task {
	return func(ctx context.Context, i int) error {
		if grain.Attempt(ctx) <= n {
			return errFlaky
		}
		return fn(ctx, i)
	}
}

// again asks for the next attempt after exactly d.
func again(d time.Duration) error { return grain.RetryAfter(errFlaky, d) }

// thrice allows three attempts, a second or a little more apart.
func thrice() grain.Option { return grain.Retry(3, time.Second, time.Second) }

// firstToStart returns a test that is true for every attempt of the item that starts first.
func firstToStart() func(i int) bool {
	var first atomic.Pointer[int]
	return func(i int) bool {
		first.CompareAndSwap(nil, &i)
		return *first.Load() == i
	}
}

func TestRetryRunsATaskUntilItSucceeds(t *testing.T) {
	eachSize(t, bubble, retrying, func(t *testing.T, f sized) {
		attempts := make([][]int, 30) // not locked, so that the race detector checks the hand-over
		err := f.run(t.Context(), len(attempts), func(ctx context.Context, i int) error {
			attempts[i] = append(attempts[i], grain.Attempt(ctx))
			wantEqual(t, "context error beside failed attempts", pause(ctx, ms), nil)
			return failingFirst(i%3, succeed)(ctx, i)
		}, thrice())
		wantErr(t, err, nil)
		for i, got := range attempts {
			wantSlice(t, "attempts", got, []int{1, 2, 3}[:i%3+1])
		}
	})
}

func TestOnlyTheLastErrorCounts(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		for _, attempts := range []int{1, 2, 5} {
			for _, opts := range [][]grain.Option{nil, f.keepingOn()} {
				runs := 0
				err := f.run(t.Context(), 4, func(ctx context.Context, i int) error {
					if i != 2 {
						return failingFirst(attempts-1, succeed)(ctx, i)
					}
					runs++
					return failingFirst(attempts-1, at(2, boom))(ctx, i)
				}, append(opts, grain.Retry(attempts, time.Second, time.Second))...)
				wantErr(t, err, errBoom)
				wantEqual(t, "an earlier error is in it", errors.Is(err, errFlaky), false)
				wantEqual(t, "errors", len(joined(err)), 1)
				wantEqual(t, "runs", runs, attempts)
				if f.is(indexed) {
					wantIndex(t, err, 2)
				}
			}
		}
	})
}

// pausesOf returns the pauses between the attempts of each of n items, which end with result.
func pausesOf(t *testing.T, f form, n int, result func(attempt int) error, retry grain.Option) [][]time.Duration {
	t.Helper()
	pauses, ended := make([][]time.Duration, n), make([]time.Time, n)
	wantErr(t, f.run(t.Context(), n, func(ctx context.Context, i int) error {
		if !ended[i].IsZero() {
			pauses[i] = append(pauses[i], time.Since(ended[i]))
		}
		time.Sleep(time.Minute) // a pause begins when the attempt ends
		ended[i] = time.Now()
		return result(grain.Attempt(ctx))
	}, retry, grain.Workers(n)), nil)
	return pauses
}

func wantPause(t *testing.T, got, base time.Duration) {
	t.Helper()
	wantAtLeast(t, "pause", got, base)
	wantAtMost(t, "pause", got, base+base/4)
}

func TestPauseDoublesUpToTheLongestWithAQuarterAtRandom(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		want, distinct := seconds(1, 2, 4, 5, 5), map[time.Duration]bool{}
		for _, got := range pausesOf(t, f, 20, func(attempt int) error {
			if attempt <= len(want) {
				return errFlaky
			}
			return nil
		}, grain.Retry(9, time.Second, 5*time.Second)) {
			wantEqual(t, "pauses", len(got), len(want))
			for i := range min(len(got), len(want)) {
				wantPause(t, got[i], want[i])
				distinct[got[i]] = true
			}
		}
		wantAtLeast(t, "distinct pauses of 100", len(distinct), 50)
	})
}

func TestRetryAfterSetsTheNextPauseOnly(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		results := []error{wrap(again(time.Minute)), again(0), again(-time.Second), errFlaky, nil}
		got := pausesOf(t, f, 1, func(attempt int) error { return results[attempt-1] }, grain.Retry(5, time.Second, time.Second))[0]
		if len(got) != 4 {
			t.Fatalf("pauses = %v, want 4", got)
		}
		wantSlice(t, "pauses asked for", got[:2], seconds(60, 0))
		wantPause(t, got[2], time.Second) // a date gone by
		wantPause(t, got[3], time.Second)
	})
}

func TestRetryAfterAddsNoAttempt(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		for want, opts := range map[int][]grain.Option{1: nil, 3: {thrice()}} {
			runs, start := 0, time.Now()
			wantErr(t, f.run(t.Context(), 1, at(0, func() error { runs++; return again(time.Minute) }), opts...), errFlaky)
			wantEqual(t, "runs", runs, want)
			wantEqual(t, "time taken, with no pause after the last", time.Since(start), time.Duration(want-1)*time.Minute)
		}
	})
}

func TestWrappersKeepTheErrorAndNil(t *testing.T) {
	for _, mark := range []func(error) error{grain.Permanent, func(err error) error { return grain.RetryAfter(err, time.Second) }} {
		wantEqual(t, "message", mark(errBoom).Error(), errBoom.Error())
		wantEqual(t, "unwrapped", errors.Unwrap(mark(errBoom)), errBoom)
		wantEqual(t, "for nil", mark(nil), nil)
	}
}

func TestWhatIsRetried(t *testing.T) {
	returning := func(err error) func() error { return func() error { return err } }
	for name, c := range map[string]struct {
		end              func() error
		runs, runsInPipe int
	}{
		"panic":                 {explode, 1, 1},
		"panic_with_error":      {func() error { panic(errBoom) }, 1, 1},
		"Goexit":                {goexit, 1, 1},
		"Permanent":             {returning(wrap(grain.Permanent(errBoom))), 1, 1},
		"Permanent_joined":      {returning(errors.Join(errOther, grain.Permanent(errBoom))), 1, 1},
		"Permanent_with_pause":  {returning(grain.RetryAfter(grain.Permanent(errBoom), time.Second)), 1, 1},
		"Permanent_of_an_inner": {func() error { return grain.For(context.Background(), 1, at(0, returning(grain.Permanent(errBoom)))) }, 1, 1},
		"ErrSkip":               {returning(wrap(grain.ErrSkip)), 3, 1},
		"ErrSkip_joined":        {returning(errors.Join(grain.ErrSkip, errBoom)), 3, 3},
		"its_own_cancellation":  {returning(context.Canceled), 3, 3},
		"ErrClosed":             {returning(grain.ErrClosed), 3, 3},
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, retrying, func(t *testing.T, f form) {
				runs, want := 0, c.runs
				if f.is(streamed) {
					want = c.runsInPipe
				}
				end := <-begin(func() error { return f.run(t.Context(), 1, at(0, func() error { runs++; return c.end() }), thrice()) })
				wantEqual(t, "runs", runs, want)
				wantEqual(t, "the call succeeded", end == ending{}, name == "ErrSkip" && f.is(streamed))
			})
		})
	}
}

func TestPanicOfALaterAttemptIsNotLost(t *testing.T) {
	eachSize(t, bubble, retrying|oneCall, func(t *testing.T, f sized) {
		wantPanicError(t, <-begin(func() error { return f.run(t.Context(), 9, failingFirst(1, at(3, explode)), thrice()) }), panicValue)
		wantEqual(t, "ending", <-begin(func() error { return f.run(t.Context(), 9, failingFirst(1, at(3, goexit)), thrice()) }), ending{exited: true})
	})
}

func TestEndOfTheContextEndsAttemptsAndPauses(t *testing.T) {
	for name, attempt := range map[string]request{
		"running": sleepFor(time.Minute),
		"paused":  func(context.Context) error { return again(time.Minute) },
		"forever": func(context.Context) error { return again(math.MaxInt64) },
	} {
		t.Run(name, func(t *testing.T) {
			eachSize(t, bubble, retrying, func(t *testing.T, f sized) {
				start := time.Now()
				err := f.run(cancelledAfter(t, offBeat), 5, func(ctx context.Context, _ int) error {
					wantEqual(t, "attempt", grain.Attempt(ctx), 1)
					return attempt(ctx)
				}, thrice())
				wantErr(t, err, context.Canceled)
				wantErr(t, err, errOther)
				wantEqual(t, "time taken", time.Since(start), offBeat)
			})
		})
	}
}

func TestFirstErrorEndsThePausesOfTheOthers(t *testing.T) {
	eachSize(t, bubble, retrying|oneCall, func(t *testing.T, f sized) {
		isVictim, start := f.victim(), time.Now()
		watch, last := lastStats()
		err := f.run(t.Context(), 4, func(_ context.Context, i int) error {
			if isVictim(i) {
				return grain.Permanent(after(time.Second, boom)())
			}
			return again(time.Minute)
		}, thrice(), watch)
		wantErr(t, err, errBoom)
		wantEqual(t, "a paused item's error is in it", errors.Is(err, errFlaky), false)
		wantEqual(t, "time taken", time.Since(start), time.Second)
		wantAtRest(t, *last)
		wantEqual(t, "items succeeded", last.Succeeded, 0)
	})
}

func TestPausedItemHoldsNoWorkerAndNoSlot(t *testing.T) {
	const n = 10
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		for _, size := range []grain.Option{grain.Workers(1), grain.Within(l)} {
			var g gauge
			call := begin(func() error {
				return f.run(t.Context(), n, func(ctx context.Context, _ int) error {
					g.hold(time.Second)
					if grain.Attempt(ctx) == 1 {
						return again(time.Minute)
					}
					return nil
				}, f.withRoom(size, thrice())...)
			})
			time.Sleep(n*time.Second + offBeat)
			wantEqual(t, "first attempts", g.started(), n)
			wantEqual(t, "slots taken", l.Stats().Running, 0)
			wantReturn(t, <-call, nil)
			wantEqual(t, "attempts at once", g.most(), 1)
		}
	})
}

// withRoom adds to opts what lets a stream read past its paused items.
func (f form) withRoom(opts ...grain.Option) []grain.Option {
	if f.is(streamed) {
		return append(opts, grain.Queue(1000))
	}
	return opts
}

func TestEachAttemptWaitsForTheRate(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		rate := grain.Rate(1, time.Second)
		for _, paced := range []grain.Option{rate, grain.Within(grain.NewLimiter(rate))} {
			var s starts
			wantErr(t, f.run(t.Context(), 4, func(ctx context.Context, i int) error {
				return errors.Join(s.record(ctx, i), failingFirst(2, succeed)(ctx, i))
			}, paced, grain.Retry(3, ms, ms)), nil)
			wantEqual(t, "attempts", len(s.list()), 12)
			s.wantPace(t, time.Second)
			s.wantNoBurst(t, time.Second)
		}
	})
}

func TestEachAttemptWaitsForASlot(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		call := begin(func() error { return f.run(t.Context(), 1, failingFirst(1, succeed), grain.Within(l), thrice()) })
		synctest.Wait()
		release := occupy(t, l, 1)
		time.Sleep(time.Minute)
		wantWaiting(t, call)
		release()
		wantEnded(t, call, nil)
	})
}

func TestDueRetryGoesBeforeNewItems(t *testing.T) {
	for name, size := range map[string]func() grain.Option{
		"Workers": func() grain.Option { return grain.Workers(1) },
		"Within":  func() grain.Option { return grain.Within(grain.NewLimiter(grain.Workers(1))) },
		"Rate":    func() grain.Option { return grain.Rate(1, offBeat) },
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, retrying, func(t *testing.T, f form) {
				var attempts journal[int]
				isFirst := firstToStart()
				wantErr(t, f.run(t.Context(), 7, func(ctx context.Context, i int) error {
					attempts.add(grain.Attempt(ctx))
					if time.Sleep(time.Second); isFirst(i) && grain.Attempt(ctx) == 1 {
						return again(2500 * ms)
					}
					return nil
				}, f.withRoom(size(), thrice())...), nil)
				wantSlice(t, "attempts, in the order of their starts", attempts.list(), []int{1, 1, 1, 1, 2, 1, 1, 1})
			})
		})
	}
}

func TestRetryRunsOnALentSlot(t *testing.T) {
	eachForm(t, bubble, retrying|oneCall, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		var g gauge
		err := f.run(t.Context(), 2, failingFirst(1, func(ctx context.Context, _ int) error {
			return f.run(ctx, 3, failingFirst(2, g.sleeper(time.Second)), grain.Within(l), thrice())
		}), grain.Within(l), thrice())
		wantErr(t, err, nil)
		wantEqual(t, "inner tasks", g.started(), 6)
		wantEqual(t, "inner tasks at once", g.most(), 1)
		wantFreeSlots(t, l, 1)
	})
}

func TestStatsCountARetriedItemOnceAndAsQueuedInItsPause(t *testing.T) {
	paused, done := grain.Stats{Limit: 2, Queued: 3, Accepted: 3}, grain.Stats{Limit: 2, Accepted: 3, Succeeded: 2, Failed: 1}
	work := failingFirst(2, at(1, boom))
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var failed failures
		p := create(work, failed.add, grain.Workers(2), thrice())
		submitAll(t, p, 0, 1, 2)
		synctest.Wait()
		wantEqual(t, "stats in the pause", p.Stats(), paused)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "stats", p.Stats(), done)
		failed.want(t, map[int]error{1: errBoom})
	})
	eachForm(t, bubble, retrying|watchable, func(t *testing.T, f form) {
		var seen []grain.Stats
		watch := grain.Watch(700*ms, func(s grain.Stats) { seen = append(seen, s) })
		wantErr(t, f.run(t.Context(), 3, work, grain.Workers(2), thrice(), watch, grain.KeepGoing()), errBoom)
		wantEqual(t, "stats in the pause", seen[0], paused)
		wantEqual(t, "last stats", seen[len(seen)-1], done)
	})
}

func TestAttemptIsThatOfTheInnermostRetry(t *testing.T) {
	wantEqual(t, "attempt outside any task", grain.Attempt(t.Context()), 1)
	wantAttempt := func(t *testing.T, want int) task {
		return func(ctx context.Context, _ int) error {
			wantEqual(t, "attempt", grain.Attempt(ctx), want)
			return nil
		}
	}
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		wantErr(t, f.run(t.Context(), 3, wantAttempt(t, 1)), nil)
		wantErr(t, grain.For(t.Context(), 1, failingFirst(2, func(ctx context.Context, _ int) error {
			if f.is(pooled) { // whose items belong to no attempt of their submitter
				return f.run(ctx, 3, wantAttempt(t, 1), grain.KeepValues())
			}
			if f.is(retrying) {
				wantEqual(t, "error", f.run(ctx, 3, wantAttempt(t, 1), thrice()), nil)
			}
			return errors.Join(f.run(ctx, 3, wantAttempt(t, 3)), wantAttempt(t, 3)(ctx, 0))
		}), thrice()), nil)
	})
}

func TestRetryKeepsTheResultsOfTheLastAttemptsInOrder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		work := func(ctx context.Context, i int) (int, error) {
			if grain.Attempt(ctx) <= (i+2)%3 {
				return -1, errFlaky
			}
			return i, nil
		}
		got, err := grain.Pipe(counting(50), work, thrice()).Collect(t.Context())
		wantErr(t, err, nil)
		wantSlice(t, "results of Pipe", got, upTo(50))
		got, err = grain.Map(t.Context(), upTo(50), work, thrice())
		wantErr(t, err, nil)
		wantSlice(t, "results of Map", got, upTo(50))
	})
}

func TestPipeGoesOnRetryingThePositionsBeforeAFailure(t *testing.T) {
	bubble(t, func(t *testing.T) {
		got, err := grain.Pipe(counting(5), echoing(func(ctx context.Context, i int) error {
			if i == 2 {
				return grain.Permanent(errBoom)
			}
			return failingFirst(2, succeed)(ctx, i)
		}), thrice()).Collect(t.Context())
		wantIndex(t, err, 2)
		wantSlice(t, "results", got, []int{0, 1})
	})
}

func TestLaterItemsOfAKeyWaitForTheRetriedOne(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var (
			order  []string
			failed failures
		)
		p := grain.NewKeyedPool(hundreds, func(ctx context.Context, i int) error {
			order = append(order, fmt.Sprint(i, "/", grain.Attempt(ctx)))
			return failingFirst(map[int]int{0: 1, 1: 3}[i], succeed)(ctx, i)
		}, failed.add, grain.Workers(1), thrice())
		submitAll(t, p, 0, 1, 2, 100, 101)
		wantErr(t, p.Close(t.Context()), nil)
		wantSlice(t, "attempts", order, []string{"0/1", "100/1", "101/1", "0/2", "1/1", "1/2", "1/3", "2/1"})
		failed.want(t, map[int]error{1: errFlaky})
	})
}

func TestPausedItemsAreBounded(t *testing.T) {
	const workers, queue = 2, 10
	for _, f := range formsNamed("For", "Map", "GroupSubmit", "Pipe", "UnorderedPipe", "ForEach", "Pool", "KeyedPool") {
		subBubble(t, f.name, func(t *testing.T) {
			opts, least, most := []grain.Option{grain.Workers(workers), grain.Retry(2, time.Minute, time.Minute)}, 1024, 1024+workers-1
			if f.is(ordered) || !f.is(indexed) {
				opts, least, most = append(opts, grain.Queue(queue)), queue, queue+workers
			}
			runs := make(tally, 3*most)
			var firsts atomic.Int64
			call := begin(func() error {
				return f.run(t.Context(), len(runs), func(ctx context.Context, i int) error {
					firsts.Add(1)
					return failingFirst(1, runs.count)(ctx, i)
				}, opts...)
			})
			time.Sleep(time.Second)
			wantAtLeast(t, "items paused", int(firsts.Load()), least)
			wantAtMost(t, "items paused", int(firsts.Load()), most)
			wantReturn(t, <-call, nil)
			runs.wantEachOnce(t)
		})
	}
}

func TestPausedItemsCostNoGoroutine(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		before := settledGoroutines()
		call := begin(func() error {
			return f.run(t.Context(), 500, failingFirst(1, succeed), f.withRoom(grain.Workers(2), thrice())...)
		})
		synctest.Wait()
		wantAtMost(t, "goroutines for 500 paused items", settledGoroutines()-before, 20)
		wantReturn(t, <-call, nil)
	})
}

func TestFlushIdleAndCloseWaitForRetries(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var g gauge
		p := create(failingFirst(2, g.sleeper(0)), noFailures[int](t), thrice())
		for round, wait := range []request{p.Flush, p.Idle, p.Close} {
			submitAll(t, p, 0)
			wantAtLeast(t, "wait", timeOf(t, func() error { return wait(t.Context()) }), 2*time.Second)
			wantEqual(t, "items succeeded", g.started(), round+1)
		}
	})
}

func TestCloseThatRunsOutOfTimeReportsTheLastError(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		// At the deadline item 0 is in its second pause, 1 is due, 2 is running, and 3 has never run.
		var failed failures
		p := create(func(ctx context.Context, i int) error {
			switch {
			case i == 2:
				<-ctx.Done()
				return errOther
			case i == 0 && grain.Attempt(ctx) == 1:
				return again(0)
			}
			return grain.RetryAfter(itemError(i), []time.Duration{time.Minute, time.Second}[i])
		}, failed.add, grain.Workers(1), thrice())
		for i := range 4 {
			submitAll(t, p, i)
			time.Sleep(ms)
		}
		start := time.Now()
		wantErr(t, p.Close(expiring(t, 2*time.Second)), context.DeadlineExceeded)
		wantEqual(t, "time to close", time.Since(start), 2*time.Second)
		failed.want(t, map[int]error{0: itemError(0), 1: itemError(1), 2: errOther, 3: grain.ErrClosed})
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 4, Failed: 4})
	})
}

func TestSubmitFromFailedWaitsForTheRoomOfAPausedItem(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, i int) error {
			if i == 0 {
				return grain.Permanent(after(time.Second/2, boom)())
			}
			return failingFirst(1, succeed)(ctx, i)
		}, func(int, error) { wantEqual(t, "error", p.Submit(context.Background(), 2), nil) }, grain.Workers(2), grain.Queue(0), thrice())
		submitAll(t, p, 0, 1)
		wantErr(t, errors.Join(p.Idle(t.Context()), p.Close(t.Context())), nil)
		wantEqual(t, "items succeeded", p.Stats().Succeeded, 2)
	})
}

// In a bubble, a retry that comes due as the last worker goes idle, and is stranded, is a deadlock.
func TestRetryThatComesDueAsTheLastWorkerGoesIdleRuns(t *testing.T) {
	eachSize(t, bubble, retrying, func(t *testing.T, f sized) {
		attempts := scaled(500)
		done := make(tally, 3)
		wantErr(t, f.run(t.Context(), 3, func(ctx context.Context, i int) error {
			if attempt := grain.Attempt(ctx); attempt < attempts {
				time.Sleep(time.Duration(i))
				return again(time.Duration(attempt % 3))
			}
			return done.count(ctx, i)
		}, grain.Retry(attempts, time.Second, time.Second)), nil)
		done.wantEachOnce(t)
	})
}

func TestContextThatEndsInAPauseKeepsTheLastError(t *testing.T) {
	eachForm(t, bubble, retrying|oneCall, func(t *testing.T, f form) {
		err := f.run(cancelledAfter(t, time.Second), 1, func(context.Context, int) error { return errBoom }, grain.Retry(2, time.Hour, time.Hour))
		wantErr(t, err, context.Canceled)
		wantErr(t, err, errBoom)
	})
}
