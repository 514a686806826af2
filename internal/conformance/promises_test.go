package conformance

// The promises that all forms make, checked on each of them. Those on
// nesting, panics, memory, profiler labels and self-sizing have files of their own.

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
)

func TestBoundHoldsForBlockingTasks(t *testing.T) {
	eachVariant(t, bubble, anyForm, func(t *testing.T, f sized) {
		var g gauge
		err := f.run(t.Context(), 20*f.ceiling, func(_ context.Context, i int) error {
			g.hold(time.Duration(i%7) * time.Millisecond)
			return nil
		})
		wantErr(t, err, nil)
		wantAtMost(t, "tasks at once", g.most(), f.ceiling)
	})
}

func TestBoundHoldsForRacingTasks(t *testing.T) {
	eachVariant(t, realTime, anyForm, func(t *testing.T, f sized) {
		var g gauge
		err := f.run(t.Context(), scaled(5000), func(_ context.Context, i int) error {
			g.enter()
			defer g.leave()
			if i%3 == 0 {
				runtime.Gosched()
			}
			return nil
		})
		wantErr(t, err, nil)
		wantAtMost(t, "tasks at once", g.most(), f.ceiling)
	})
}

// Any fixed batch would put the two items on one worker, and hang.
func TestItemMayWaitForItsNeighbour(t *testing.T) {
	for _, c := range []struct{ n, waiter, awaited int }{
		{10_002, 10_000, 10_001},
		{1002, 1001, 1000},
		{3000, 1000, 1001},
		{2, 0, 1},
	} {
		t.Run(fmt.Sprintf("%d_for_%d_of_%d", c.waiter, c.awaited, c.n), func(t *testing.T) {
			eachForm(t, bubble, perItem, func(t *testing.T, f form) {
				ran := make(chan struct{})
				err := f.run(t.Context(), c.n, func(_ context.Context, i int) error {
					switch i {
					case c.waiter:
						<-ran
					case c.awaited:
						close(ran)
					}
					return nil
				}, grain.Workers(2))
				wantErr(t, err, nil)
			})
		})
	}
}

func TestBlockedItemHoldsUpNoOther(t *testing.T) {
	const n = 500
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		opts := []grain.Option{grain.Workers(2)}
		if f.is(ordered) {
			opts = append(opts, grain.Queue(n))
		}
		for _, blocked := range []int{0, 1, n / 2, n - 2, n - 1} {
			var others atomic.Int64
			err := f.run(t.Context(), n, func(_ context.Context, i int) error {
				if i != blocked {
					others.Add(1)
					return nil
				}
				time.Sleep(time.Second)
				wantEqual(t, fmt.Sprintf("items done while item %d was blocked", i), others.Load(), n-1)
				return nil
			}, opts...)
			wantErr(t, err, nil)
		}
	})
}

func TestCheapItemsThatTurnSlowAreSpreadOutAgain(t *testing.T) {
	const cheap, rounds = 2000, 4
	eachSize(t, bubble, perItem, func(t *testing.T, f sized) {
		start := time.Now()
		err := f.run(t.Context(), cheap+rounds*f.ceiling, func(_ context.Context, i int) error {
			if i >= cheap {
				time.Sleep(time.Second)
			}
			return nil
		})
		wantErr(t, err, nil)
		wantAtMost(t, "time taken", time.Since(start), rounds*time.Second*5/4)
	})
}

func TestEveryItemRunsOnceAndItsWritesAreVisible(t *testing.T) {
	for name, in := range map[string]clock{"fake": bubble, "real": realTime} {
		t.Run(name, func(t *testing.T) {
			eachVariant(t, in, anyForm, func(t *testing.T, f sized) {
				for _, n := range []int{0, 1, 2, 3, 65, 300} {
					runs := make([]int, n) // not atomic, so that the race detector checks the promise
					err := f.run(t.Context(), n, func(_ context.Context, i int) error {
						runs[i]++
						return nil
					})
					wantErr(t, err, nil)
					for i, count := range runs {
						if count != 1 {
							t.Fatalf("item %d of %d ran %d times", i, n, count)
						}
					}
				}
			})
		})
	}
}

func TestCallReturnsAfterItsSlowestTask(t *testing.T) {
	eachVariant(t, bubble, anyForm, func(t *testing.T, f sized) {
		const n = 8
		for slow := range n {
			var g gauge
			err := f.run(t.Context(), n, func(_ context.Context, i int) error {
				if i == slow {
					g.hold(time.Second)
				} else {
					g.hold(time.Millisecond)
				}
				return nil
			})
			wantErr(t, err, nil)
			wantEqual(t, "tasks started", g.started(), n)
			wantEqual(t, "tasks still running", g.running(), 0)
		}
	})
}

// A century of fake time passes at once only if no goroutine spins and no timer repeats.
func TestIdlePoolAndLimiterUseNoCPU(t *testing.T) {
	for _, s := range sizes() {
		t.Run(s.name, func(t *testing.T) {
			idleForACentury(t, func(t *testing.T) (resume func()) {
				var g gauge
				p := grain.NewPool(g.sleeper(5*time.Millisecond), noFailures[int](t), append(s.options(), grain.Rate(1000, time.Second))...)
				l := grain.NewLimiter()
				submitAll(t, p, upTo(100)...)
				wantErr(t, callLimiter(t.Context(), l, 100, g.sleeper(5*time.Millisecond)), nil)
				wantErr(t, p.Flush(t.Context()), nil)
				return func() {
					submitAll(t, p, 100)
					wantErr(t, l.Do(t.Context(), nothing), nil)
					wantErr(t, p.Close(t.Context()), nil)
					wantEqual(t, "tasks started", g.started(), 201)
				}
			})
		})
	}
}

// A crash is what tasks see when one of them ends the call.
type crash struct {
	gauge
	index  atomic.Int64 // of the task that ended the call
	late   atomic.Int64 // tasks that started after that
	causes journal[error]
}

// crashOne runs many tasks through f. One of them ends with fail while the
// others are blocked; those take a while to stop and then end with follow.
func crashOne(ctx context.Context, t *testing.T, f sized, fail func() error, follow func(ctx context.Context) error, opts ...grain.Option) (*crash, ending) {
	t.Helper()
	var (
		c      crash
		failed atomic.Bool
	)
	isVictim := f.victim()
	end := <-begin(func() error {
		return f.run(ctx, 3*f.ceiling+10, func(ctx context.Context, i int) error {
			c.enter()
			defer c.leave()
			if failed.Load() {
				c.late.Add(1)
				wantEqual(t, "a task that starts after the failure has a live context", ctx.Err() == nil, false)
			}
			if isVictim(i) {
				time.Sleep(offBeat)
				c.index.Store(int64(i))
				failed.Store(true)
				return fail()
			}
			if pause(ctx, 10*time.Second) == nil {
				if failed.Load() {
					t.Errorf("item %d was not cancelled", i)
				}
				return nil
			}
			c.causes.add(context.Cause(ctx))
			time.Sleep(time.Second)
			return follow(ctx)
		}, opts...)
	})
	wantEqual(t, "tasks still running when the call ended", c.running(), 0)
	wantAtMost(t, "tasks started after the failure", int(c.late.Load()), f.mostAhead(3*f.ceiling+10))
	return &c, end
}

func boom() error { return errBoom }

func TestFirstErrorCancelsTheRestAndIsReturned(t *testing.T) {
	for name, follow := range map[string]func(context.Context) error{
		"siblings_return_ctx.Err": context.Context.Err,
		"siblings_fail_too":       func(context.Context) error { return errOther },
		"siblings_succeed":        nothing,
	} {
		t.Run(name, func(t *testing.T) {
			eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
				c, end := crashOne(t.Context(), t, f, boom, follow)
				wantReturn(t, end, errBoom)
				if errors.Is(end.err, context.Canceled) || errors.Is(end.err, errOther) {
					t.Errorf("error = %v, want the first one alone", end.err)
				}
				if f.is(indexed) {
					wantIndex(t, end.err, int(c.index.Load()))
				}
				for _, cause := range c.causes.list() {
					wantErr(t, cause, errBoom)
				}
			})
		})
	}
}

func TestErrorOfAnyItemIsNeverLost(t *testing.T) {
	const n = 20
	eachVariant(t, realTime, anyForm, func(t *testing.T, f sized) {
		for _, bad := range []int{0, 1, n / 2, n - 1} {
			// A task's own error may look like a cancellation, or like one of grain's.
			for _, want := range []error{errBoom, context.Canceled, grain.ErrFull} {
				err := f.run(t.Context(), n, func(_ context.Context, i int) error {
					if i == bad {
						return want
					}
					return nil
				})
				wantErr(t, err, want)
			}
		}
	})
}

func TestLaterCancellationDoesNotMaskTheFirstError(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, end := crashOne(ctx, t, f, boom, func(ctx context.Context) error {
			cancel()
			return ctx.Err()
		})
		wantReturn(t, end, errBoom)
	})
}

func TestCancelledCallReportsErrAndCause(t *testing.T) {
	for name, follow := range map[string]func(context.Context) error{
		"tasks_return_ctx.Err": context.Context.Err,
		"tasks_return_cause":   context.Cause,
		"tasks_succeed":        nothing,
	} {
		t.Run(name, func(t *testing.T) {
			eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
				ctx, cancel := context.WithTimeoutCause(t.Context(), offBeat, errOther)
				defer cancel()
				var g gauge
				err := f.run(ctx, 3*f.ceiling+10, func(ctx context.Context, _ int) error {
					g.enter()
					defer g.leave()
					<-ctx.Done()
					time.Sleep(time.Second)
					return follow(ctx)
				})
				wantErr(t, err, context.DeadlineExceeded)
				wantErr(t, err, errOther)
				wantEqual(t, "tasks still running", g.running(), 0)
				wantAtMost(t, "tasks started", g.started(), f.ceiling+f.mostAhead(3*f.ceiling+10))
			})
		})
	}
}

// Whenever the cancellation lands, nil must mean that nothing was left out.
func TestCancellationIsNeverReadAsSuccess(t *testing.T) {
	const n = 40
	eachVariant(t, realTime, anyForm, func(t *testing.T, f sized) {
		for round := range scaled(100) {
			ctx, cancel := context.WithCancel(t.Context())
			var ran atomic.Int64
			err := f.run(ctx, n, func(context.Context, int) error {
				if ran.Add(1) == int64(n-round*7%n) {
					cancel()
				}
				return nil
			})
			cancel()
			if ran.Load() < n {
				wantErr(t, err, context.Canceled)
			}
		}
	})
}

func TestNothingRunsUnderAnEndedContext(t *testing.T) {
	eachVariant(t, bubble, anyForm, func(t *testing.T, f sized) {
		for _, n := range []int{1, 100} {
			var g gauge
			err := f.run(ended(t), n, g.sleeper(0))
			wantErr(t, err, context.Canceled)
			wantErr(t, err, errOther)
			wantEqual(t, "tasks started", g.started(), 0)
		}
	})
}

type contextKey struct{}

func TestTasksSeeTheCallersValuesAndDeadline(t *testing.T) {
	eachSize(t, bubble, anyForm, func(t *testing.T, f sized) {
		ctx := context.WithValue(expiring(t, time.Minute), contextKey{}, "trace")
		err := f.run(ctx, 10, func(ctx context.Context, _ int) error {
			// A pool's tasks get the pool's context, not the submitter's.
			_, hasDeadline := ctx.Deadline()
			wantEqual(t, "has the deadline", hasDeadline, !f.is(pooled))
			wantEqual(t, "has the value", ctx.Value(contextKey{}) == "trace", !f.is(pooled))
			return ctx.Err()
		})
		wantErr(t, err, nil)
	})
}

func TestContextsDerivedByTasksAreCancelledToo(t *testing.T) {
	eachVariant(t, bubble, oneCall, func(t *testing.T, f sized) {
		isVictim := f.victim()
		err := f.run(t.Context(), 4, func(ctx context.Context, i int) error {
			if isVictim(i) {
				time.Sleep(time.Second)
				return errBoom
			}
			child, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			<-child.Done()
			if cause := context.Cause(child); !errors.Is(cause, errBoom) {
				t.Errorf("the derived context ended with %v, want %v", cause, errBoom)
			}
			return child.Err()
		})
		wantErr(t, err, errBoom)
	})
}
