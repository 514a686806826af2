//go:build explore

// A worker then lingers at an empty queue from its third task on.
//explore:const tinyStride = 4

package sched_test

import (
	"context"
	"errors"
	"io"
	"log"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/explore"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/sched"
)

var (
	background = context.Background()
	errTask    = errors.New("the task failed")
)

func does(fn func()) func(context.Context) error {
	return func(context.Context) error {
		fn()
		return nil
	}
}

func run(body func(*grain.Group), opts ...grain.Option) error {
	return grain.Run(background, func(_ context.Context, g *grain.Group) error {
		body(g)
		return nil
	}, opts...)
}

// meeting starts n tasks that wait for each other, and waits with them: Run's own wait must not be what starts them.
func meeting(g *grain.Group, n int) {
	var met explore.Counter
	for range n {
		g.Go(does(func() { met.Meet(n) }))
	}
	met.Await(n)
}

// The first worker is still a searcher, or has just stopped being one, when the second task comes.
func TestProducerAgainstANewWorker(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		explore.NoError(run(func(g *grain.Group) {
			var met explore.Counter
			g.Go(does(func() { met.Meet(2) }))
			g.Go(does(func() { explore.Setup(func() { met.Meet(2); explore.Settle() }) }))
			met.Await(2)
			explore.Settle()
		}, grain.Workers(2)))
	})
}

func TestProducerAgainstAWorkerThatLingers(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		explore.NoError(run(func(g *grain.Group) {
			var warm, released explore.Counter
			explore.Setup(func() {
				for range 4 {
					g.Go(does(func() {
						if warm.Add(1) == 4 {
							released.Await(1)
						}
					}))
				}
				explore.Settle()
			})
			released.Add(1)
			meeting(g, 2)
		}, grain.Workers(2)))
	})
}

func TestSelfSizedGroupPassesTheProcessorsWhenTasksWait(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		runtime.GOMAXPROCS(1)
		explore.NoError(run(func(g *grain.Group) { meeting(g, 2) }))
	})
}

// Spares are late, and in half of the runs each new worker seems to compete for the processor.
func TestMonitorTakesOverFromLateSpares(t *testing.T) {
	explore.Random(t, 3000, func() {
		runtime.GOMAXPROCS(1)
		crowd := explore.OneOf(func() {}, explore.Crowd)
		explore.NoError(run(func(g *grain.Group) {
			var met explore.Counter
			for range 4 {
				g.Go(does(func() {
					crowd()
					met.Meet(4)
				}))
				explore.Stall(time.Millisecond)
				explore.OneOf(func() {}, explore.Settle)()
			}
			met.Await(4)
		}))
		explore.AssertIdle()
	})
}

// The next producer trusts listed, which must not outlast the work that it stood for.
func TestResizeAgainstTheClaimOfTheLastTask(t *testing.T) {
	explore.Run(t, 2, 500, func() {
		var released, met explore.Counter
		g, meet := newGroup(1), func() { met.Meet(2) }
		explore.Setup(func() {
			g.add(func() { released.Await(1) })
			g.add(meet)
			explore.Settle()
		})
		released.Add(1)
		g.Lock()
		g.Resize(2)
		g.Unlock()
		explore.Setup(func() {
			g.add(meet)
			met.Await(2)
			explore.Settle()
		})
	})
}

// A bareGroup is a queue of functions and their workers, with no form around them to hide a missed wake-up.
type bareGroup struct {
	sched.Group
	tasks queue.Queue[func()]
}

func newGroup(workers int) *bareGroup {
	g, opts, scheduler := new(bareGroup), new(sched.Options), new(sched.Scheduler)
	opts.Workers, opts.Fixed = workers, true
	scheduler.Init(background)
	g.tasks.Init()
	g.Init(scheduler, opts, g, background, background)
	return g
}

func (g *bareGroup) add(fn func()) {
	ticket := g.tasks.Lock()
	*g.tasks.Slot(ticket) = fn
	if g.tasks.Publish(ticket); g.NeedsStaff() {
		g.LockAndStaff()
	}
}

func (g *bareGroup) Work(w *sched.Worker) {
	var r queue.Reader[func()]
	for slot, _ := sched.Claim(w, &g.tasks, &r); slot != nil; slot, _ = sched.Claim(w, &g.tasks, &r) {
		queue.Take(slot)()
	}
}

func (g *bareGroup) Backlog() int  { return g.tasks.Len() }
func (g *bareGroup) Blocked() bool { return false }
func (g *bareGroup) Changed()      {}

// An observer checks that it hears of changes of the limit one at a time, and in order.
type observer struct {
	limits []int
	inside explore.Counter
}

func (o *observer) option() grain.Option {
	return grain.Observe(grain.Observer{Resized: func(from, to int, _ string) {
		explore.Assert(o.inside.Add(1) == 1, "two calls of Resized overlap")
		explore.Assert(len(o.limits) == 0 || from == o.limits[len(o.limits)-1], "told of a change from %d after %v", from, o.limits)
		o.limits = append(o.limits, to)
		o.inside.Add(-1)
	}})
}

type task = func(context.Context) error

func newPool(opts ...grain.Option) *grain.Pool[task] {
	return grain.NewPool(func(ctx context.Context, fn task) error { return fn(ctx) }, func(task, error) {}, opts...)
}

func refused(ctx context.Context) error {
	grain.Overloaded(ctx)
	return nil
}

// producers hands tasks to each form that has a queue, through the function that it gives to body.
var producers = map[string]func(body func(submit func(task)), opts ...grain.Option){
	"Go": func(body func(func(task)), opts ...grain.Option) {
		explore.NoError(run(func(g *grain.Group) { body(g.Go) }, opts...))
	},
	"Group.Submit": func(body func(func(task)), opts ...grain.Option) {
		explore.NoError(run(func(g *grain.Group) {
			body(func(fn task) { explore.NoError(g.Submit(background, fn)) })
		}, opts...))
	},
	"Pool.Submit": func(body func(func(task)), opts ...grain.Option) {
		p := newPool(opts...)
		body(func(fn task) { explore.NoError(p.Submit(background, fn)) })
		explore.NoError(p.Close(background))
	},
	"ForEach": func(body func(func(task)), opts ...grain.Option) {
		explore.NoError(grain.ForEach(background, func(_ context.Context, yield func(task) bool) error {
			body(func(fn task) { yield(fn) })
			return nil
		}, func(ctx context.Context, fn task) error { return fn(ctx) }, opts...))
	},
}

// Nothing finishes to tell the sizer that its lowered limit is too low, so the monitor has to.
func TestLoweredLimitRisesWhenItsTasksHang(t *testing.T) {
	for name, produce := range producers {
		t.Run(name, func(t *testing.T) {
			explore.Random(t, 1000, func() {
				var o observer
				produce(func(submit func(task)) {
					submit(refused)
					time.Sleep(time.Second)
					explore.Settle()
					var met explore.Counter
					submit(does(func() { met.Meet(2) }))
					explore.OneOf(func() {}, explore.Settle)()
					submit(does(func() { met.Meet(2) }))
					met.Await(2)
				}, grain.MaxWorkers(2), grain.Queue(explore.Choose(2)), o.option())
				explore.Assert(len(o.limits) >= 2 && slices.Equal(o.limits[:2], []int{1, 2}), "the limit went to %v", o.limits)
				explore.AssertIdle()
			})
		})
	}
}

func TestMoreProcessorsStartMoreWorkers(t *testing.T) {
	explore.Bounded(t, 0, func() {
		var o observer
		var met explore.Counter
		how := explore.Choose(4)
		explore.Setup(func() {
			p := newPool(o.option(), grain.Queue(how/3))
			if how == 2 {
				explore.NoError(p.TrySubmit(does(func() {})))
				explore.Settle()
				p.Pause()
				explore.NoError(p.TrySubmit(does(func() {})))
				runtime.GOMAXPROCS(65)
				explore.NoError(p.Close(background))
				return
			}
			for range 64 {
				explore.NoError(p.TrySubmit(does(func() { met.Meet(65) })))
				explore.Settle()
			}
			last := func() { explore.NoError(p.Submit(background, does(func() { met.Meet(65) }))) }
			if how == 0 {
				runtime.GOMAXPROCS(65)
				last()
			} else {
				go last()
				explore.Settle()
				runtime.GOMAXPROCS(65)
				explore.Assert(p.Stats().Limit == 65, "Stats does not follow GOMAXPROCS")
				_ = p.TrySubmit(does(func() {})) // any call that meets the old limit looks again
			}
			met.Await(65)
			explore.Settle()
		})
		explore.Assert(slices.Equal(o.limits, []int{65}), "the limit went to %v", o.limits)
	})
}

func TestCloseWaitsForEveryResizeToBeAnnounced(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		var told explore.Counter
		limit := 1
		p := grain.NewPool(func(context.Context, int) error { return nil }, func(int, error) {}, grain.Workers(limit),
			grain.Observe(grain.Observer{Resized: func(from, to int, _ string) {
				explore.Assert(from == limit, "told of a change from %d at a limit of %d", from, limit)
				told.Add(1)
				limit = to
			}}))
		explore.Together(func() { p.Resize(2) }, func() {
			p.Resize(3)
			explore.NoError(p.Close(background))
			explore.Assert(told.Load() > 0, "Close returned before the observer had been told")
		})
		explore.Assert(told.Load() == 2 && p.Stats().Limit == limit, "told of %d changes, the last to %d", told.Load(), limit)
	})
}

// One worker at a time holds the gate, and must pass the search on when it lets go.
func TestGateStrandsNoTask(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		gate := explore.OneOf(grain.Rate(1, time.Second), grain.Within(grain.NewLimiter(grain.Workers(2))))
		explore.NoError(run(func(g *grain.Group) { meeting(g, 2) }, gate, grain.Workers(2)))
	})
}

func TestGateKeepsStartsApart(t *testing.T) {
	explore.Run(t, 0, 2000, func() {
		var started explore.Counter
		began := time.Now()
		explore.NoError(grain.For(background, 3, func(context.Context, int) error {
			n := started.Add(1)
			explore.Assert(time.Since(began) >= time.Duration(n-1)*time.Second, "%d starts within %v", n, time.Since(began))
			return nil
		}, grain.Rate(1, time.Second), grain.Workers(3)))
	})
}

// calls runs n tasks in each form that a caller waits for.
var calls = map[string]func(ctx context.Context, n int, fn func(context.Context, int) error, opts ...grain.Option) error{
	"For": grain.For,
	"Run": func(ctx context.Context, n int, fn func(context.Context, int) error, opts ...grain.Option) error {
		return grain.Run(ctx, func(_ context.Context, g *grain.Group) error {
			for i := range n {
				g.Go(func(ctx context.Context) error { return fn(ctx, i) })
			}
			return nil
		}, opts...)
	},
	"ForEach": func(ctx context.Context, n int, fn func(context.Context, int) error, opts ...grain.Option) error {
		return grain.ForEach(ctx, grain.FromSlice([]int{0, 1, 2, 3, 4, 5}[:n]), fn, opts...)
	},
}

func TestFailureStopsTheCallBeforeItFreesTheSlot(t *testing.T) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			explore.Run(t, 1, 500, func() {
				l := grain.NewLimiter(grain.Workers(1))
				err := call(background, 2, func(ctx context.Context, i int) error {
					explore.Assert(i == 0 || name != "For" && ctx.Err() != nil, "an item started as if nothing had failed")
					explore.Setup(explore.Settle)
					return errTask
				}, explore.OneOf([]grain.Option{grain.Within(l)}, []grain.Option{grain.Workers(1), grain.Retry(1, 0, 0)})...)
				explore.Assert(errors.Is(err, errTask), "it returned %v", err)
				explore.Assert(l.Stats().Running == 0, "a slot is still taken")
			})
		})
	}
}

// Whatever the options and whatever goes wrong, a call keeps to its bound, tells the truth and leaves nothing.
func TestAnyMixOfOptionsAndEndings(t *testing.T) {
	defer log.SetOutput(log.Writer())
	log.SetOutput(io.Discard) // a clock that jumps makes panics overdue
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			explore.Random(t, 4000, func() {
				runtime.GOMAXPROCS(1 + explore.Choose(2))
				ctx, cancel := context.WithCancel(background)
				defer cancel()
				l := grain.NewLimiter(explore.OneOf(grain.Workers(2), grain.MaxWorkers(2)))
				opts := []grain.Option{explore.OneOf(grain.Workers(2), grain.MaxWorkers(2), grain.Within(l))}
				for _, option := range []grain.Option{
					grain.KeepGoing(), grain.Rate(1, time.Millisecond), grain.Retry(2, 0, 0), grain.Retry(2, time.Second, time.Second), new(observer).option(),
				} {
					if explore.Choose(4) == 0 {
						opts = append(opts, option)
					}
				}
				var running, succeeded explore.Counter
				var cancelled, panicked bool
				defer func() {
					explore.Assert((recover() != nil) == panicked, "a task panicked: %t, but not so the caller", panicked)
					explore.Assert(running.Load() == 0 && l.Stats().Running == 0, "a task has outlived the call")
					explore.AssertIdle()
				}()
				err := call(ctx, 4, func(ctx context.Context, _ int) error {
					explore.Assert(running.Add(1) <= 2, "more tasks run than the limit")
					defer running.Add(-1)
					switch explore.Choose(12) {
					case 0, 1:
						return errTask
					case 2:
						cancelled = true
						cancel()
					case 3:
						panicked = true
						panic(errTask)
					case 4:
						grain.Overloaded(ctx)
					case 5, 6:
						time.Sleep(time.Millisecond)
					case 7:
						if err := grain.For(ctx, 2, func(context.Context, int) error { return nil }); err != nil {
							return err
						}
					}
					succeeded.Add(1)
					return nil
				}, opts...)
				all := succeeded.Load() == 4
				explore.Assert(err == nil && all || errors.Is(err, errTask) && !all || errors.Is(err, context.Canceled) && cancelled,
					"it returned %v after %d of 4 successes", err, succeeded.Load())
			})
		})
	}
}

func TestLoopsNestOnOneSlot(t *testing.T) {
	explore.Random(t, 1000, func() {
		within := grain.Within(grain.NewLimiter(grain.Workers(1)))
		var running explore.Counter
		explore.NoError(grain.For(background, 2, func(ctx context.Context, _ int) error {
			return grain.For(ctx, 2, func(context.Context, int) error {
				explore.Assert(running.Add(1) == 1, "two tasks run on one slot")
				running.Add(-1)
				return nil
			}, within)
		}, within))
	})
}

func TestRetryAgainstAWorkerThatLeaves(t *testing.T) {
	explore.Run(t, 0, 4000, func() {
		pause := time.Duration(explore.Choose(2)) * time.Second
		opts := [][]grain.Option{{grain.Workers(2)}, {grain.Within(grain.NewLimiter(grain.Workers(1)))}}[explore.Choose(2)]
		var attempts explore.Counter
		explore.NoError(grain.For(background, 2, func(ctx context.Context, _ int) error {
			if attempts.Add(1); grain.Attempt(ctx) == 1 {
				return errTask
			}
			return nil
		}, append(opts, grain.Retry(2, pause, pause))...))
		explore.Assert(attempts.Load() == 4, "%d attempts, want 4", attempts.Load())
	})
}

func TestCancellationAgainstAPause(t *testing.T) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			explore.Run(t, map[string]int{"For": 1, "Run": 1}[name], 1000, func() {
				ctx, cancel := context.WithCancel(background)
				err := call(ctx, 1, func(context.Context, int) error {
					go cancel()
					return errTask
				}, grain.Retry(2, time.Hour, time.Hour))
				explore.Assert(errors.Is(err, errTask), "it returned %v", err)
				explore.AssertIdle()
			})
		})
	}
}

func TestRetryThatFallsDueInAPausedPoolWaits(t *testing.T) {
	explore.Bounded(t, 1, func() {
		var released, attempts explore.Counter
		p := newPool(grain.Workers(2), grain.Retry(2, 0, 0))
		explore.Setup(func() {
			explore.NoError(p.TrySubmit(does(func() { released.Await(1) })))
			explore.NoError(p.TrySubmit(func(context.Context) error {
				attempts.Add(1)
				released.Await(2)
				return errTask
			}))
			explore.Settle()
		})
		released.Add(1)
		explore.Together(func() {
			p.Pause()
			released.Add(1)
		})
		explore.Settle()
		explore.Assert(attempts.Load() == 1, "a retry started in a paused pool")
		explore.Setup(func() { explore.NoError(p.Close(background)) })
	})
}

func TestLoopThatOutlivesItsWorkerStops(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		explore.NoError(run(func(g *grain.Group) {
			g.Go(func(ctx context.Context) error {
				go func() {
					err := grain.For(ctx, 2, func(ctx context.Context, i int) error {
						explore.Assert(i == 0, "an item started after its context had ended")
						<-ctx.Done()
						return nil
					}, grain.MaxWorkers(1))
					explore.Assert(errors.Is(err, context.Canceled), "For returned %v", err)
				}()
				return nil
			})
		}))
	})
}

func TestLocalValuesComeBackFromEveryKindOfTask(t *testing.T) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			explore.Random(t, 100, func() {
				made := 0
				local := grain.NewLocal(func() int { made++; return made })
				option := explore.OneOf(grain.Workers(1), grain.Within(grain.NewLimiter(grain.Workers(1))))
				for range 2 {
					explore.NoError(call(background, 2, func(ctx context.Context, _ int) error {
						explore.Assert(local.Get(ctx) == 1, "a second value was made for one task at a time")
						return nil
					}, option))
				}
			})
		})
	}
}

// Two streams under a ceiling of 1 share four tasks. The second needs a place that the first gives up.
func TestPlaceInAFamilyReachesAnotherScheduler(t *testing.T) {
	explore.Random(t, 1000, func() {
		var running, holding, met explore.Counter
		each := func(ctx context.Context, n int, fn func()) error {
			return calls["ForEach"](ctx, n, func(context.Context, int) error {
				explore.Assert(running.Add(1) <= 4, "more than four innermost tasks run")
				defer running.Add(-1)
				fn()
				return nil
			})
		}
		explore.NoError(grain.For(background, 1, func(ctx context.Context, _ int) error {
			return grain.For(ctx, 2, func(ctx context.Context, i int) error {
				if i == 0 {
					return each(ctx, 3, func() { holding.Meet(3); met.Await(1) })
				}
				holding.Await(3)
				return each(ctx, 2, func() { met.Meet(2) })
			})
		}, grain.MaxWorkers(1)))
	})
}
