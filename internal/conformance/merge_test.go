package conformance

// FromSeq2, Merge, Flatten and ForEach, and streams that keep going.

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
)

func TestFromSeq2EndsAtTheFirstError(t *testing.T) {
	asked := 0
	got, err := grain.FromSeq2(func(yield func(int, error) bool) {
		for i, err := range []error{nil, nil, errBoom, nil, errOther} {
			if asked++; !yield(i, err) {
				return
			}
		}
	}).Collect(t.Context())
	wantEqual(t, "error", err, errBoom)
	wantSlice(t, "items", got, []int{0, 1})
	wantEqual(t, "pairs asked for", asked, 3)
}

// ticking streams n numbers from first on, each after a sleep.
func ticking(first, n int, every time.Duration) grain.Stream[int] {
	return func(ctx context.Context, yield func(int) bool) error {
		for i := range n {
			if err := pause(ctx, every); err != nil || !yield(first+i) {
				return err
			}
		}
		return nil
	}
}

func TestMergeRunsAllItsStreamsAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		got, err := grain.Merge(ticking(0, 3, 2*time.Second), counting(0), ticking(10, 2, 2500*ms)).Collect(t.Context())
		wantErr(t, err, nil)
		wantSlice(t, "items", got, []int{0, 10, 1, 11, 2})

		var many []grain.Stream[int]
		for i := range 3 * defaultCeiling() {
			many = append(many, ticking(i, 1, time.Second))
		}
		start := time.Now()
		got, err = grain.Merge(many...).Collect(t.Context())
		wantErr(t, err, nil)
		wantSlice(t, "items", slices.Sorted(slices.Values(got)), upTo(len(many)))
		wantEqual(t, "time taken", time.Since(start), time.Second)
	})
}

func TestMergeOfNothingIsEmpty(t *testing.T) {
	got, err := grain.Merge[int]().Collect(t.Context())
	wantErr(t, err, nil)
	wantSlice(t, "items", got, nil)
}

func TestMergeIsNotChangedThroughItsCallersSlice(t *testing.T) {
	streams := []grain.Stream[int]{counting(2)}
	merged := grain.Merge(streams...)
	streams[0] = thenFail(0, boom)
	got, err := merged.Collect(t.Context())
	wantErr(t, err, nil)
	wantSlice(t, "items", got, upTo(2))
}

func TestFirstFailureOfAMergeStopsAndAwaitsTheOthers(t *testing.T) {
	for name, check := range map[string]func(*testing.T, ending){
		"error": func(t *testing.T, end ending) {
			wantReturn(t, end, errBoom)
			wantEqual(t, "a cancellation is in it", errors.Is(end.err, context.Canceled), false)
		},
		"panic":  func(t *testing.T, end ending) { wantPanicError(t, end, panicValue) },
		"Goexit": func(t *testing.T, end ending) { wantEqual(t, "ending", end, ending{exited: true}) },
	} {
		subBubble(t, name, func(t *testing.T) {
			var others gauge
			// One is idle, one is blocked in yield, and one never looks at its context.
			merged := grain.Merge(thenIdle(1, &others), thenIdle(math.MaxInt, &others), thenFail(math.MaxInt, boom), thenFail(0, after(offBeat, failings[name])))
			check(t, <-begin(func() error {
				return merged(t.Context(), func(int) bool { return pause(t.Context(), 100*ms) == nil })
			}))
			wantEqual(t, "streams still running", others.running(), 0)
		})
	}
}

func TestPanicOfAMergedStreamWinsOverAnEarlierError(t *testing.T) {
	bubble(t, func(t *testing.T) {
		wantPanicError(t, <-begin(func() error {
			_, err := grain.Merge(thenFail(0, after(ms, boom)), thenFail(0, after(time.Second, explode))).Collect(t.Context())
			return err
		}), panicValue)
	})
}

func TestMergeReadsLittleAheadAndStarvesNoStream(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var read atomic.Int64
		flood := func(ctx context.Context, yield func(int) bool) error {
			return counting(math.MaxInt)(ctx, func(int) bool { return read.Add(1) < 100_000 && yield(0) })
		}
		delivered := int64(0)
		err := grain.Merge(flood, ticking(1, 1, time.Second))(t.Context(), func(v int) bool {
			time.Sleep(100 * ms)
			delivered++
			return v == 0 && delivered < 5000
		})
		wantErr(t, err, nil)
		wantAtMost(t, "items delivered before the quiet stream's", delivered, 4999)
		wantAtMost(t, "items read ahead", read.Load()-delivered, 4096)
	})
}

func TestMergedPipesShareALentSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1))
		var g gauge
		stage := grain.Pipe(counting(5), echoing(g.sleeper(time.Second)), grain.Within(l))
		wantErr(t, l.Do(t.Context(), func(ctx context.Context) error {
			return grain.ForEach(ctx, grain.Merge(stage, stage), g.sleeper(time.Second), grain.Within(l))
		}), nil)
		wantEqual(t, "tasks run", g.started(), 20)
		wantEqual(t, "tasks at once", g.most(), 1)
	})
}

func TestFlattenYieldsEachItemAndThenTheError(t *testing.T) {
	got, err := grain.Flatten(grain.Batch(thenFail(7, boom), 3, 0)).Collect(t.Context())
	wantErr(t, err, errBoom)
	wantSlice(t, "items", got, upTo(7))
}

func TestForEachFinishesWhatItReadBeforeASourceError(t *testing.T) {
	bubble(t, func(t *testing.T) {
		runs := make(tally, 7)
		err := grain.ForEach(t.Context(), thenFail(len(runs), boom), func(ctx context.Context, i int) error {
			wantEqual(t, "context error", pause(ctx, time.Second), nil)
			return runs.count(ctx, i)
		}, grain.Workers(2))
		wantErr(t, err, errBoom)
		runs.wantEachOnce(t)
	})
}

func TestForEachStopsItsSourceAndPassesOnItsCrash(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var busy gauge
		wantIndex(t, grain.ForEach(t.Context(), thenIdle(3, &busy), at(2, boom)), 2)
		consume := func(fail func() error) ending {
			return <-begin(func() error { return grain.ForEach(t.Context(), thenFail(3, fail), busy.sleeper(time.Second)) })
		}
		wantPanicError(t, consume(explode), panicValue)
		wantEqual(t, "ending", consume(goexit), ending{exited: true})
		wantEqual(t, "source and tasks still running", busy.running(), 0)
	})
}

func TestForEachReadsAheadByItsQueue(t *testing.T) {
	const workers = 3
	for _, queue := range []int{0, 10} {
		bubble(t, func(t *testing.T) {
			var read atomic.Int64
			g := newLatch()
			call := begin(func() error {
				return grain.ForEach(t.Context(), func(ctx context.Context, yield func(int) bool) error {
					return counting(100)(ctx, func(i int) bool { return read.Add(1) > 0 && yield(i) })
				}, g.wait, grain.Workers(workers), grain.Queue(queue))
			})
			g.wantRunning(t, workers)
			wantAtLeast(t, "items read", int(read.Load()), workers+queue)
			wantAtMost(t, "items read, with the one being offered", int(read.Load()), workers+queue+1)
			close(g.release)
			wantEnded(t, call, nil)
		})
	}
}

func TestPipeThatKeepsGoingLeavesOutFailedItems(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		got, err := grain.Pipe(thenFail(9, boom), func(ctx context.Context, i int) (int, error) {
			return i, errors.Join(pause(ctx, time.Duration(9-i)*time.Second), []error{nil, itemError(i), grain.ErrSkip}[i%3])
		}, with(grain.KeepGoing())...).Collect(t.Context())
		wantSlice(t, "results", slices.Sorted(slices.Values(got)), []int{0, 3, 6})
		errs := joined(err)
		if len(errs) != 4 {
			t.Fatalf("error = %v, want those of three items and then the source's", err)
		}
		for i, position := range []int{1, 4, 7} {
			wantIndex(t, errs[i], position)
		}
		wantErr(t, errs[3], errBoom)
	})
}

func TestStoppingAPipeThatKeepsGoingReturnsNilAsAnyStopDoes(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		stream := grain.Pipe(counting(100), echoing(at(1, boom)), with(grain.KeepGoing(), grain.Workers(1))...)
		wantErr(t, stream(t.Context(), func(i int) bool { return i < 5 }), nil)
	})
}
