package conformance

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// The priorities of eight arrivals, of which 3 has none set, and the order in which they are served.
var (
	priorities = []int{0, -1, 5, 0, math.MaxInt, 5, math.MinInt, 0}
	byPriority = []int{4, 2, 5, 0, 3, 7, 1, 6}
)

// arrival returns the context of the ith of those. Its priority replaces an earlier one, and survives derivation.
func arrival(t *testing.T, i int) context.Context {
	if i == 3 {
		return t.Context()
	}
	return context.WithValue(grain.WithPriority(grain.WithPriority(t.Context(), 3), priorities[i]), contextKey{}, i)
}

// noting returns a task that adds i to order.
func noting(order *journal[int], i int) request {
	return func(context.Context) error {
		order.add(i)
		return nil
	}
}

func TestLimiterLetsInHigherPrioritiesFirstAndThenTheOldest(t *testing.T) {
	for name, opts := range map[string][]grain.Option{"plain": nil, "Rate": {grain.Rate(1, time.Second)}} {
		t.Run(name, func(t *testing.T) {
			eachCallersForm(t, anyForm, func(t *testing.T, f form) {
				l := grain.NewLimiter(append(opts, grain.Workers(1))...)
				release := occupy(t, l, 1)
				var (
					order journal[int]
					calls []<-chan ending
				)
				for i := range priorities {
					calls = append(calls, begin(func() error {
						ctx, fn := arrival(t, i), noting(&order, i)
						switch i % 3 {
						case 0:
							return l.Do(ctx, fn)
						case 1:
							return l.DoN(ctx, 2, fn)
						}
						return f.on(ctx, l, 1, func(ctx context.Context, _ int) error { return fn(ctx) })
					}))
					synctest.Wait()
				}
				release()
				for _, call := range calls {
					wantReturn(t, <-call, nil)
				}
				wantSlice(t, "order", order.list(), byPriority)
			})
		})
	}
}

func TestPriorityOrdersThoseWhoWaitForTheRateAlone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Rate(1, time.Second))
		wantErr(t, l.Do(t.Context(), nothing), nil)
		var order journal[int]
		for i := range priorities {
			begin(func() error { return l.Do(arrival(t, i), noting(&order, i)) })
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		wantSlice(t, "order", order.list(), byPriority)
	})
}

func TestUrgentCallerWaitsForOneTaskOfABackgroundCall(t *testing.T) {
	eachCallersForm(t, joinable|perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(2))
		background := begin(func() error {
			return f.on(grain.WithPriority(t.Context(), -1), l, 40, new(gauge).sleeper(time.Second))
		})
		for range 3 {
			time.Sleep(2*time.Second + time.Second/3)
			wantAtMost(t, "wait", timeOf(t, func() error { return l.Do(t.Context(), nothing) }), time.Second)
		}
		wantReturn(t, <-background, nil)
	})
}

func TestRetryKeepsItsPriority(t *testing.T) {
	eachCallersForm(t, retrying, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		var order journal[int]
		urgent := begin(func() error {
			return f.run(grain.WithPriority(t.Context(), 1), 1, failingFirst(1, func(ctx context.Context, _ int) error {
				return noting(&order, 0)(ctx)
			}), grain.Within(l), thrice())
		})
		synctest.Wait()
		release := occupy(t, l, 1)
		plain := begin(func() error { return l.Do(t.Context(), noting(&order, 1)) })
		time.Sleep(time.Minute)
		release()
		wantErr(t, errors.Join((<-urgent).err, (<-plain).err), nil)
		wantSlice(t, "order", order.list(), []int{0, 1})
	})
}

func TestHigherPriorityTakesThePlaceOfTheLowestAndNewest(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(3))
		release := occupy(t, l, 1)
		// A task within the limiter is in no queue that has a bound, so it neither gives a place nor loses one.
		loop := begin(func() error { return grain.For(grain.WithPriority(t.Context(), -9), 1, succeed, grain.Within(l)) })
		var (
			order journal[int]
			calls []<-chan ending
		)
		for i, c := range []struct{ priority, refused int }{{0, -1}, {0, -1}, {1, -1}, {0, 3}, {-1, 4}, {1, 1}, {2, 0}, {1, 7}, {2, 5}} {
			calls = append(calls, begin(func() error { return l.Do(grain.WithPriority(t.Context(), c.priority), noting(&order, i)) }))
			if synctest.Wait(); c.refused >= 0 {
				wantEnded(t, calls[c.refused], grain.ErrFull)
			}
		}
		release()
		wantEnded(t, loop, nil)
		wantSlice(t, "order", order.list(), []int{6, 8, 2})
		wantEqual(t, "stats", l.Stats(), grain.Stats{Limit: 1, Accepted: 5, Rejected: 6, Succeeded: 5})
	})
}

func TestPriorityTakesNothingFromThoseWhoRun(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(0))
		defer occupy(t, l, 1)()
		wantErr(t, l.Do(grain.WithPriority(t.Context(), math.MaxInt), mustNotRun(t)), grain.ErrFull)
	})
}

func TestCallerWhoseContextHasEndedTakesNobodysPlace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Queue(1))
		release := occupy(t, l, 1)
		waiter := begin(func() error { return l.Do(t.Context(), nothing) })
		wantWaiting(t, waiter)
		wantErr(t, l.Do(grain.WithPriority(ended(t), 1), mustNotRun(t)), errOther)
		release()
		wantEnded(t, waiter, nil)
	})
}

func TestPlainPoolRunsByPriorityAndAKeyedPoolDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		create newPool
		want   []int
	}{"Pool": {grain.NewPool[int], byPriority}, "KeyedPool": {newPoolOfDistinctKeys, upTo(len(priorities))}} {
		for _, obstacle := range []string{"worker", "Pause", "Rate"} {
			subBubble(t, name+"/"+obstacle, func(t *testing.T) {
				var order journal[int]
				opts := []grain.Option{grain.Workers(1)}
				if obstacle == "Rate" {
					opts = append(opts, grain.Rate(1, 2*time.Second))
				}
				p := c.create(func(ctx context.Context, i int) error {
					if i >= 0 {
						order.add(i)
					} else if obstacle == "worker" {
						return pause(ctx, time.Second)
					}
					return nil
				}, noFailures[int](t), opts...)
				submitAll(t, p, -1)
				if synctest.Wait(); obstacle == "Pause" {
					p.Pause()
				}
				for i := range priorities {
					wantErr(t, p.Submit(arrival(t, i), i), nil)
					synctest.Wait()
				}
				wantErr(t, p.Close(t.Context()), nil)
				wantSlice(t, "order", order.list(), c.want)
			})
		}
	}
}

func TestFullPoolDropsNothingForAHigherPriority(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		wantErr(t, p.Submit(grain.WithPriority(expiring(t, time.Second), 9), 2), context.DeadlineExceeded)
		g.finish(t, p)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 2, Rejected: 1, Succeeded: 2})
	})
}

func TestFlushWaitsForAnEarlierItemThatLaterOnesOvertake(t *testing.T) {
	bubble(t, func(t *testing.T) {
		p := grain.NewPool(new(gauge).sleeper(time.Second), noFailures[int](t), grain.Workers(1))
		submitAll(t, p, 0, 1)
		flush := begin(func() error { return p.Flush(t.Context()) })
		wantWaiting(t, flush)
		for i, priority := range []int{1, 1, -1} {
			wantErr(t, p.Submit(grain.WithPriority(t.Context(), priority), 2+i), nil)
		}
		wantEqual(t, "time to flush", timeOf(t, func() error { return (<-flush).err }), 4*time.Second)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestCloseThatRunsOutOfTimeReportsItemsOfEveryPriority(t *testing.T) {
	bubble(t, func(t *testing.T) {
		reported := make(tally, len(priorities))
		p := grain.NewPool(func(ctx context.Context, _ int) error { return pause(ctx, time.Minute) }, func(i int, _ error) { reported[i].Add(1) }, grain.Workers(1))
		for i := range priorities {
			wantErr(t, p.Submit(arrival(t, i), i), nil)
		}
		wantErr(t, p.Close(expiring(t, time.Second)), context.DeadlineExceeded)
		reported.wantEachOnce(t)
	})
}
