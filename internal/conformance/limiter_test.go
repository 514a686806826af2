package conformance

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// occupy takes n slots of l until release is called.
func occupy(t *testing.T, l *grain.Limiter, n int) (release func()) {
	t.Helper()
	g := newLatch()
	holders := begin(func() error { return callLimiter(t.Context(), l, n, g.wait) })
	g.wantRunning(t, n)
	return func() {
		close(g.release)
		wantEqual(t, "ending of the holders", <-holders, ending{})
	}
}

// mustNotRun is the function of a caller who should be turned away.
func mustNotRun(t *testing.T) func(context.Context) error {
	return func(context.Context) error {
		t.Error("the function of a refused caller ran")
		return nil
	}
}

func TestDoRunsOnTheCallersGoroutineAndReturnsItsError(t *testing.T) {
	l := grain.NewLimiter(grain.Workers(1))
	caller := goroutineID()
	for _, want := range []error{nil, errBoom} {
		err := l.Do(t.Context(), func(context.Context) error {
			wantEqual(t, "goroutine", goroutineID(), caller)
			return want
		})
		wantEqual(t, "error", err, want)
	}
	wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 1, Accepted: 2, Succeeded: 1, Failed: 1})
}

func TestDoPassesPanicAndGoexitThroughAndFreesTheSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1))
		do := func(fn func() error) ending {
			return <-begin(func() error { return l.Do(t.Context(), func(context.Context) error { return fn() }) })
		}
		wantEqual(t, "ending", do(explode), ending{panicked: panicValue})
		wantEqual(t, "ending", do(goexit), ending{exited: true})
		wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 1, Accepted: 2, Failed: 2})
		wantFreeSlots(t, l, 1)
	})
}

func TestLongestWaiterGoesFirst(t *testing.T) {
	for name, opts := range map[string][]grain.Option{"plain": nil, "Rate": {grain.Rate(1, time.Second)}} {
		subBubble(t, name, func(t *testing.T) {
			l := grain.NewLimiter(append(opts, grain.Workers(1))...)
			var (
				order   []int
				callers sync.WaitGroup
			)
			enter := func(i int) {
				wantEqual(t, "error", l.Do(t.Context(), func(context.Context) error {
					order = append(order, i)
					return nil
				}), nil)
			}
			err := l.Do(t.Context(), func(context.Context) error {
				for i := range 10 {
					callers.Go(func() { enter(i) })
					synctest.Wait()
				}
				return nil
			})
			enter(10) // comes straight back, and must not take the slot it has just freed
			callers.Wait()
			wantErr(t, err, nil)
			wantSlice(t, "order", order, upTo(11))
		})
	}
}

func TestLimiterQueueBoundsTheWaiters(t *testing.T) {
	for _, queue := range []int{0, 3} {
		bubble(t, func(t *testing.T) {
			l := grain.NewLimiter(grain.Workers(2), grain.Queue(queue))
			release := occupy(t, l, 2)
			waiters := begin(func() error { return callLimiter(t.Context(), l, queue, succeed) })
			synctest.Wait()
			wantEnded(t, begin(func() error { return l.Do(t.Context(), mustNotRun(t)) }), grain.ErrFull)
			s := l.Stats()
			wantEqual(t, "stats", s, grain.Stats{Limit: 2, Running: 2, Queued: queue, Accepted: s.Accepted, Rejected: 1})
			release()
			wantEnded(t, waiters, nil)
			wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 2, Accepted: uint64(2 + queue), Rejected: 1, Succeeded: uint64(2 + queue)})
		})
	}
}

func TestLimiterQueueHasNoBoundByDefault(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const waiters = 1100 // more than a pool's default
		l := grain.NewLimiter(grain.Workers(1))
		release := occupy(t, l, 1)
		var callers sync.WaitGroup
		for range waiters {
			callers.Go(func() { wantEqual(t, "error", l.Do(t.Context(), nothing), nil) })
		}
		synctest.Wait()
		wantEqual(t, "Queued", l.Stats().Queued, waiters)
		release()
		callers.Wait()
	})
}

func TestTasksWithinALimiterDoNotFillItsQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(1))
		release := occupy(t, l, 1)
		loop := begin(func() error { return grain.For(t.Context(), 10, succeed, grain.Within(l)) })
		wantWaiting(t, loop)
		caller := begin(func() error { return l.Do(t.Context(), nothing) })
		wantWaiting(t, caller)
		release()
		wantEnded(t, caller, nil)
		wantEnded(t, loop, nil)
	})
}

func TestMaxWaitRefusesACaller(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.MaxWait(time.Second))
		release := occupy(t, l, 1)
		start := time.Now()
		wantErr(t, l.Do(t.Context(), mustNotRun(t)), grain.ErrFull)
		wantEqual(t, "wait", time.Since(start), time.Second)

		time.AfterFunc(time.Second-1, release)
		wantErr(t, l.Do(t.Context(), func(ctx context.Context) error { return pause(ctx, time.Minute) }), nil)
		wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 1, Accepted: 2, Rejected: 1, Succeeded: 2})
	})
}

func TestWaiterWhoseContextEndsLeavesTheQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(1))
		release := occupy(t, l, 1)
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errOther)
		defer cancel()
		err := l.Do(ctx, mustNotRun(t))
		wantErr(t, err, context.DeadlineExceeded)
		wantErr(t, err, errOther)

		next := begin(func() error { return l.Do(t.Context(), nothing) })
		wantWaiting(t, next)
		release()
		wantEnded(t, next, nil)
		wantAtRest(t, l.Stats())
	})
}

// Waiters give up at the very instants at which slots are handed to them.
func TestNoSlotIsLostWhenAWaiterLeavesAsItIsLetIn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(2), grain.MaxWait(3*time.Millisecond))
		var (
			g       gauge
			callers sync.WaitGroup
		)
		for c := range 12 {
			callers.Go(func() {
				for i := range scaled(1000) {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+(c+i)%4)*time.Millisecond)
					ran := false
					err := l.Do(ctx, func(context.Context) error {
						ran = true
						g.hold(time.Millisecond)
						return nil
					})
					cancel()
					if refused := errors.Is(err, grain.ErrFull) || errors.Is(err, context.DeadlineExceeded); ran == refused {
						t.Errorf("ran = %v with error %v", ran, err)
					}
					runtime.Gosched()
				}
			})
		}
		callers.Wait()
		wantEqual(t, "callers at once", g.most(), 2)
		wantAtRest(t, l.Stats())
		wantFreeSlots(t, l, 2)
	})
}

// A waiter's channel belongs to the bubble that made it.
func TestOneLimiterServesBubblesOneAfterAnother(t *testing.T) {
	l := grain.NewLimiter(grain.Workers(2))
	for range 2 {
		bubble(t, func(t *testing.T) {
			var g gauge
			wantErr(t, callLimiter(t.Context(), l, 10, g.sleeper(time.Second)), nil)
			wantEqual(t, "tasks started", g.started(), 10)
		})
	}
}
