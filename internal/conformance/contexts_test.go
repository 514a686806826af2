package conformance

// Contexts that keep their word.

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func TestErrOfATasksContextNeverChanges(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		var kept context.Context
		ctx := expiring(t, time.Second)
		_ = f.run(ctx, 1, func(task context.Context, _ int) error {
			time.Sleep(2 * time.Second)
			kept = task
			wantEqual(t, "error", task.Err(), context.DeadlineExceeded)
			return errBoom
		})
		wantEqual(t, "error after the call", kept.Err(), context.DeadlineExceeded)
	})
}

func TestContextEndsWithItsCallWhereverThatIsMade(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		call := func(ctx context.Context, _ int) error {
			var kept context.Context
			err := f.run(ctx, 1, func(ctx context.Context, _ int) error { kept = ctx; return nil })
			wantEqual(t, "error of the task's context", kept.Err(), context.Canceled)
			return err
		}
		wantErr(t, call(t.Context(), 0), nil)
		wantErr(t, viaPipe(t.Context(), 1, call), nil)
		wantErr(t, grain.ForEach(t.Context(), func(ctx context.Context, _ func(int) bool) error { return call(ctx, 0) }, succeed), nil)
	})
}

func TestCancelledInnerCallNamesNoItemOfTheOuterOne(t *testing.T) {
	for name, follow := range map[string]func(context.Context) error{"Err": context.Context.Err, "Cause": context.Cause, "nil": nothing} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, oneCall, func(t *testing.T, inner form) {
				err := grain.For(t.Context(), 28, func(ctx context.Context, i int) error {
					if i > 0 {
						return at(27, after(time.Second, boom))(ctx, i)
					}
					err := inner.run(ctx, 3, func(ctx context.Context, _ int) error { <-ctx.Done(); return follow(ctx) }, grain.Workers(1))
					if failure, ok := errors.AsType[*grain.IndexError](err); ok && failure.Index >= 3 || !errors.Is(err, errBoom) {
						t.Errorf("a call of 3 items returned %v", err)
					}
					return err
				}, grain.Workers(28))
				wantIndex(t, err, 27)
			})
		})
	}
}

func TestResultsOutliveATimeoutThatIsNotReached(t *testing.T) {
	eachChain(t, func(t *testing.T, readAll reader) {
		wantReadable(t, readAll, grain.Pipe(counting(20), fetching(succeed), grain.Timeout(10*time.Minute)), 20, nil)
		err := readAll(t.Context(), grain.Pipe(counting(1), fetching(succeed), grain.Timeout(time.Second)), func(r response) error {
			return pause(r.ctx, time.Minute)
		})
		wantErr(t, err, context.DeadlineExceeded)
	})
}

// Nothing but a goroutine that waits on Done is left of the context, as when that closes a connection.
func TestResultsOutliveACollection(t *testing.T) {
	type conn struct {
		_      any
		closed atomic.Bool
	}
	for name, opts := range map[string][]grain.Option{"plain": nil, "Timeout": {grain.Timeout(time.Minute)}} {
		subBubble(t, name, func(t *testing.T) {
			const n = 6000
			opened := grain.Pipe(counting(n), func(ctx context.Context, i int) (*conn, error) {
				c, done := new(conn), ctx.Done()
				go func() { <-done; c.closed.Store(true) }()
				if i%1000 == 0 {
					runtime.GC()
				}
				return c, nil
			}, opts...)
			wantErr(t, grain.Batch(opened, n, 0)(t.Context(), func(batch []*conn) bool {
				synctest.Wait()
				for i, c := range batch {
					if c.closed.Load() {
						t.Fatalf("the context of result %d has ended", i)
					}
				}
				return true
			}), nil)
		})
	}
}

func TestNoPauseOutlastsTheDeadline(t *testing.T) {
	eachForm(t, bubble, retrying|oneCall, func(t *testing.T, f form) {
		start := time.Now()
		wantErr(t, f.run(expiring(t, 30*time.Second), 1, at(0, boom), grain.Retry(3, time.Minute, time.Minute)), errBoom)
		wantEqual(t, "time taken", time.Since(start), 0)
	})
}

func TestEndOfTheContextInAnAttemptKeepsTheErrorBefore(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		err := f.run(expiring(t, 3500*ms), 1, func(ctx context.Context, _ int) error {
			if err := pause(ctx, time.Second); err != nil {
				return err
			}
			return errBoom
		}, grain.Retry(100, ms, ms))
		wantErr(t, err, errBoom)
		wantErr(t, err, context.DeadlineExceeded)
	})
}

func TestPermanentEndsOnlyTheInnermostRetry(t *testing.T) {
	eachForm(t, bubble, retrying, func(t *testing.T, outer form) {
		for _, inner := range forms {
			if inner.is(retrying) {
				var attempts gauge
				wantErr(t, outer.run(t.Context(), 1, func(ctx context.Context, _ int) error {
					return inner.run(ctx, 1, func(context.Context, int) error {
						attempts.hold(0)
						return grain.Permanent(errBoom)
					}, thrice())
				}, thrice()), errBoom)
				wantEqual(t, "attempts in "+inner.name, attempts.started(), 3)
			}
		}
	})
}

func TestTypedNilErrorIsAFailureLikeAnyOther(t *testing.T) {
	eachVariant(t, bubble, anyForm, func(t *testing.T, f sized) {
		err := f.run(t.Context(), 3, at(0, func() error { return (*fs.PathError)(nil) }))
		wantEqual(t, "the call succeeded", err == nil, false)
	})
}

func TestPausesDoNotIdleAnUnorderedStream(t *testing.T) {
	for _, f := range formsNamed("UnorderedPipe", "ForEach", "GroupSubmit") {
		subBubble(t, f.name, func(t *testing.T) {
			took := timeOf(t, func() error {
				return f.run(t.Context(), 1000, func(ctx context.Context, i int) error {
					if time.Sleep(10 * ms); i%10 == 0 && grain.Attempt(ctx) == 1 {
						return errFlaky
					}
					return nil
				}, grain.Workers(4), grain.Retry(2, time.Minute, time.Minute))
			})
			wantAtMost(t, "time taken", took, 80*time.Second)
		})
	}
}

func TestUrgentItemGoesBeforeRetriesAndLesserItems(t *testing.T) {
	for name, size := range map[string]func() grain.Option{
		"Workers": func() grain.Option { return grain.Workers(1) },
		"Within":  func() grain.Option { return grain.Within(grain.NewLimiter(grain.Workers(1))) },
	} {
		subBubble(t, name, func(t *testing.T) {
			var started time.Time
			p := grain.NewPool(func(_ context.Context, i int) error {
				if i < 0 {
					started = time.Now()
					return nil
				}
				return after(time.Second, boom)()
			}, func(int, error) {}, size(), grain.Retry(5, ms, ms))
			submitAll(t, p, upTo(5)...)
			time.Sleep(2500 * ms)
			submitted := time.Now()
			wantErr(t, errors.Join(p.Submit(grain.WithPriority(t.Context(), 1), -1), p.Close(t.Context())), nil)
			wantEqual(t, "wait", started.Sub(submitted), 500*ms)
		})
	}
}
