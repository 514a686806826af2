package conformance

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

// A report is one call of Observer.Done.
type report struct {
	waited, ran time.Duration
	err         error
}

type reports struct{ journal[report] }

func (r *reports) observe() grain.Option {
	return grain.Observe(grain.Observer{Done: func(waited, ran time.Duration, err error) { r.add(report{waited, ran, err}) }})
}

// want fails unless these were reported in this order, each with an error that matches.
func (r *reports) want(t *testing.T, want ...report) {
	t.Helper()
	if got := r.list(); !slices.EqualFunc(got, want, func(got, want report) bool {
		return got.waited.Round(10*ms) == want.waited && got.ran == want.ran && errors.Is(got.err, want.err)
	}) {
		t.Errorf("reports = %v, want %v", got, want)
	}
}

func TestDoneHasTheWaitTheRunningTimeAndTheError(t *testing.T) {
	const s = time.Second
	for name, size := range map[string]func() grain.Option{
		"Workers": func() grain.Option { return grain.Workers(1) },
		"Within":  func() grain.Option { return grain.Within(grain.NewLimiter(grain.Workers(1))) },
		"Rate":    func() grain.Option { return grain.Rate(1, 2*s) },
	} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, perItem, func(t *testing.T, f form) {
				if name == "Within" && !f.is(joinable) {
					return
				}
				var r reports
				opts := f.keepingOn(size(), r.observe())
				if f.is(taking) {
					opts = append(opts, grain.Queue(3)) // so that all are accepted at once
				}
				time.Sleep(time.Minute)
				start := time.Now()
				err := f.run(t.Context(), 3, func(context.Context, int) error {
					if time.Sleep(2 * s); time.Since(start).Round(s) == 4*s {
						return errBoom
					}
					return nil
				}, opts...)
				wantErr(t, err, errBoom)
				r.want(t, report{0, 2 * s, nil}, report{2 * s, 2 * s, errBoom}, report{4 * s, 2 * s, nil})
			})
		})
	}
}

func TestWaitRunsFromAcceptance(t *testing.T) {
	for _, s := range services {
		subBubble(t, s.name, func(t *testing.T) {
			var r reports
			serve := s.open(t, grain.Workers(1), r.observe())
			var clients sync.WaitGroup
			for range 2 {
				time.Sleep(20 * time.Second)
				clients.Go(func() { backlog(t, serve, 1, 1, sleepFor(time.Minute)) })
			}
			clients.Wait()
			synctest.Wait()
			r.want(t, report{0, time.Minute, nil}, report{40 * time.Second, time.Minute, nil})
		})
	}
}

func TestDoneFollowsEachAttemptAndLeavesThePauseOut(t *testing.T) {
	const s = time.Second
	eachForm(t, bubble, retrying, func(t *testing.T, f form) {
		// The first item is due again after 3 s, and the second keeps the worker until 11 s.
		var r reports
		isFirst := firstToStart()
		wantErr(t, f.run(t.Context(), 2, func(ctx context.Context, i int) error {
			switch {
			case !isFirst(i):
				return pause(ctx, 10*s)
			case grain.Attempt(ctx) == 1:
				return after(s, func() error { return again(2 * s) })()
			}
			return nil
		}, grain.Workers(1), thrice(), r.observe()), nil)
		r.want(t, report{0, s, errFlaky}, report{s, 10 * s, nil}, report{8 * s, 0, nil})
	})
}

func TestDoneIsCalledOnceForEachTaskThatRanAndBeforeTheReturn(t *testing.T) {
	eachSize(t, bubble, perItem, func(t *testing.T, f sized) {
		for _, ctx := range []context.Context{expiring(t, offBeat), t.Context(), ended(t)} {
			var tasks, dones gauge
			_ = f.run(ctx, 100, tasks.sleeper(time.Second), grain.Observe(grain.Observer{Done: func(_, _ time.Duration, _ error) { dones.hold(time.Second) }}))
			wantEqual(t, "reports finished", dones.started()-dones.running(), tasks.started())
		}
	})
}

func TestDoneIsCalledForEachRange(t *testing.T) {
	var (
		r      reports
		ranges gauge
	)
	count := func(context.Context, int, int) (int, error) { return ranges.enter(), nil }
	_, err := grain.Reduce(t.Context(), 10_000, count, add, r.observe())
	wantErr(t, err, nil)
	wantErr(t, grain.Chunks(t.Context(), 10_000, func(ctx context.Context, lo, hi int) error {
		_, err := count(ctx, lo, hi)
		return err
	}, r.observe()), nil)
	wantEqual(t, "reports", len(r.list()), ranges.started())
}

func TestDoneNeverReadsACrashAsSuccess(t *testing.T) {
	for name, fail := range failings {
		t.Run(name, func(t *testing.T) {
			eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
				var r reports
				<-begin(func() error {
					if f.name == "Limiter" { // the crash passes through, on the goroutine that calls Do
						return grain.NewLimiter(r.observe()).Do(t.Context(), func(context.Context) error { return after(time.Second, fail)() })
					}
					return f.run(t.Context(), 1, at(0, after(time.Second, fail)), r.observe())
				})
				if got := r.list(); len(got) != 1 || got[0].err == nil || got[0].ran != time.Second {
					t.Errorf("reports = %v, want one of a failure after 1s", got)
				}
			})
		})
	}
}

// As its Stats do, so that one set of metrics covers all who share it.
func TestObserverOfALimiterSeesTheTasksWithinIt(t *testing.T) {
	eachForm(t, bubble, joinable|perItem, func(t *testing.T, f form) {
		var ofLimiter, ofCall reports
		l := grain.NewLimiter(grain.Workers(2), ofLimiter.observe())
		wantErr(t, f.run(t.Context(), 7, new(gauge).sleeper(time.Second), grain.Within(l), ofCall.observe()), nil)
		wantEqual(t, "reports of the limiter", len(ofLimiter.list()), 7)
		wantEqual(t, "reports of the call", len(ofCall.list()), 7)
	})
}

func TestPanicInDoneReachesTheCaller(t *testing.T) {
	eachSize(t, bubble, oneCall, func(t *testing.T, f sized) {
		var g gauge
		observe := grain.Observe(grain.Observer{Done: func(_, _ time.Duration, _ error) { panic(errBoom) }})
		err, _ := (<-begin(func() error { return f.run(t.Context(), 10, g.sleeper(time.Second), observe) })).panicked.(error)
		wantErr(t, err, errBoom)
		wantEqual(t, "tasks still running", g.running(), 0)
		wantErr(t, f.run(t.Context(), 10, succeed), nil) // no slot is lost
	})
}

func TestDoneMayUseItsPool(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var (
			p    *grain.Pool[int]
			once sync.Once
		)
		p = create(succeed, noFailures[int](t), grain.Workers(1), grain.Observe(grain.Observer{Done: func(_, _ time.Duration, _ error) {
			once.Do(func() {
				p.Resize(p.Stats().Limit + 1)
				wantEqual(t, "error", p.TrySubmit(1), nil)
			})
		}}))
		submitAll(t, p, 0)
		synctest.Wait()
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 2, Accepted: 2, Succeeded: 2})
	})
}

// A resizing is one call of Observer.Resized.
type resizing struct{ from, to int }

// resizings are not locked, so that the race detector checks that they come one by one.
type resizings []resizing

func (r *resizings) observe(t *testing.T, then func(to int)) grain.Option {
	return grain.Observe(grain.Observer{Resized: func(from, to int, why string) {
		if from == to || to < 1 || why == "" || len(why) > 80 || len(*r) > 0 && (*r)[len(*r)-1].to != from {
			t.Errorf("Resized(%d, %d, %q) follows %v", from, to, why, *r)
		}
		*r = append(*r, resizing{from, to})
		then(to)
	}})
}

func TestResizedTellsEveryChangeInOrder(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		var (
			r    resizings
			slow gauge
		)
		call := workload.Refusing(6, 10*ms)
		err := f.run(t.Context(), 1000, func(ctx context.Context, _ int) error {
			if call(ctx) != nil {
				grain.Overloaded(ctx)
			}
			return nil
		}, r.observe(t, func(int) { slow.hold(3 * ms) }))
		wantErr(t, err, nil)
		if f.is(oneCall) || f.is(pooled) {
			wantEqual(t, "calls that outlive the return", slow.running(), 0)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		wantEqual(t, "calls at once", slow.most(), 1)
		wantEqual(t, "a cut was told", slices.ContainsFunc(r, func(r resizing) bool { return r.to < r.from }), true)
	})
}

func TestResizedIsNotCalledForAFixedSize(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		var r resizings
		wantErr(t, f.run(t.Context(), 50, func(ctx context.Context, _ int) error {
			grain.Overloaded(ctx)
			return pause(ctx, time.Second)
		}, grain.Workers(3), r.observe(t, func(int) {})), nil)
		wantSlice(t, "resizings", r, nil)
	})
}

// A resizable is a Pool or a Limiter.
type resizable interface {
	Resize(workers int)
	Stats() grain.Stats
}

func eachResizable(t *testing.T, in clock, test func(t *testing.T, create func(...grain.Option) resizable)) {
	t.Run("Limiter", func(t *testing.T) {
		in(t, func(t *testing.T) { test(t, func(opts ...grain.Option) resizable { return grain.NewLimiter(opts...) }) })
	})
	eachPool(t, in, func(t *testing.T, create newPool) {
		test(t, func(opts ...grain.Option) resizable {
			p := create(succeed, noFailures[int](t), opts...)
			t.Cleanup(func() { wantErr(t, p.Close(context.Background()), nil) })
			return p
		})
	})
}

func TestResizedHoldsNoLock(t *testing.T) {
	eachResizable(t, bubble, func(t *testing.T, create func(...grain.Option) resizable) {
		var (
			r     resizings
			sized resizable
		)
		sized = create(grain.Workers(2), r.observe(t, func(to int) {
			if sized.Stats(); to > 4 {
				sized.Resize(4)
			}
		}))
		for _, workers := range []int{3, 3, 9} {
			sized.Resize(workers)
		}
		synctest.Wait()
		wantSlice(t, "resizings", r, []resizing{{2, 3}, {3, 9}, {9, 4}})
	})
}

func TestResizedKeepsItsOrderWhenResizesRace(t *testing.T) {
	eachResizable(t, bubble, func(t *testing.T, create func(...grain.Option) resizable) {
		var (
			r        resizings
			resizers sync.WaitGroup
		)
		sized := create(grain.Workers(1), r.observe(t, func(int) { runtime.Gosched() }))
		for first := range 4 {
			resizers.Go(func() {
				for i := range scaled(500) {
					sized.Resize(2 + first + i%5)
				}
			})
		}
		resizers.Wait()
		synctest.Wait()
		if len(r) == 0 || r[len(r)-1].to != sized.Stats().Limit {
			t.Errorf("%d resizings were told, and do not end at the limit of %d", len(r), sized.Stats().Limit)
		}
	})
}
