package conformance

// A Limiter's DoN and Resize.

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// A holder is a call of DoN that keeps its slots until it is released.
type holder struct {
	*latch
	call <-chan ending
}

func hold(ctx context.Context, l *grain.Limiter, n int) holder {
	defer synctest.Wait()
	g := newLatch()
	return holder{g, begin(func() error { return l.DoN(ctx, n, g.held) })}
}

func (h holder) end(t *testing.T) {
	t.Helper()
	close(h.release)
	wantEnded(t, h.call, nil)
}

func TestDoNSpendsABudget(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const mib = 1 << 20
		l := grain.NewLimiter(grain.Workers(256 * mib))
		a, b, c := hold(t.Context(), l, 200*mib), hold(t.Context(), l, 56*mib), hold(t.Context(), l, 1)
		wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 256 * mib, Running: 256 * mib, Queued: 1, Accepted: l.Stats().Accepted})
		b.end(t)
		c.wantRunning(t, 1)
		wantEqual(t, "Running", l.Stats().Running, 200*mib+1)
		a.end(t)
		c.end(t)
		wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 256 * mib, Accepted: 3, Succeeded: 3})
	})
}

func TestDoNCountsUpToTheLargestInt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(math.MaxInt))
		most, one, next := hold(t.Context(), l, math.MaxInt-1), hold(t.Context(), l, 1), hold(t.Context(), l, math.MaxInt)
		wantEqual(t, "Running", l.Stats().Running, math.MaxInt)
		most.end(t)
		next.wantRunning(t, 0)
		one.end(t)
		next.end(t)
	})
}

func TestSmallerCallersDoNotOvertakeDoN(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(4))
		first, large := hold(t.Context(), l, 2), hold(t.Context(), l, 3)
		small := newLatch()
		call := begin(func() error { return f.on(t.Context(), l, 5, small.wait) })
		small.wantRunning(t, 0)
		first.end(t)
		large.wantRunning(t, 1)
		small.wantRunning(t, 1)
		large.end(t)
		small.wantRunning(t, 4)
		close(small.release)
		wantEnded(t, call, nil)
	})
}

func TestCallThatHoldsSlotsDoesNotStarveDoN(t *testing.T) {
	eachForm(t, bubble, joinable|perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(4))
		call := begin(func() error {
			return f.on(t.Context(), l, 200, func(ctx context.Context, i int) error { return pause(ctx, time.Second+time.Duration(i)*ms) })
		})
		time.Sleep(5 * time.Second)
		wantAtMost(t, "wait beside a call of a minute", timeOf(t, func() error { return l.DoN(t.Context(), 4, nothing) }), 5*time.Second)
		wantReturn(t, <-call, nil)
	})
}

func TestThoseBehindDoNMoveUpWhenItLeaves(t *testing.T) {
	for name, c := range map[string]struct {
		patience time.Duration
		option   grain.Option
		want     error
	}{
		"context": {time.Second, grain.Queue(9), context.DeadlineExceeded},
		"MaxWait": {time.Hour, grain.MaxWait(time.Second), grain.ErrFull},
	} {
		subBubble(t, name, func(t *testing.T) {
			l := grain.NewLimiter(grain.Workers(4), c.option)
			first, large := hold(t.Context(), l, 2), hold(expiring(t, c.patience), l, 4)
			time.Sleep(time.Second / 2)
			small := hold(t.Context(), l, 2)
			small.wantRunning(t, 0)
			time.Sleep(time.Second / 2)
			wantEnded(t, large.call, c.want)
			small.wantRunning(t, 1)
			first.end(t)
			small.end(t)
			wantFreeSlots(t, l, 4)
		})
	}
}

func TestHigherPriorityOvertakesDoN(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(4))
		first, large, urgent := hold(t.Context(), l, 2), hold(t.Context(), l, 4), hold(grain.WithPriority(t.Context(), 1), l, 2)
		urgent.wantRunning(t, 1)
		for _, h := range []holder{first, urgent, large} {
			h.end(t)
		}
	})
}

func TestDoNAboveTheLimitRunsAlone(t *testing.T) {
	for name, size := range map[string]grain.Option{"fixed": grain.Workers(4), "self-sized": grain.MaxWorkers(4)} {
		subBubble(t, name, func(t *testing.T) {
			for _, n := range []int{5, math.MaxInt} {
				l := grain.NewLimiter(size)
				before, huge, behind := hold(t.Context(), l, 1), hold(t.Context(), l, n), hold(t.Context(), l, 1)
				huge.wantRunning(t, 0)
				before.end(t)
				huge.wantRunning(t, 1)
				time.Sleep(time.Minute)
				behind.wantRunning(t, 0)
				huge.end(t)
				behind.end(t)
				wantAtRest(t, l.Stats())
			}
		})
	}
}

func TestDoNOfNoSlotsTakesAndLendsNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(0))
		defer occupy(t, l, 1)()
		wantErr(t, l.DoN(t.Context(), 0, func(ctx context.Context) error {
			wantEqual(t, "Running", l.Stats().Running, 1)
			return l.Do(ctx, mustNotRun(t))
		}), grain.ErrFull)
		wantErr(t, l.DoN(ended(t), 0, mustNotRun(t)), errOther)
	})
}

func TestDoNFreesAllItsSlotsHoweverItEnds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(4))
		for name, want := range map[string]ending{"error": {err: errBoom}, "panic": {panicked: panicValue}, "Goexit": {exited: true}} {
			wantEqual(t, "ending", <-begin(func() error {
				return l.DoN(t.Context(), 3, func(context.Context) error { return failings[name]() })
			}), want)
		}
		wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 4, Accepted: 3, Failed: 3})
		wantFreeSlots(t, l, 4)
	})
}

func TestInnerDoNCountsWhatWasLentAndWaitsForTheRest(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(4))
		for _, n := range []int{1, 2, 3, 100} {
			other := hold(t.Context(), l, 2)
			call := begin(func() error {
				return f.on(t.Context(), l, 1, func(ctx context.Context, _ int) error {
					return l.DoN(ctx, n, func(context.Context) error {
						wantEqual(t, "Running", l.Stats().Running, map[int]int{1: 3, 2: 4, 3: 3, 100: 100}[n])
						return nil
					})
				})
			})
			if n > 2 {
				wantWaiting(t, call)
			}
			synctest.Wait()
			other.end(t)
			wantEnded(t, call, nil)
		}
		wantFreeSlots(t, l, 4)
	})
}

func TestDoNLendsAlthoughALargerCallerWaits(t *testing.T) {
	eachCallersForm(t, anyForm, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(4))
		var (
			g     gauge
			large holder
		)
		wantErr(t, l.DoN(t.Context(), 3, func(ctx context.Context) error {
			large = hold(t.Context(), l, 4)
			defer large.wantRunning(t, 0)
			return f.on(ctx, l, 6, g.sleeper(time.Second))
		}), nil)
		wantAtMost(t, "inner tasks at once", g.most(), 3)
		large.end(t)
		wantFreeSlots(t, l, 4)
	})
}

func TestLimiterResizeStartsWaitersAndInterruptsNothing(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		g := newLatch()
		call := begin(func() error { return f.on(t.Context(), l, 30, g.wait) })
		g.wantRunning(t, 1)
		l.Resize(4)
		g.wantRunning(t, 4)
		l.Resize(1)
		l.Resize(4)
		g.wantRunning(t, 4)
		l.Resize(2)
		wantEqual(t, "Limit", l.Stats().Limit, 2)
		for _, want := range []int{3, 2, 2, 2} {
			g.release <- struct{}{}
			g.wantRunning(t, want)
		}
		wantEqual(t, "tasks at once", g.most(), 4)
		l.Resize(3)
		g.wantRunning(t, 3)
		l.Resize(4)
		close(g.release)
		wantEnded(t, call, nil)
	})
}

func TestLimiterResizeFixesASelfSizedLimit(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		for _, workers := range []int{2, 20} { // below and above the ceiling it had
			l := grain.NewLimiter(grain.MaxWorkers(8))
			l.Resize(workers)
			wantEqual(t, "time taken", timeOf(t, func() error {
				return f.on(t.Context(), l, 200, func(ctx context.Context, _ int) error {
					grain.Overloaded(ctx)
					return pause(ctx, 10*ms)
				})
			}), rounds(200, workers, 10*ms))
		}
	})
}

func TestLimiterResizeReconsidersDoN(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(4))
		first, second := hold(t.Context(), l, 3), hold(t.Context(), l, 3)
		l.Resize(6)
		second.wantRunning(t, 1)
		third := hold(t.Context(), l, 5)
		l.Resize(2) // it is above the limit now, so it runs alone
		first.end(t)
		third.wantRunning(t, 0)
		second.end(t)
		third.end(t)
		wantFreeSlots(t, l, 2)
	})
}

func TestWeightsPrioritiesAndResizeRaceWithinTheBound(t *testing.T) {
	const limit = 6
	realTime(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(limit), grain.Queue(3))
		var (
			taken   atomic.Int64
			callers sync.WaitGroup
		)
		for c := range 8 {
			callers.Go(func() {
				for i := range scaled(3000) {
					n := (c + i) % 4
					if c == 0 {
						l.Resize(limit - i%4)
					}
					wantNilOr(t, l.DoN(grain.WithPriority(t.Context(), i%3), n, func(context.Context) error {
						defer taken.Add(-int64(n))
						wantAtMost(t, "slots taken", taken.Add(int64(n)), limit)
						runtime.Gosched()
						return nil
					}), grain.ErrFull)
				}
			})
		}
		callers.Wait()
		s := l.Stats()
		wantAtRest(t, s)
		wantEqual(t, "calls counted", int(s.Accepted+s.Rejected), 8*scaled(3000))
	})
}
