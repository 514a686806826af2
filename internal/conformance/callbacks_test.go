package conformance

// Functions that the library calls, and that call the library in turn.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// failings are the ways in which a task can fail. Each may reach failed by a path of its own.
var failings = map[string]func() error{"error": boom, "panic": explode, "Goexit": goexit}

// eachFailingPool runs test on both pools, with each way to fail.
func eachFailingPool(t *testing.T, test func(t *testing.T, create newPool, fail func() error)) {
	for name, fail := range failings {
		t.Run(name, func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) { test(t, create, fail) })
		})
	}
}

// after returns a function that sleeps for d and then calls fn.
func after(d time.Duration, fn func() error) func() error {
	return func() error {
		time.Sleep(d)
		return fn()
	}
}

// wantNilOr fails unless err is nil or matches allowed. Any goroutine may call it.
func wantNilOr(t *testing.T, err, allowed error) {
	t.Helper()
	if err != nil && !errors.Is(err, allowed) {
		t.Errorf("error = %v, want nil or %v", err, allowed)
	}
}

func TestSubmitFromFailedIsAcceptedOrRefusedButNeverHangs(t *testing.T) {
	const n = 150
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		for _, s := range sizes() {
			for _, queue := range []int{0, 3} {
				// An item below n fails, and comes back as n more.
				fates := make(tally, 2*n)
				var p *grain.Pool[int]
				p = create(func(_ context.Context, i int) error {
					time.Sleep(time.Duration(i%3) * time.Millisecond)
					if fates[i].Add(1); i < n {
						return fail()
					}
					return nil
				}, func(i int, _ error) {
					if err := p.Submit(context.Background(), n+i); err != nil {
						wantNilOr(t, err, grain.ErrFull)
						fates[n+i].Add(1)
					}
				}, append(s.options(), grain.Queue(queue))...)
				submitAll(t, p, upTo(n)...)
				wantErr(t, errors.Join(p.Flush(t.Context()), p.Close(t.Context())), nil)
				fates.wantEachOnce(t)
				wantAtRest(t, p.Stats())
			}
		}
	})
}

func TestSubmitFromFailedWaitsWhenRoomWillCome(t *testing.T) {
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		runs := make(tally, 5)
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, i int) error {
			if runs[i].Add(1); i == 0 {
				return after(time.Second, fail)()
			}
			return pause(ctx, time.Minute)
		}, func(int, error) {
			for _, i := range []int{3, 4} {
				wantEqual(t, "error while another worker makes room", p.Submit(context.Background(), i), nil)
			}
		}, grain.Workers(2), grain.Queue(1))
		submitAll(t, p, 0, 1, 2)
		wantErr(t, errors.Join(p.Flush(t.Context()), p.Close(t.Context())), nil)
		runs.wantEachOnce(t)
	})
}

// The first to wait could count on the other worker, until that one's failed waits too.
func TestSubmitFromFailedDoesNotHangWhenTheLastWorkerJoinsIt(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		p = create(func(_ context.Context, i int) error {
			if time.Sleep(time.Duration(i+1) * time.Second); i < 3 {
				return errBoom
			}
			return nil
		}, func(i int, _ error) { wantNilOr(t, p.Submit(context.Background(), i+3), grain.ErrFull) }, grain.Workers(3), grain.Queue(0))
		submitAll(t, p, 0, 1, 2)
		wantErr(t, errors.Join(p.Flush(t.Context()), p.Close(t.Context())), nil)
		wantAtLeast(t, "items that came back, as one refusal makes room for the rest", int(p.Stats().Succeeded), 2)
	})
}

// A worker is free, but all that it could run is behind the failed item's key.
func TestSubmitFromFailedDoesNotWaitForItsOwnKey(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var p *grain.Pool[int]
		p = grain.NewKeyedPool(hundreds, at(0, after(time.Second, boom)), func(int, error) {
			wantNilOr(t, p.Submit(context.Background(), 9), grain.ErrFull)
		}, grain.Workers(2), grain.Queue(2))
		submitAll(t, p, upTo(4)...)
		wantErr(t, errors.Join(p.Flush(t.Context()), p.Close(t.Context())), nil)
		wantAtLeast(t, "items succeeded", int(p.Stats().Succeeded), 3)
	})
}

func TestOthersStillWaitWhileFailedRuns(t *testing.T) {
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		report := newLatch()
		p := create(at(0, fail), func(i int, _ error) { _ = report.wait(t.Context(), i) }, grain.Workers(1), grain.Queue(0))
		submitAll(t, p, 0)
		report.wantRunning(t, 1)
		submit := begin(func() error { return p.Submit(context.Background(), 1) })
		flush := begin(func() error { return p.Flush(context.Background()) })
		time.Sleep(time.Minute)
		wantWaiting(t, flush)
		close(report.release)
		wantEnded(t, submit, nil)
		wantEnded(t, flush, nil)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestCloseFromFailedClosesThePoolAndRunsWhatIsQueued(t *testing.T) {
	const n = 12
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		for _, s := range sizes() {
			var (
				p       *grain.Pool[int]
				reports gauge
			)
			runs := make(tally, n)
			p = create(func(_ context.Context, i int) error {
				time.Sleep(time.Second)
				if runs[i].Add(1); i%2 == 0 { // several close it at once
					return fail()
				}
				return nil
			}, func(int, error) {
				reports.enter()
				defer reports.leave()
				wantEqual(t, "error of Close", p.Close(context.Background()), nil)
				wantEqual(t, "closed", errors.Is(p.Submit(context.Background(), 0), grain.ErrClosed), true)
				time.Sleep(time.Second)
			}, s.options()...)
			submitAll(t, p, upTo(n)...)
			time.Sleep(offBeat)
			wantErr(t, p.TrySubmit(0), grain.ErrClosed)
			wantErr(t, p.Close(t.Context()), nil)
			wantEqual(t, "reports finished when the outer Close returned", reports.started()-reports.running(), n/2)
			runs.wantEachOnce(t)
			wantAtRest(t, p.Stats())
		}
	})
}

func TestCloseFromFailedMayAbandonTheRest(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var (
			p      *grain.Pool[int]
			failed failures
		)
		p = create(func(ctx context.Context, i int) error {
			if i == 0 {
				return after(time.Second, boom)()
			}
			return pause(ctx, time.Minute)
		}, func(i int, err error) {
			failed.add(i, err)
			wantNilOr(t, p.Close(ended(t)), context.Canceled)
		}, grain.Rate(1, 700*time.Millisecond)) // two have started when the first fails
		submitAll(t, p, upTo(4)...)
		time.Sleep(2 * time.Second)
		failed.want(t, map[int]error{0: errBoom, 1: context.Canceled, 2: grain.ErrClosed, 3: grain.ErrClosed})
		wantNilOr(t, p.Close(t.Context()), context.Canceled)
		wantAtRest(t, p.Stats())
	})
}

func wantWaitsForItself(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "would wait for itself") {
		t.Errorf("error = %v, want one that says that the call would wait for itself", err)
	}
}

func TestFlushFromFailedDoesNotWaitForItself(t *testing.T) {
	const n = 12
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		for _, s := range sizes() {
			var p *grain.Pool[int]
			p = create(func(context.Context, int) error { return after(time.Second, fail)() }, func(int, error) {
				wantWaitsForItself(t, p.Flush(context.Background()))
			}, s.options()...)
			submitAll(t, p, upTo(n)...)
			wantErr(t, errors.Join(p.Flush(t.Context()), p.Close(t.Context())), nil)
			wantEqual(t, "items failed", p.Stats().Failed, n)
		}
	})
}

// Here failed may run on the goroutine of Close, and not on a worker.
func TestFailedMayUseThePoolForAnItemThatNeverRan(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, _ int) error { return pause(ctx, time.Minute) }, func(i int, _ error) {
			wantEqual(t, "closed", errors.Is(p.Submit(context.Background(), i), grain.ErrClosed), true)
			wantWaitsForItself(t, p.Flush(context.Background()))
			wantNilOr(t, p.Close(context.Background()), context.DeadlineExceeded)
		}, grain.Workers(1))
		submitAll(t, p, upTo(4)...)
		wantErr(t, p.Close(expiring(t, time.Second)), context.DeadlineExceeded)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 4, Rejected: 4, Failed: 4})
	})
}

func TestFailedWaitsForAnotherPool(t *testing.T) {
	for name, use := range map[string]func(*grain.Pool[int], context.Context) error{
		"Submit": func(p *grain.Pool[int], ctx context.Context) error { return p.Submit(ctx, 2) },
		"Flush":  (*grain.Pool[int]).Flush,
		"Close":  (*grain.Pool[int]).Close,
	} {
		t.Run(name, func(t *testing.T) {
			eachFullPool(t, func(t *testing.T, next *grain.Pool[int], g *latch) {
				handed := make(chan ending, 1)
				first := grain.NewPool(at(0, boom), func(int, error) { handed <- ending{err: use(next, context.Background())} }, grain.Workers(1))
				submitAll(t, first, 0)
				time.Sleep(time.Minute)
				wantWaiting(t, handed)
				close(g.release)
				wantEnded(t, handed, nil)
				wantErr(t, errors.Join(first.Close(t.Context()), next.Close(t.Context())), nil)
			})
		})
	}
}

// The second pool's only worker is in its own failed, which is slow but waits for nobody.
func TestNoItemIsLostDownAChainOfFailingPools(t *testing.T) {
	const n = 20
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, size := range []grain.Option{grain.Workers(1), grain.Within(grain.NewLimiter(grain.Workers(1)))} {
			arrived := make(tally, n)
			failing := func(context.Context, int) error { return errBoom }
			last := create(failing, func(i int, _ error) {
				time.Sleep(time.Second)
				arrived[i].Add(1)
			}, size, grain.Queue(0))
			first := create(failing, func(i int, _ error) { wantEqual(t, "error", last.Submit(context.Background(), i), nil) }, size, grain.Queue(0))
			submitAll(t, first, upTo(n)...)
			wantErr(t, errors.Join(first.Close(t.Context()), last.Close(t.Context())), nil)
			arrived.wantEachOnce(t)
		}
	})
}

func TestPoolsThatHandFailuresToEachOtherDoNotHang(t *testing.T) {
	for _, ring := range []int{2, 3} {
		t.Run(fmt.Sprint(ring), func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) {
				pools := make([]*grain.Pool[int], ring)
				for i := range pools {
					pools[i] = create(at(0, after(time.Second, boom)), func(int, error) {
						wantNilOr(t, pools[(i+1)%ring].Submit(context.Background(), 1), grain.ErrFull)
					}, grain.Workers(1), grain.Queue(0))
				}
				for _, p := range pools {
					submitAll(t, p, 0)
				}
				time.Sleep(time.Minute)
				succeeded := 0
				for _, p := range pools {
					wantAtRest(t, p.Stats())
					succeeded += int(p.Stats().Succeeded)
				}
				wantAtLeast(t, "items handed on, as one refusal breaks the ring", succeeded, ring-1)
				for _, p := range pools {
					wantErr(t, p.Close(t.Context()), nil)
				}
			})
		})
	}
}

func TestFailedMayUseThePoolsLimiter(t *testing.T) {
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		l := grain.NewLimiter(grain.Workers(1))
		p := create(at(1, fail), func(int, error) { wantEqual(t, "error", l.Do(context.Background(), nothing), nil) }, grain.Within(l))
		submitAll(t, p, upTo(3)...)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "calls of the limiter", l.Stats().Accepted, 4)
	})
}

func TestKeyMayUseThePool(t *testing.T) {
	for name, c := range map[string]struct {
		use  func(p *grain.Pool[int]) error
		want error // of the Submit that called key
	}{
		"Stats":     {func(p *grain.Pool[int]) error { p.Stats(); return nil }, nil},
		"Resize":    {func(p *grain.Pool[int]) error { p.Resize(2); return nil }, nil},
		"Submit":    {func(p *grain.Pool[int]) error { return p.Submit(context.Background(), 2) }, nil},
		"TrySubmit": {func(p *grain.Pool[int]) error { return p.TrySubmit(2) }, nil},
		"Flush":     {func(p *grain.Pool[int]) error { return p.Flush(context.Background()) }, nil},
		"Close":     {func(p *grain.Pool[int]) error { return p.Close(context.Background()) }, grain.ErrClosed},
	} {
		subBubble(t, name, func(t *testing.T) {
			var (
				p    *grain.Pool[int]
				uses atomic.Int64
			)
			p = grain.NewKeyedPool(func(i int) int {
				if i == 1 && uses.Add(1) == 1 {
					wantEqual(t, "error in key", c.use(p), nil)
				}
				return 0
			}, new(gauge).sleeper(time.Second), noFailures[int](t))
			submitAll(t, p, 0)
			wantErr(t, p.Submit(t.Context(), 1), c.want)
			wantErr(t, p.Close(t.Context()), nil)
			wantAtRest(t, p.Stats())
		})
	}
}

func TestSlowKeyFunctionHoldsUpNoOtherSubmitter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		slow := newLatch()
		p := grain.NewKeyedPool(func(i int) int {
			if i == 0 {
				_ = slow.wait(t.Context(), i)
			}
			return i
		}, succeed, noFailures[int](t))
		first := begin(func() error { return p.Submit(t.Context(), 0) })
		slow.wantRunning(t, 1)
		wantErr(t, errors.Join(p.Submit(t.Context(), 1), p.Flush(t.Context())), nil)
		close(slow.release)
		wantEnded(t, first, nil)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestWatchMayUseTheCallsLimiter(t *testing.T) {
	eachForm(t, bubble, watchable, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.Workers(1))
		var g gauge
		work := g.sleeper(time.Second)
		watch := grain.Watch(3*offBeat, func(grain.Stats) {
			l.Stats()
			wantEqual(t, "error in Watch", f.on(context.Background(), l, 1, work), nil)
		})
		wantErr(t, f.run(t.Context(), 10, work, grain.Within(l), watch), nil)
		wantAtLeast(t, "tasks started", g.started(), 12)
		wantEqual(t, "tasks at once", g.most(), 1)
	})
}

func TestWatchMayCancelItsCall(t *testing.T) {
	eachSize(t, bubble, watchable, func(t *testing.T, f sized) {
		ctx, cancel := context.WithCancelCause(t.Context())
		start := time.Now()
		err := f.run(ctx, 100, func(ctx context.Context, _ int) error { return pause(ctx, time.Minute) },
			grain.Watch(time.Second, func(grain.Stats) { cancel(errOther) }))
		wantErr(t, err, errOther)
		wantEqual(t, "time taken", time.Since(start), time.Second)
	})
}

// A task that Watch adds to its group runs or, if it comes too late, is refused aloud.
func TestWatchMayStartTasksInItsGroup(t *testing.T) {
	eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
		var (
			group      atomic.Pointer[grain.Group]
			added, ran atomic.Int64
		)
		watch := grain.Watch(offBeat, func(grain.Stats) {
			defer func() { _ = recover() }()
			group.Load().Go(func(context.Context) error {
				ran.Add(1)
				return nil
			})
			added.Add(1)
		})
		err := grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
			group.Store(g)
			return pause(ctx, 4*time.Second)
		}, append(opts, watch)...)
		wantErr(t, err, nil)
		wantAtLeast(t, "tasks added", added.Load(), 3)
		wantEqual(t, "tasks run", ran.Load(), added.Load())
	})
}

func TestBodyLearnsOfAPanicFromItsContext(t *testing.T) {
	eachGroupSize(t, func(t *testing.T, _ int, opts []grain.Option) {
		end := <-begin(func() error {
			return grain.Run(t.Context(), func(ctx context.Context, g *grain.Group) error {
				g.Go(func(context.Context) error { return explode() })
				synctest.Wait()
				wantEqual(t, "the cause is the panic", errors.As(context.Cause(ctx), new(*grain.PanicError)), true)
				return nil
			}, opts...)
		})
		wantPanicError(t, end, panicValue)
	})
}
