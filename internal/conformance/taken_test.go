package conformance

// What grain has taken, it hands to the user's function or to Discard, and it takes little.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// eachStop runs test with each way in which a task can end its call.
func eachStop(t *testing.T, test func(ctx context.Context, t *testing.T, stop func() error)) {
	for name, fail := range failings {
		subBubble(t, name, func(t *testing.T) { test(t.Context(), t, fail) })
	}
	subBubble(t, "cancel", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		test(ctx, t, func() error { cancel(); return nil })
	})
}

// ungated are options under which no task waits for leave to start.
var ungated = map[string][]grain.Option{
	"default":  nil,
	"Workers1": {grain.Workers(1)},
	"Queue":    {grain.Workers(3), grain.Queue(20)},
	"runner":   {grain.Workers(3), grain.Retry(1, 0, 0), grain.Timeout(time.Minute)},
}

func TestEveryTaskThatAGroupAcceptedRuns(t *testing.T) {
	for name, opts := range ungated {
		t.Run(name, func(t *testing.T) {
			eachStop(t, func(ctx context.Context, t *testing.T, stop func() error) {
				var accepted, ran atomic.Int64
				work := func(ctx context.Context) error {
					ran.Add(1)
					return pause(ctx, time.Minute)
				}
				end := <-begin(func() error {
					return grain.Run(ctx, func(ctx context.Context, g *grain.Group) error {
						g.Go(func(context.Context) error { return after(offBeat, stop)() })
						for g.Submit(ctx, work) == nil {
							accepted.Add(1)
						}
						for range 100 {
							g.Go(work)
						}
						return nil
					}, opts...)
				})
				wantEqual(t, "the call succeeded", end == ending{}, false)
				wantEqual(t, "tasks run", ran.Load(), accepted.Load()+100)
			})
		})
	}
}

func TestLateTaskThatNeedNotWaitForItsLimiterRuns(t *testing.T) {
	bubble(t, func(t *testing.T) {
		results := make(chan int)
		wantErr(t, grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
			g.Go(func(context.Context) error { <-results; return nil })
			g.Go(func(context.Context) error { return errBoom })
			<-ctx.Done()
			g.Go(func(context.Context) error { close(results); return nil })
			return nil
		}, grain.Within(grain.NewLimiter(grain.Workers(3)))), errBoom)
	})
}

// A route is stages that pass items on unchanged.
type route = func(in grain.Stream[int]) grain.Stream[int]

func batched(size int, wait time.Duration) route {
	return func(in grain.Stream[int]) grain.Stream[int] { return grain.Flatten(grain.Batch(in, size, wait)) }
}

// routes run no function of the user's.
var routes = map[string]route{
	"direct":     func(in grain.Stream[int]) grain.Stream[int] { return in },
	"Batch":      batched(7, 0),
	"TimedBatch": batched(7, ms),
	"Merge":      func(in grain.Stream[int]) grain.Stream[int] { return grain.Merge(counting(0), in) },
	"all": func(in grain.Stream[int]) grain.Stream[int] {
		return batched(3, 0)(grain.Merge(grain.Flatten(grain.Flatten(grain.Batch(grain.Batch(grain.Merge(in), 4, ms), 2, 0)))))
	},
}

// A sink calls fn for the items of a stream.
type sink = func(ctx context.Context, in grain.Stream[int], fn task, opts ...grain.Option) error

var sinks = map[string]sink{
	"ForEach": grain.ForEach[int],
	"Pipe": func(ctx context.Context, in grain.Stream[int], fn task, opts ...grain.Option) error {
		_, err := grain.Pipe(in, echoing(fn), opts...).Collect(ctx)
		return err
	},
}

// eachRoute runs test with every sink behind every route.
func eachRoute(t *testing.T, test func(t *testing.T, drain sink)) {
	for routeName, through := range routes {
		for sinkName, drain := range sinks {
			t.Run(routeName+"/"+sinkName, func(t *testing.T) {
				test(t, func(ctx context.Context, in grain.Stream[int], fn task, opts ...grain.Option) error {
					return drain(ctx, through(in), fn, opts...)
				})
			})
		}
	}
}

func filled(n int) chan int {
	jobs := make(chan int, n)
	for i := range n {
		jobs <- i
	}
	return jobs
}

// stoppingAt returns a task that calls seen and takes a while. That of one item then stops the call.
func stoppingAt(item int, stop func() error, seen func(int)) task {
	return func(ctx context.Context, i int) error {
		seen(i)
		time.Sleep(10 * ms)
		return at(item, stop)(ctx, i)
	}
}

func TestEveryJobTakenFromAChannelRuns(t *testing.T) {
	eachRoute(t, func(t *testing.T, drain sink) {
		for name, opts := range ungated {
			t.Run(name, func(t *testing.T) {
				eachStop(t, func(ctx context.Context, t *testing.T, stop func() error) {
					var ran journal[int]
					jobs := filled(1000)
					end := <-begin(func() error { return drain(ctx, grain.FromChan(jobs), stoppingAt(30, stop, ran.add), opts...) })
					wantEqual(t, "the call succeeded", end == ending{}, false)
					wantSlice(t, "jobs run", slices.Sorted(slices.Values(ran.list())), upTo(cap(jobs)-len(jobs)))
					wantAtMost(t, "jobs taken", cap(jobs)-len(jobs), 30+3*defaultCeiling())
				})
			})
		}
	})
}

func TestEveryJobTakenFromAChannelReachesALoopThatIsCancelled(t *testing.T) {
	for name, through := range routes {
		subBubble(t, name, func(t *testing.T) {
			jobs, got := filled(1000), 0
			wantErr(t, through(grain.FromChan(jobs))(expiring(t, offBeat), func(int) bool {
				got++
				time.Sleep(100 * ms)
				return true
			}), context.DeadlineExceeded)
			wantEqual(t, "jobs delivered", got, cap(jobs)-len(jobs))
		})
	}
}

func TestSlowTasksAreTakenOneAhead(t *testing.T) {
	for _, f := range formsNamed("GroupSubmit", "Pipe", "UnorderedPipe", "ForEach") {
		for _, s := range sizes() {
			subBubble(t, f.name+"/"+s.name, func(t *testing.T) {
				var g gauge
				watch, last := lastStats()
				err := f.run(expiring(t, 3*offBeat), 10_000, g.sleeper(time.Second), append(s.options(), watch)...)
				wantErr(t, err, context.DeadlineExceeded)
				wantAtRest(t, *last)
				wantAtMost(t, "items accepted in four rounds", int(last.Accepted), 4*s.ceiling+1)
				wantAtMost(t, "items dropped at the limiter", int(last.Accepted)-g.started(), 1)
			})
		}
	}
}

func TestEveryResultReachesALaterFunctionOrDiscard(t *testing.T) {
	eachRoute(t, func(t *testing.T, drain sink) {
		for name, opts := range map[string][]grain.Option{"default": nil, "Queue": ungated["Queue"], "Rate": {grain.Rate(1, ms), grain.Queue(5)}} {
			t.Run(name, func(t *testing.T) {
				eachStop(t, func(ctx context.Context, t *testing.T, stop func() error) {
					var l ledger
					files := grain.Pipe(counting(1000), l.making(succeed), grain.Queue(50), grain.Discard(func(i int) {
						time.Sleep(ms)
						l.discarded.add(i)
					}))
					<-begin(func() error { return drain(ctx, files, stoppingAt(30, stop, l.delivered.add), opts...) })
					made, accounted := l.balance()
					wantSlice(t, "results used or discarded", accounted, made)
				})
			})
		}
	})
}

func TestEveryResultReachesALoopThatLeavesOrDiscard(t *testing.T) {
	for name, through := range routes {
		t.Run(name, func(t *testing.T) {
			eachStop(t, func(ctx context.Context, t *testing.T, stop func() error) {
				var l ledger
				files := grain.Pipe(counting(1000), l.making(succeed), grain.Discard(l.discarded.add))
				use := stoppingAt(30, stop, l.delivered.add)
				<-begin(func() error { return through(files)(ctx, func(i int) bool { return use(ctx, i) == nil }) })
				made, accounted := l.balance()
				wantSlice(t, "results used or discarded", accounted, made)
			})
		})
	}
}

func TestEveryResultIsAccountedForWhenItsSourceCrashes(t *testing.T) {
	eachRoute(t, func(t *testing.T, drain sink) {
		eachStop(t, func(ctx context.Context, t *testing.T, stop func() error) {
			var l ledger
			files := grain.Pipe(thenFail(30, after(offBeat, stop)), l.making(succeed), grain.Discard(l.discarded.add))
			<-begin(func() error { return drain(ctx, files, stoppingAt(-1, nil, l.delivered.add)) })
			made, accounted := l.balance()
			wantSlice(t, "results used or discarded", accounted, made)
		})
	})
}

func TestEveryJobRunsWhenItsSourceCrashes(t *testing.T) {
	eachRoute(t, func(t *testing.T, drain sink) {
		eachStop(t, func(ctx context.Context, t *testing.T, stop func() error) {
			runs := make(tally, 30)
			<-begin(func() error { return drain(ctx, thenFail(len(runs), stop), runs.count) })
			runs.wantEachOnce(t)
		})
	})
}

// leavingOut streams 0 to n-1, but for item 3, which fails with bad.
func leavingOut(n int, bad error) grain.Stream[int] {
	return grain.Pipe(counting(n), echoing(func(ctx context.Context, i int) error {
		return errors.Join(pause(ctx, ms), at(3, func() error { return bad })(ctx, i))
	}), grain.KeepGoing())
}

func TestSavedErrorsStopNoOtherStream(t *testing.T) {
	eachRoute(t, func(t *testing.T, drain sink) {
		bubble(t, func(t *testing.T) {
			var g gauge
			err := drain(t.Context(), grain.Merge(routes["all"](leavingOut(10, errBoom)), leavingOut(500, errOther)), g.sleeper(0))
			wantErr(t, err, errBoom)
			wantErr(t, err, errOther)
			wantEqual(t, "items", g.started(), 508)
		})
	})
}

func TestSavedErrorsSurviveALaterFailure(t *testing.T) {
	for name, between := range map[string]route{
		"nothing": routes["direct"],
		"Pipe":    func(in grain.Stream[int]) grain.Stream[int] { return grain.Pipe(in, echo) },
		"users_stage": func(in grain.Stream[int]) grain.Stream[int] {
			return func(ctx context.Context, yield func(int) bool) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				if err := in(ctx, func(i int) bool { return yield(i) }); err != nil {
					return fmt.Errorf("reading: %w", err)
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, drain sink) {
				bubble(t, func(t *testing.T) {
					err := drain(t.Context(), between(leavingOut(100_000, errOther)), at(300, boom))
					wantErr(t, err, errBoom)
					wantErr(t, err, errOther)
					wantIndex(t, err, 299)
					wantEqual(t, "a cancellation is in it", errors.Is(err, context.Canceled), false)
				})
			})
		})
	}
}

func TestSavedErrorsSurviveACancellation(t *testing.T) {
	eachRoute(t, func(t *testing.T, drain sink) {
		bubble(t, func(t *testing.T) {
			err := drain(expiring(t, 10*ms+1), leavingOut(100_000, errOther), succeed)
			wantErr(t, err, context.DeadlineExceeded)
			wantErr(t, err, errOther)
		})
	})
}

func TestAbortedCloseReportsEachKeyInOrder(t *testing.T) {
	for name, opts := range map[string][]grain.Option{"plain": nil, "Retry": {thrice()}, "Rate": {grain.Rate(1, time.Minute)}} {
		subBubble(t, name, func(t *testing.T) {
			var saved [3]journal[int]
			p := grain.NewKeyedPool(hundreds, func(ctx context.Context, i int) error {
				if i >= 100 {
					time.Sleep(time.Second) // is slow to stop
					return errors.Join(pause(ctx, time.Minute), errBoom)
				}
				return errBoom
			}, func(i int, _ error) { saved[hundreds(i)].add(i % 100) }, opts...)
			submitAll(t, p, upTo(300)...)
			synctest.Wait()
			wantErr(t, p.Close(expiring(t, ms)), context.DeadlineExceeded)
			for key := range saved {
				wantSlice(t, "items of a key", saved[key].list(), upTo(100))
			}
		})
	}
}

func TestDiscardGetsWhatFlattenHasNotPassedOn(t *testing.T) {
	for name, through := range routes {
		subBubble(t, name, func(t *testing.T) {
			var l ledger
			pages := grain.Pipe(counting(20), func(_ context.Context, i int) ([]int, error) {
				page := upTo(5*i + 5)[5*i:]
				for _, row := range page {
					l.made.add(row)
				}
				return page, nil
			}, grain.Discard(func(rest []int) {
				for _, row := range rest {
					l.discarded.add(row)
				}
			}))
			wantErr(t, through(grain.Flatten(pages))(t.Context(), func(row int) bool { l.delivered.add(row); return row < 31 }), nil)
			made, accounted := l.balance()
			wantSlice(t, "rows used or discarded", accounted, made)
		})
	}
}
