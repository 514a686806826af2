//go:build explore

package limiter

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/grain/grain/internal/explore"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/pace"
	"github.com/grain/grain/internal/sizing"
	"github.com/grain/grain/internal/task"
)

var background = context.Background()

// A checked limiter asserts its bound in every task.
type checked struct {
	Limiter
	bound   int
	running explore.Counter
}

func newChecked(workers int, change func(*Options)) *checked {
	l := &checked{bound: workers}
	opts := Options{Options: sizing.Options{Workers: workers, Fixed: true}, Queue: -1, MaxWait: notify.Forever}
	if change != nil {
		change(&opts)
	}
	l.Init(&opts)
	return l
}

// work is the part of a task in which it uses its n slots itself.
func (l *checked) work(n int) {
	running := l.running.Add(n)
	explore.Assert(running <= l.bound, "%d slots of %d are in use", running, l.bound)
	l.running.Add(-n)
}

// do returns a call of Do whose task works, and may fail only with one of allowed.
func (l *checked) do(ctx context.Context, n int, allowed ...error) func() {
	return func() {
		ran := false
		err := l.Do(ctx, n, func(context.Context) error {
			ran = true
			l.work(n)
			return nil
		})
		expected := err == nil
		for _, target := range allowed {
			expected = expected || errors.Is(err, target)
		}
		explore.Assert(expected && ran == (err == nil), "Do returned %v, and its task ran: %t", err, ran)
	}
}

// around returns a call of Do whose task only calls fn.
func (l *checked) around(fn func(context.Context)) func() {
	return func() {
		err := l.Do(background, 1, func(ctx context.Context) error {
			fn(ctx)
			return nil
		})
		explore.Assert(err == nil, "Do returned %v", err)
	}
}

// rest asserts that all of so many calls are counted, and that every slot is free, and no more.
func (l *checked) rest(calls uint64) {
	explore.Setup(func() {
		s := l.Stats()
		explore.Assert(s.Running == 0 && s.Queued == 0 && s.Accepted == s.Finished() && s.Accepted+s.Rejected == calls,
			"at rest after %d calls: %+v", calls, s)
		explore.AssertIdle()
	})
}

func TestTokenAgainstAWaiter(t *testing.T) {
	explore.All(t, func() {
		l := newChecked(1, nil)
		explore.Together(l.do(background, 1), l.do(background, 1))
		l.rest(2)
	})
}

func TestTokensAgainstStats(t *testing.T) {
	explore.Run(t, 2, 2000, func() {
		l := newChecked(2, nil)
		explore.Together(l.do(background, 1), l.do(background, 1), l.do(background, 2), func() {
			s := l.Stats()
			explore.Assert(s.Running >= 0 && s.Running <= 2 && s.Accepted <= 3, "%+v", s)
		})
		l.rest(3)
	})
}

func TestNoTaskStartsOverALoweredLimit(t *testing.T) {
	explore.Run(t, 2, 2000, func() {
		l := newChecked(2, nil)
		var running explore.Counter
		call := func(after bool) func() {
			return l.around(func(context.Context) {
				n := running.Add(1)
				explore.Assert(!after || n == 1, "started beside another after Resize(1)")
				running.Add(-1)
			})
		}
		var started explore.Counter
		explore.Together(l.around(func(context.Context) {
			running.Add(1)
			started.Add(1)
			running.Add(-1)
		}), func() {
			started.Await(1)
			l.Resize(1)
			explore.Together(call(true), call(true))
		})
		l.rest(3)
	})
}

func TestRaisedLimitStartsWaiters(t *testing.T) {
	explore.Run(t, 2, 2000, func() {
		l := newChecked(1, nil)
		var met explore.Counter
		meet := l.around(func(context.Context) { met.Meet(2) })
		explore.Together(meet, meet, func() { l.Resize(2) })
		l.rest(2)
	})
}

func TestWaiterThatGivesUpLosesNoSlot(t *testing.T) {
	explore.Run(t, 2, 2000, func() {
		l := newChecked(1, nil)
		ctx, cancel := context.WithCancel(background)
		explore.Together(l.do(background, 1), l.do(background, 1), l.do(ctx, 1, context.Canceled), cancel)
		l.rest(3)
	})
}

func TestWaiterWhoseContextHasEndedNeverRuns(t *testing.T) {
	explore.All(t, func() {
		l := newChecked(1, nil)
		ctx, cancel := context.WithCancel(background)
		l.around(func(context.Context) {
			go func() {
				err := l.Do(ctx, 1, func(context.Context) error { return nil })
				explore.Assert(errors.Is(err, context.Canceled), "Do returned %v", err)
			}()
			explore.Settle()
			cancel()
		})()
		explore.Settle()
		l.rest(2)
	})
}

// The second call reuses the waiter of the first, and must not find its answer there.
func TestLateAnswerDoesNotReachTheNextWaiter(t *testing.T) {
	explore.Run(t, 2, 2000, func() {
		l := newChecked(1, nil)
		ctx, cancel := context.WithCancel(background)
		explore.Together(func() {
			l.around(func(context.Context) {
				explore.Settle()
				cancel()
			})()
			l.do(background, 1)()
		}, func() {
			l.do(ctx, 1, context.Canceled)()
			l.do(background, 1)()
		})
		l.rest(4)
	})
}

func TestFullQueueAndMaxWait(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		l := newChecked(1, func(o *Options) { o.Queue, o.MaxWait = 1, time.Second })
		low := l.do(background, 1, task.ErrFull)
		explore.Together(low, low, l.do(task.WithPriority(background, 1), 1, task.ErrFull))
		l.rest(3)
	})
}

func TestDisplacedWaiterHearsAtOnce(t *testing.T) {
	explore.Bounded(t, 2, func() {
		l := newChecked(1, func(o *Options) { o.Queue = 1 })
		l.around(func(context.Context) {
			go l.do(task.WithPriority(background, 1), 1)()
			err := l.Do(background, 1, func(context.Context) error { return nil })
			explore.Assert(errors.Is(err, task.ErrFull), "Do returned %v", err)
		})()
		explore.Settle()
		l.rest(3)
	})
}

func TestSlotIsLentToOneInnerTaskAtATime(t *testing.T) {
	explore.Run(t, 2, 2000, func() {
		l := newChecked(1, nil)
		explore.Together(l.do(background, 1), l.around(func(ctx context.Context) {
			explore.Together(l.do(ctx, 1), l.do(ctx, 1))
		}))
		l.rest(4)
	})
}

// The outer task ends while an inner call asks for its slot, waits for it, or has it.
func TestLendingAgainstTheEndOfTheLender(t *testing.T) {
	body := func(inner int) func() {
		return func() {
			l := newChecked(1, nil)
			var calls sync.WaitGroup
			l.around(func(ctx context.Context) {
				for range inner {
					calls.Go(l.do(ctx, 1))
				}
			})()
			l.do(background, 1)()
			calls.Wait()
			l.rest(uint64(inner) + 2)
		}
	}
	t.Run("one inner call", func(t *testing.T) { explore.All(t, body(1)) })
	t.Run("two inner calls", func(t *testing.T) { explore.Run(t, 2, 2000, body(2)) })
}

func TestRateSpacesStartsAndLeavesNoTimer(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		l := newChecked(1, func(o *Options) { o.Rate = pace.Rate{Starts: 1, Per: time.Second} })
		ctx, cancel := context.WithCancel(background)
		explore.Together(l.do(ctx, 1, context.Canceled), cancel, l.around(func(outer context.Context) {
			l.do(outer, 1)()
			explore.Assert(notify.Now() >= time.Second, "two starts within %v", notify.Now())
		}))
		l.rest(3)
	})
}

func TestWatcherHearsOfAResize(t *testing.T) {
	explore.All(t, func() {
		l := newChecked(1, nil)
		explore.Together(func() { l.Resize(2) }, func() {
			var w Watcher
			signal := notify.NewSignal()
			for l.Watch(&w, signal); l.Limit() < 2; {
				signal.Park(nil, notify.Forever)
			}
			l.Unwatch(&w)
			signal.Clear()
			l.Resize(3)
			explore.Assert(len(signal) == 0, "a signal came after Unwatch")
		})
	})
}

func TestNewcomerOvertakesNoWaiter(t *testing.T) {
	explore.Run(t, 2, 500, func() {
		slots := explore.OneOf(1, 2)
		l := newChecked(slots, nil)
		var served explore.Counter
		held, err := l.Acquire(background, background, new(Client), 0, true)
		explore.NoError(err)
		go func() {
			explore.NoError(l.Do(background, slots, func(context.Context) error {
				served.Add(1)
				return nil
			}))
		}()
		explore.Setup(explore.Settle)
		explore.Together(func() { held.Release(nil) }, l.around(func(context.Context) {
			explore.Assert(served.Load() == 1, "a newcomer went first")
		}))
		explore.Settle()
		l.rest(3)
	})
}

// The inner call gives up while it waits for the loan, or has it and waits for the pace.
func TestBorrowerThatGivesUpLeavesTheSlotToTheNext(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		l := newChecked(1, explore.OneOf(nil, func(o *Options) { o.Rate = pace.Rate{Starts: 1, Per: time.Second} }))
		l.around(func(outer context.Context) {
			ctx, cancel := context.WithCancel(outer)
			explore.Together(l.do(outer, 1), l.do(ctx, 1, context.Canceled), cancel)
			l.do(outer, 1)()
		})()
		l.rest(4)
	})
}

func TestLoweredLimitRisesWhenItsTasksHang(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		l := newChecked(2, func(o *Options) { o.Fixed = false })
		explore.Setup(l.around(func(ctx context.Context) { ctx.Value(task.SizedKey{}).(task.Sized).Overloaded() }))
		explore.Assert(l.Limit() == 1, "a refusal left the limit at %d", l.Limit())
		var met explore.Counter
		meet := l.around(func(context.Context) { met.Meet(2) })
		explore.Together(meet, meet)
		l.rest(3)
	})
}

func TestEveryWayInFollowsTheProcessors(t *testing.T) {
	explore.All(t, func() {
		l := newChecked(100, func(o *Options) { o.Options = sizing.Options{} })
		runtime.GOMAXPROCS(100)
		explore.OneOf(l.do(background, 2), func() { l.Stats() }, func() { l.Watch(new(Watcher), nil) })()
		explore.Assert(l.Limit() == 100, "the limit is %d with 100 processors", l.Limit())
	})
}

func TestInnerCallsThatNeedMoreThanWasLent(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		l := newChecked(3, nil)
		grow := func(ctx context.Context) func() {
			return func() {
				explore.NoError(l.Do(ctx, 1, func(ctx context.Context) error {
					l.do(ctx, 3)()
					return nil
				}))
			}
		}
		l.around(func(ctx context.Context) { explore.Together(grow(ctx), grow(ctx)) })()
		explore.Assert(l.idle == 0, "%d slots count as idle", l.idle)
		l.rest(5)
	})
}
