package conformance

// Budgets that nest, and slots that are lent to a pool or a group.

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func TestBudgetHoldsUnderWithin(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		var g gauge
		l := grain.NewLimiter(grain.Workers(256 << 20))
		wantErr(t, f.on(t.Context(), l, 100, func(ctx context.Context, _ int) error {
			return l.DoN(ctx, 60<<20, func(context.Context) error { g.hold(time.Second); return nil })
		}), nil)
		wantEqual(t, "tasks at once", g.most(), 4)
	})
}

// The outer slot is lent to nobody once the first task has ended, but it waits all the same.
func TestInnerCallMayNeedTheSlotsOfThoseWhoWaitForIt(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(4))
		wantErr(t, l.Do(t.Context(), func(ctx context.Context) error {
			return f.on(ctx, l, 3, func(ctx context.Context, i int) error {
				time.Sleep(time.Duration(1+i) * time.Second)
				return l.DoN(ctx, 4, sleepFor(ms))
			})
		}), nil)
		wantFreeSlots(t, l, 4)
	})
}

func TestTaskThatWaitsForAPoolLendsItItsSlot(t *testing.T) {
	for name, wait := range map[string]func(*grain.Pool[int], context.Context) error{
		"Submit": func(*grain.Pool[int], context.Context) error { return nil },
		"Flush":  (*grain.Pool[int]).Flush,
		"Idle":   (*grain.Pool[int]).Idle,
	} {
		t.Run(name, func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) {
				var g gauge
				l := grain.NewLimiter(grain.Workers(3))
				p := create(g.sleeper(3*ms), noFailures[int](t), grain.Within(l), grain.Queue(1))
				wantErr(t, callLimiter(t.Context(), l, 200, func(ctx context.Context, i int) error {
					defer g.hold(ms)
					return errors.Join(p.Submit(ctx, i), wait(p, ctx))
				}), nil)
				wantErr(t, l.Do(t.Context(), p.Close), nil)
				wantEqual(t, "tasks run", g.started(), 400)
				wantAtMost(t, "tasks at once", g.most(), 3)
				wantFreeSlots(t, l, 3)
			})
		})
	}
}

func TestTaskThatWaitsForAGroupLendsItItsSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var tasks gauge
		l := grain.NewLimiter(grain.Workers(3))
		wantErr(t, grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
			return callLimiter(ctx, l, 200, func(ctx context.Context, _ int) error {
				defer tasks.hold(ms)
				return g.Submit(ctx, func(context.Context) error { tasks.hold(3 * ms); return nil })
			})
		}, grain.Within(l)), nil)
		wantEqual(t, "tasks run", tasks.started(), 400)
		wantAtMost(t, "tasks at once", tasks.most(), 3)
	})
}

func TestPoolsTaskMayNeedTheSlotsOfThoseWhoFlush(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(256))
		p := grain.NewPool(func(ctx context.Context, _ int) error { return l.DoN(ctx, 100, sleepFor(ms)) }, noFailures[int](t), grain.Within(l))
		wantErr(t, grain.For(t.Context(), 10, func(ctx context.Context, i int) error {
			return l.DoN(ctx, 100, func(ctx context.Context) error {
				time.Sleep(ms)
				err := p.Submit(ctx, i)
				time.Sleep(ms) // the pool takes a slot of its own meanwhile
				return errors.Join(err, p.Flush(ctx))
			})
		}), nil)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "slots in use", l.Stats().Running, 0)
	})
}

func TestLenderMayEndWhileItsGoroutineWaitsForTheSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1))
		p := grain.NewPool(new(gauge).sleeper(time.Second), noFailures[int](t), grain.Within(l), grain.Queue(1))
		var submit <-chan ending
		wantErr(t, l.Do(t.Context(), func(ctx context.Context) error {
			submit = begin(func() error { return errors.Join(p.Submit(ctx, 0), p.Submit(ctx, 1), p.Submit(ctx, 2)) })
			time.Sleep(1500 * ms)
			return nil
		}), nil)
		wantReturn(t, <-submit, nil)
		wantErr(t, p.Close(t.Context()), nil)
		wantFreeSlots(t, l, 1)
	})
}

func TestStuckKeyRefusesNoOther(t *testing.T) {
	for name, opts := range map[string]func() []grain.Option{
		"default": func() []grain.Option { return nil },
		"Workers": func() []grain.Option { return []grain.Option{grain.Workers(2)} },
		"Within":  func() []grain.Option { return []grain.Option{grain.Within(grain.NewLimiter(grain.Workers(2)))} },
		"Retry": func() []grain.Option {
			return []grain.Option{grain.Workers(1), grain.Retry(2, time.Minute, time.Minute)}
		},
	} {
		subBubble(t, name, func(t *testing.T) {
			var healthy gauge
			p := grain.NewKeyedPool(identity, func(ctx context.Context, key int) error {
				switch {
				case key > 0:
					healthy.hold(ms)
				case name == "Retry":
					return errBoom
				default:
					<-ctx.Done()
				}
				return nil
			}, func(int, error) {}, opts()...)
			for err := error(nil); err == nil; {
				err = p.TrySubmit(0)
			}
			stuck := begin(func() error { return p.Submit(t.Context(), 0) })
			for key := 1; key <= 10; key++ {
				synctest.Wait()
				wantErr(t, p.TrySubmit(key), nil)
				wantErr(t, p.Submit(expiring(t, time.Second), key), nil) // waits for its own key only
				time.Sleep(2 * ms)
			}
			wantEqual(t, "items of other keys", healthy.started(), 20)
			wantErr(t, p.Close(ended(t)), context.Canceled)
			wantEnded(t, stuck, grain.ErrClosed)
		})
	}
}

func TestPanicInResizedLeavesNoLockHeld(t *testing.T) {
	eachResizable(t, bubble, func(t *testing.T, create func(...grain.Option) resizable) {
		r := create(grain.Observe(grain.Observer{Resized: func(int, int, string) { panic(errBoom) }}))
		for size := 1; size <= 2; size++ {
			wantEqual[any](t, "panic", (<-begin(func() error { r.Resize(size); return nil })).panicked, errBoom)
			wantEqual(t, "limit", r.Stats().Limit, size)
		}
	})
}

func TestStatsCountWhatHappenedWithinALimiter(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		l := grain.NewLimiter(grain.Workers(8))
		p := create(new(gauge).sleeper(time.Second), noFailures[int](t), grain.Within(l))
		submitAll(t, p, upTo(9)...)
		synctest.Wait()
		l.Resize(1)
		wantEqual(t, "pool", p.Stats(), grain.Stats{Limit: 1, Running: 8, Queued: 1, Accepted: 9})
		p.Pause()
		time.Sleep(time.Minute)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "limiter", l.Stats(), grain.Stats{Limit: 1, Accepted: 9, Succeeded: 9})
	})
}
