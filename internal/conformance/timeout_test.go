package conformance

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
)

func TestTimeoutRunsFromTheStartOfEachTask(t *testing.T) {
	const timeout = 10 * time.Second
	eachSize(t, bubble, perItem, func(t *testing.T, f sized) {
		for _, opts := range [][]grain.Option{nil, {grain.Rate(1, 15*time.Second)}} {
			err := f.run(t.Context(), 8, func(ctx context.Context, _ int) error {
				start := time.Now()
				deadline, _ := ctx.Deadline()
				wantEqual(t, "time to the deadline", deadline.Sub(start), timeout)
				<-ctx.Done()
				wantEqual(t, "time to the end of the context", time.Since(start), timeout)
				wantEqual(t, "error of the context", ctx.Err(), context.DeadlineExceeded)
				return nil // which is a success, however late
			}, append(opts, grain.Timeout(timeout))...)
			wantErr(t, err, nil)
		}
	})
}

func TestTimeoutEndsTheContextWhenTheTaskReturns(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		var contexts []context.Context
		wantAllEnded := func() {
			for _, ctx := range contexts {
				wantEqual(t, "error of an earlier task's context", ctx.Err(), context.Canceled)
			}
		}
		wantErr(t, f.run(t.Context(), 5, func(ctx context.Context, _ int) error {
			if f.name != "Pipe" && f.name != "UnorderedPipe" { // a result's lives on
				wantAllEnded()
			}
			contexts = append(contexts, ctx)
			return ctx.Err()
		}, grain.Workers(1), grain.Timeout(time.Minute)), nil)
		wantAllEnded()
	})
}

func TestTimeoutEndsTheContextOfATaskThatCrashes(t *testing.T) {
	eachForm(t, bubble, pooled, func(t *testing.T, f form) {
		for _, fail := range failings {
			var kept context.Context
			_ = f.run(t.Context(), 2, func(ctx context.Context, i int) error {
				if i == 1 {
					wantEqual(t, "error of the earlier task's context", kept.Err(), context.Canceled)
				}
				kept = ctx
				return fail()
			}, grain.Workers(1), grain.Timeout(time.Minute))
		}
	})
}

func TestTaskThatTimesOutFailsAlone(t *testing.T) {
	eachSize(t, bubble, perItem, func(t *testing.T, f sized) {
		done := make(tally, 12)
		err := f.run(t.Context(), len(done), func(ctx context.Context, i int) error {
			if done[i].Add(1); i == 3 {
				return pause(ctx, time.Minute)
			}
			return pause(ctx, 700*ms)
		}, f.keepingOn(grain.Timeout(time.Second))...)
		wantErr(t, err, context.DeadlineExceeded)
		wantEqual(t, "errors", len(joined(err)), 1)
		done.wantEachOnce(t)
	})
}

// The call's own context lives, so the task's deadline is its failure and no echo of a cancellation.
func TestTaskThatTimesOutIsTheFirstError(t *testing.T) {
	eachForm(t, bubble, perItem|indexed, func(t *testing.T, f form) {
		err := f.run(t.Context(), 5, func(ctx context.Context, i int) error {
			return at(3, func() error { return pause(ctx, time.Minute) })(ctx, i)
		}, grain.Timeout(time.Second))
		wantErr(t, err, context.DeadlineExceeded)
		wantIndex(t, err, 3)
	})
}

func TestAttemptThatTimesOutIsRetriedWithItsOwnTime(t *testing.T) {
	eachSize(t, bubble, retrying, func(t *testing.T, f sized) {
		var g gauge
		err := f.run(t.Context(), 4, func(ctx context.Context, _ int) error {
			g.hold(0)
			return pause(ctx, []time.Duration{time.Minute, time.Minute, 999 * ms}[grain.Attempt(ctx)-1])
		}, grain.Timeout(time.Second), thrice())
		wantErr(t, err, nil)
		wantEqual(t, "attempts", g.started(), 12)
	})
}

func TestEarlierDeadlineOfTheCallerWinsOverTimeout(t *testing.T) {
	eachCallersForm(t, perItem, func(t *testing.T, f form) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errOther)
		defer cancel()
		err := f.run(ctx, 3, func(ctx context.Context, _ int) error {
			deadline, _ := ctx.Deadline()
			wantEqual(t, "time to the deadline", time.Until(deadline), time.Second)
			<-ctx.Done()
			return context.Cause(ctx)
		}, grain.Timeout(time.Minute))
		wantErr(t, err, errOther)
	})
}

func TestTimeoutOfALimiterCoversDoN(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(4), grain.Timeout(time.Second))
		for _, n := range []int{0, 3} {
			wantErr(t, l.DoN(t.Context(), n, sleepFor(time.Minute)), context.DeadlineExceeded)
		}
	})
}

func TestContextOfAVariantStillLendsItsSlotAndReachesItsLimit(t *testing.T) {
	for _, v := range variants() {
		t.Run(v.name, func(t *testing.T) {
			eachForm(t, bubble, joinable|perItem|v.needs, func(t *testing.T, f form) {
				one := grain.NewLimiter(grain.Workers(1))
				wantErr(t, v.of(f).on(t.Context(), one, 3, func(ctx context.Context, _ int) error { return one.Do(ctx, nothing) }), nil)

				l := grain.NewLimiter(grain.MaxWorkers(32))
				opts := append(slices.Clip(v.options), grain.Within(l)) // with no failed attempt, which is evidence too
				gather(t, 32, func(n int, fn task) error { return f.run(context.Background(), n, fn, opts...) }).wantOneCut(t, l.Stats)
			})
		})
	}
}

func TestContextWithATimeoutIsStillThatOfThePoolsOwnTask(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		p = create(failingFirst(1, func(ctx context.Context, _ int) error {
			wantMisuse(t, func() { _ = p.Flush(ctx) }, "Flush")
			wantEqual(t, "refused", errors.Is(p.Submit(ctx, 1), grain.ErrFull), true)
			return nil
		}), noFailures[int](t), grain.Workers(1), grain.Queue(0), grain.Timeout(time.Minute), grain.KeepValues(), thrice())
		submitAll(t, p, 0)
		wantErr(t, errors.Join(p.Flush(t.Context()), p.Close(t.Context())), nil)
	})
}
