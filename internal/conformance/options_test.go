package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func TestWorkersStartsOneMoreWheneverFewerRun(t *testing.T) {
	for _, workers := range []int{1, 3, 100} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			eachForm(t, bubble, perItem, func(t *testing.T, f form) {
				n := workers + 3
				var g gauge
				release := make(chan struct{})
				call := begin(func() error {
					return f.run(t.Context(), n, func(context.Context, int) error {
						g.enter()
						defer g.leave()
						<-release
						return nil
					}, grain.Workers(workers))
				})
				for left := n; left > 0; left-- {
					synctest.Wait()
					wantEqual(t, fmt.Sprintf("tasks running with %d left", left), g.running(), min(left, workers))
					release <- struct{}{}
				}
				wantEnded(t, call, nil)
			})
		})
	}
}

// mostAtOnce reports how many of n slow tasks f runs at the same time.
func mostAtOnce(t *testing.T, f form, n int, opts ...grain.Option) int {
	t.Helper()
	var g gauge
	wantErr(t, f.run(t.Context(), n, g.sleeper(time.Second), opts...), nil)
	return g.most()
}

func TestSelfSizingReachesItsCeilingOnSlowTasks(t *testing.T) {
	eachSize(t, bubble, anyForm, func(t *testing.T, f sized) {
		wantEqual(t, "tasks at once", mostAtOnce(t, f.form, 4*f.ceiling, f.options...), f.ceiling)
	})
}

func TestMaxWorkersMayExceedTheDefaultCeiling(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		ceiling := defaultCeiling() + 20
		wantEqual(t, "tasks at once", mostAtOnce(t, f, 3*ceiling, grain.MaxWorkers(ceiling)), ceiling)
	})
}

func TestLastOfWorkersAndMaxWorkersWins(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		for _, c := range []struct {
			first, last grain.Option
			want        int
		}{
			{grain.Workers(8), grain.MaxWorkers(2), 2},
			{grain.Workers(2), grain.MaxWorkers(8), 8},
			{grain.MaxWorkers(8), grain.Workers(2), 2},
			{grain.MaxWorkers(2), grain.Workers(8), 8},
		} {
			wantEqual(t, "tasks at once", mostAtOnce(t, f, 40, c.first, c.last), c.want)
		}
	})
}

func TestWithinHasNoCeilingOfItsOwn(t *testing.T) {
	eachForm(t, bubble, joinable|perItem, func(t *testing.T, f form) {
		limit := defaultCeiling() + 20
		l := grain.NewLimiter(grain.Workers(limit))
		wantEqual(t, "tasks at once", mostAtOnce(t, f, 2*limit, grain.Within(l)), limit)
		wantEqual(t, "tasks at once under MaxWorkers", mostAtOnce(t, f, 20, grain.Within(l), grain.MaxWorkers(5)), 5)
	})
}

func TestWithinSharesOneLimitAmongAllForms(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(5))
		var (
			g     gauge
			calls sync.WaitGroup
		)
		for _, f := range forms {
			calls.Go(func() { wantEqual(t, f.name, f.on(t.Context(), l, 20, g.sleeper(time.Millisecond)), nil) })
		}
		calls.Wait()
		wantEqual(t, "tasks started", g.started(), 20*len(forms))
		wantEqual(t, "tasks at once", g.most(), 5)
		wantAtRest(t, l.Stats())
	})
}

func TestWithinDoesNotStarveOtherCallers(t *testing.T) {
	eachForm(t, bubble, joinable|perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(2))
		var g gauge
		long := begin(func() error { return f.run(t.Context(), 200, g.sleeper(time.Second), grain.Within(l)) })
		time.Sleep(offBeat)
		start := time.Now()
		wantErr(t, l.Do(t.Context(), nothing), nil)
		wantAtMost(t, "wait beside a call of 100 s", time.Since(start), 5*time.Second)
		wantReturn(t, <-long, nil)
	})
}

func TestWithinIgnoresTheLimitersQueueAndMaxWait(t *testing.T) {
	eachForm(t, bubble, joinable, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(0), grain.MaxWait(time.Millisecond))
		release := occupy(t, l, 1)
		time.AfterFunc(time.Second, release)
		wantEqual(t, "tasks at once", mostAtOnce(t, f, 5, grain.Within(l)), 1)
	})
}

func TestWaitForASlotEndsWithTheContext(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		release := occupy(t, l, 1)
		var g gauge
		start := time.Now()
		wantErr(t, f.on(expiring(t, time.Second), l, 5, g.sleeper(0)), context.DeadlineExceeded)
		wantEqual(t, "time taken", time.Since(start), time.Second)
		release()
		wantFreeSlots(t, l, 1)
		wantEqual(t, "tasks started", g.started(), 0)
	})
}

func TestCallDoesNotWaitForASlotItNoLongerNeeds(t *testing.T) {
	eachForm(t, bubble, joinable, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		// This caller queues behind the call's last task, then keeps the slot for a minute.
		var hog <-chan ending
		var started atomic.Int64
		start := time.Now()
		err := f.run(t.Context(), 3, func(context.Context, int) error {
			if started.Add(1) == 3 {
				hog = begin(func() error { return callLimiter(t.Context(), l, 1, new(gauge).sleeper(time.Minute)) })
			}
			time.Sleep(time.Second)
			return nil
		}, grain.Within(l))
		wantErr(t, err, nil)
		wantEqual(t, "time taken", time.Since(start), 3*time.Second)
		wantReturn(t, <-hog, nil)
	})
}

func TestHugeSizesMeanNoLimit(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		huge := [][]grain.Option{
			{grain.Workers(math.MaxInt)},
			{grain.MaxWorkers(math.MaxInt)},
			{grain.Rate(math.MaxInt, time.Nanosecond)},
			{grain.MinWorkers(math.MaxInt)},
			{grain.Rate(1, time.Hour), grain.Burst(math.MaxInt)},
		}
		if f.is(retrying) {
			huge = append(huge, []grain.Option{grain.Retry(math.MaxInt, math.MaxInt64, math.MaxInt64), grain.Timeout(math.MaxInt64)})
		}
		if f.is(perItem) && !f.isLoop() {
			huge = append(huge, []grain.Option{grain.Workers(math.MaxInt), grain.Queue(math.MaxInt)})
		}
		if !f.is(oneCall) {
			huge = append(huge, []grain.Option{grain.MaxWait(math.MaxInt64)})
		}
		if f.is(joinable) {
			huge = append(huge, []grain.Option{grain.Within(grain.NewLimiter(grain.Workers(math.MaxInt)))})
		}
		for _, opts := range huge {
			wantEqual(t, "tasks at once", mostAtOnce(t, f, 10, opts...), 10)
		}
	})
}

func TestOptionsMayBeReused(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		opts := []grain.Option{grain.Workers(2), grain.Rate(10, time.Second)}
		var (
			g     gauge
			calls sync.WaitGroup
		)
		for range 3 {
			calls.Go(func() { wantEqual(t, "error", f.run(t.Context(), 4, g.sleeper(time.Second), opts...), nil) })
		}
		calls.Wait()
		wantEqual(t, "tasks at once in three calls", g.most(), 6)
	})
}

// joined returns the errors that errors.Join put together in err.
func joined(err error) []error {
	var many interface{ Unwrap() []error }
	if errors.As(err, &many) {
		return many.Unwrap()
	}
	return []error{err}
}

type itemError int

func (e itemError) Error() string { return fmt.Sprintf("item %d is bad", int(e)) }

func TestKeepGoingRunsEveryItemAndJoinsTheErrors(t *testing.T) {
	const n = 60
	eachVariant(t, bubble, keepsOn|perItem, func(t *testing.T, f sized) {
		runs := make(tally, n)
		err := f.run(t.Context(), n, func(ctx context.Context, i int) error {
			runs[i].Add(1)
			// Later items fail sooner, so that index order is not the order of failure.
			wantEqual(t, "context error", pause(ctx, time.Duration(n-i)*time.Millisecond), nil)
			if i%10 == 3 {
				return itemError(i)
			}
			return nil
		}, grain.KeepGoing())
		runs.wantEachOnce(t)
		var got []int
		for _, err := range joined(err) {
			var item itemError
			if !errors.As(err, &item) {
				t.Fatalf("unexpected error %v", err)
			}
			if f.is(indexed) {
				wantIndex(t, err, int(item))
			}
			got = append(got, int(item))
		}
		if !f.is(indexed) {
			slices.Sort(got)
		}
		wantSlice(t, "failed items", got, []int{3, 13, 23, 33, 43, 53})
	})
}

func TestKeepGoingWithoutFailuresReturnsNil(t *testing.T) {
	eachForm(t, bubble, keepsOn, func(t *testing.T, f form) {
		wantErr(t, f.run(t.Context(), 10, succeed, grain.KeepGoing()), nil)
	})
}

func TestKeepGoingStopsWithItsContextAndKeepsTheErrors(t *testing.T) {
	eachForm(t, bubble, keepsOn, func(t *testing.T, f form) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 2*offBeat, errOther)
		defer cancel()
		var g gauge
		err := f.run(ctx, 100, func(context.Context, int) error {
			g.hold(time.Second)
			return errBoom
		}, grain.KeepGoing(), grain.Workers(1))
		for _, want := range []error{errBoom, context.DeadlineExceeded, errOther} {
			wantErr(t, err, want)
		}
		wantEqual(t, "tasks started", g.started(), min(3+f.ahead(100), 100))
	})
}

// wantAtRest fails unless s shows no work in progress and balanced counts.
func wantAtRest(t *testing.T, s grain.Stats) {
	t.Helper()
	if s.Running != 0 || s.Queued != 0 || s.Accepted != s.Succeeded+s.Failed {
		t.Errorf("stats = %+v, want them at rest", s)
	}
}

// lastStats returns a Watch option and the stats of its latest call.
func lastStats() (grain.Option, *grain.Stats) {
	last := new(grain.Stats)
	return grain.Watch(time.Minute, func(s grain.Stats) { *last = s }), last
}

func TestWatchShowsProgress(t *testing.T) {
	eachForm(t, bubble, watchable, func(t *testing.T, f form) {
		var seen []grain.Stats // not locked: calls never overlap
		watch := grain.Watch(offBeat, func(s grain.Stats) { seen = append(seen, s) })
		wantEqual(t, "tasks at once", mostAtOnce(t, f, 20, watch, grain.Workers(2)), 2)
		if len(seen) != 10 {
			t.Fatalf("%d calls in 10 s, want 9 and a last one: %+v", len(seen), seen)
		}
		for i, s := range seen[:9] {
			if done := uint64(2 * (i + 1)); s.Limit != 2 || s.Running != 2 || s.Succeeded != done || s.Accepted < done+2 || s.Failed != 0 {
				t.Errorf("after %d s: %+v, want 2 running and %d done", i+1, s, done)
			}
		}
		wantEqual(t, "last stats", seen[9], grain.Stats{Limit: 2, Accepted: 20, Succeeded: 20})
	})
}

func TestWatchCallsNeverOverlapOrOutliveTheCall(t *testing.T) {
	eachVariant(t, bubble, watchable, func(t *testing.T, f sized) {
		var (
			watchers gauge
			last     grain.Stats
		)
		slow := grain.Watch(10*time.Millisecond, func(s grain.Stats) {
			watchers.hold(35 * time.Millisecond)
			last = s
		})
		wantErr(t, f.run(t.Context(), 10, new(gauge).sleeper(50*time.Millisecond), slow), nil)
		calls := watchers.started()
		wantEqual(t, "watchers still running", watchers.running(), 0)
		wantEqual(t, "items succeeded", last.Succeeded, 10)
		wantAtRest(t, last)
		time.Sleep(time.Second)
		wantEqual(t, "watchers at once", watchers.most(), 1)
		wantEqual(t, "calls after the return", watchers.started()-calls, 0)
	})
}

func TestWatchEndsWithExactCountsAfterAFailure(t *testing.T) {
	eachSize(t, bubble, watchable, func(t *testing.T, f sized) {
		watch, last := lastStats()
		var succeeded, started atomic.Uint64
		err := f.run(t.Context(), 300, func(_ context.Context, i int) error {
			started.Add(1)
			if i == 70 {
				return errBoom
			}
			succeeded.Add(1)
			return nil
		}, watch)
		wantErr(t, err, errBoom)
		wantAtRest(t, *last)
		wantEqual(t, "Succeeded", last.Succeeded, succeeded.Load())
		wantAtLeast(t, "Failed", int(last.Failed), 1)
		if f.isLoop() {
			wantEqual(t, "Accepted", last.Accepted, started.Load())
		}
	})
}

func TestWatchCountsEveryFailureOfACallThatKeepsGoing(t *testing.T) {
	eachForm(t, bubble, watchable|keepsOn, func(t *testing.T, f form) {
		watch, last := lastStats()
		err := f.run(t.Context(), 100, func(_ context.Context, i int) error {
			if i%4 == 0 {
				return errBoom
			}
			return nil
		}, watch, grain.KeepGoing(), grain.Workers(3))
		wantErr(t, err, errBoom)
		wantEqual(t, "last stats", *last, grain.Stats{Limit: 3, Accepted: 100, Succeeded: 75, Failed: 25})
	})
}

func TestWatchIsCalledForAnEmptyCall(t *testing.T) {
	eachForm(t, bubble, watchable, func(t *testing.T, f form) {
		calls := 0
		wantErr(t, f.run(t.Context(), 0, succeed, grain.Watch(time.Second, func(grain.Stats) { calls++ })), nil)
		wantEqual(t, "calls", calls, 1)
	})
}

func TestPanicInWatchReachesTheCaller(t *testing.T) {
	eachForm(t, bubble, watchable, func(t *testing.T, f form) {
		var g gauge
		watch := grain.Watch(time.Millisecond, func(grain.Stats) { panic(errBoom) })
		end := <-begin(func() error { return f.run(t.Context(), 10, g.sleeper(time.Second), watch, grain.Workers(2)) })
		err, _ := end.panicked.(error)
		wantErr(t, err, errBoom)
		wantEqual(t, "tasks still running", g.running(), 0)
	})
}
