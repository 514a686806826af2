package conformance

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func submitAll[T any](t *testing.T, p *grain.Pool[T], items ...T) {
	t.Helper()
	for _, item := range items {
		wantErr(t, p.Submit(t.Context(), item), nil)
	}
}

// failures records what reaches a pool's failed function.
type failures struct {
	mu   sync.Mutex
	errs map[int][]error
}

func (f *failures) add(item int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.errs == nil {
		f.errs = map[int][]error{}
	}
	f.errs[item] = append(f.errs[item], err)
}

// want fails unless exactly these items were reported, each once and with its error.
func (f *failures) want(t *testing.T, want map[int]error) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	wantSlice(t, "failed items", slices.Sorted(maps.Keys(f.errs)), slices.Sorted(maps.Keys(want)))
	for item, errs := range f.errs {
		if len(errs) != 1 || !errors.Is(errs[0], want[item]) {
			t.Errorf("item %d was reported with %v, want once with %v", item, errs, want[item])
		}
	}
}

// A latch is a task that runs until the test lets it go.
type latch struct {
	gauge
	release chan struct{} // a send frees one task, closing frees them all
}

func newLatch() *latch { return &latch{release: make(chan struct{})} }

func (g *latch) wait(context.Context, int) error {
	g.enter()
	defer g.leave()
	<-g.release
	return nil
}

func (g *latch) wantRunning(t *testing.T, n int) {
	t.Helper()
	synctest.Wait()
	wantEqual(t, "tasks running", g.running(), n)
}

// finish frees all tasks and closes p.
func (g *latch) finish(t *testing.T, p *grain.Pool[int]) {
	t.Helper()
	close(g.release)
	wantErr(t, p.Close(t.Context()), nil)
	wantAtRest(t, p.Stats())
}

func TestPoolReportsEveryKindOfFailureAndLivesOn(t *testing.T) {
	for _, s := range sizes() {
		t.Run(s.name, func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) {
				fails := map[int]func() error{3: explode, 4: goexit, 5: goexit, 6: panicNil, 7: boom, 8: func() error {
					return grain.For(context.Background(), 2, at(1, func() error { panic(errOther) }))
				}}
				runs, reported := make(tally, 100), make([]error, 100)
				p := create(func(ctx context.Context, i int) error {
					runs[i].Add(1)
					if fail := fails[i]; fail != nil {
						return fail()
					}
					return pause(ctx, time.Millisecond) // no failure cancels another item
				}, func(i int, err error) { reported[i] = err }, s.options()...)
				submitAll(t, p, upTo(100)...)
				wantErr(t, p.Close(t.Context()), nil)
				runs.wantEachOnce(t)

				var panicked, nested *grain.PanicError
				if !errors.As(reported[3], &panicked) || panicked.Value != panicValue || !strings.Contains(string(panicked.Stack), "conformance.explode") {
					t.Errorf("a panic was reported as %v", reported[3])
				}
				wantErr(t, reported[4], grain.ErrGoexit)
				wantErr(t, reported[5], grain.ErrGoexit)
				if !errors.As(reported[6], new(*runtime.PanicNilError)) {
					t.Errorf("panic(nil) was reported as %v", reported[6])
				}
				wantErr(t, reported[7], errBoom)
				if !errors.As(reported[8], &nested) || nested.Value != any(errOther) {
					t.Errorf("a nested panic was reported as %v", reported[8])
				}
				stats := p.Stats()
				wantEqual(t, "stats", stats, grain.Stats{Limit: stats.Limit, Accepted: 100, Succeeded: 94, Failed: 6})
			})
		})
	}
}

func TestPoolAcceptsLimitPlusQueue(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for queue, opts := range map[int][]grain.Option{0: {grain.Queue(0)}, 5: {grain.Queue(5)}, 1024: nil} {
			g := newLatch()
			p := create(g.wait, noFailures[int](t), append(opts, grain.Workers(2))...)
			room := 2 + queue
			for i := range room {
				wantErr(t, p.TrySubmit(i), nil)
			}
			wantErr(t, p.TrySubmit(-1), grain.ErrFull)
			g.wantRunning(t, 2)
			wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 2, Running: 2, Queued: queue, Accepted: uint64(room), Rejected: 1})

			// One finished item makes room for exactly one more.
			g.release <- struct{}{}
			synctest.Wait()
			wantErr(t, p.TrySubmit(room), nil)
			wantErr(t, p.TrySubmit(-1), grain.ErrFull)
			g.finish(t, p)
			wantEqual(t, "items run", g.started(), room+1)
		}
	})
}

// eachFullPool runs test on a pool with one item running at g and one queued.
func eachFullPool(t *testing.T, test func(t *testing.T, p *grain.Pool[int], g *latch), opts ...grain.Option) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		g := newLatch()
		p := create(g.wait, noFailures[int](t), append([]grain.Option{grain.Workers(1), grain.Queue(1)}, opts...)...)
		submitAll(t, p, 0, 1)
		g.wantRunning(t, 1)
		test(t, p, g)
	})
}

func TestEachFinishedItemLetsInOneWaitingSubmitter(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		var (
			admitted   atomic.Int64
			submitters sync.WaitGroup
		)
		for i := range 5 {
			submitters.Go(func() {
				wantEqual(t, "error", p.Submit(t.Context(), 2+i), nil)
				admitted.Add(1)
			})
		}
		for finished := range int64(6) {
			synctest.Wait()
			wantEqual(t, "submitters let in", admitted.Load(), finished)
			g.release <- struct{}{}
		}
		g.finish(t, p)
		submitters.Wait()
	})
}

func TestWaitingSubmitterLeavesWhenItsContextEnds(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		ctx, cancel := context.WithCancelCause(t.Context())
		leaver := begin(func() error { return p.Submit(ctx, 2) })
		wantWaiting(t, leaver)
		stayer := begin(func() error { return p.Submit(t.Context(), 3) })
		wantWaiting(t, stayer)
		cancel(errOther)
		wantEnded(t, leaver, errOther)
		g.release <- struct{}{}
		wantEnded(t, stayer, nil)
		g.finish(t, p)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 3, Rejected: 1, Succeeded: 3})
	})
}

func TestCloseReleasesSubmittersAndRunsWhatIsQueued(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		submitters := []<-chan ending{
			begin(func() error { return p.Submit(t.Context(), 2) }),
			begin(func() error { return p.Submit(t.Context(), 3) }),
		}
		synctest.Wait()
		closers := []<-chan ending{
			begin(func() error { return p.Close(t.Context()) }),
			begin(func() error { return p.Close(t.Context()) }),
		}
		for i := range 2 {
			wantEnded(t, submitters[i], grain.ErrClosed)
			wantWaiting(t, closers[i])
		}
		wantErr(t, p.Submit(t.Context(), 4), grain.ErrClosed)
		wantErr(t, p.TrySubmit(5), grain.ErrClosed)
		g.finish(t, p)
		for _, closer := range closers {
			wantEnded(t, closer, nil)
		}
		wantErr(t, p.Flush(t.Context()), nil)
		p.Resize(1)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 2, Rejected: 4, Succeeded: 2})
	})
}

func TestMaxWaitRefusesASubmitter(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		start := time.Now()
		wantErr(t, p.Submit(t.Context(), 2), grain.ErrFull)
		wantEqual(t, "wait", time.Since(start), time.Second)

		time.AfterFunc(time.Second-1, func() { g.release <- struct{}{} })
		submitAll(t, p, 3)
		time.Sleep(time.Minute) // an accepted item may wait for longer
		g.finish(t, p)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 3, Rejected: 1, Succeeded: 3})
	}, grain.MaxWait(time.Second))
}

func TestTaskThatSubmitsToItsFullPoolGetsErrFull(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, size := range []grain.Option{grain.Workers(1), grain.Within(grain.NewLimiter(grain.Workers(1)))} {
			var p *grain.Pool[int]
			p = create(func(ctx context.Context, i int) error {
				if i == 0 {
					wantEqual(t, "error with room", p.Submit(ctx, 1), nil)
					derived, cancel := context.WithTimeout(ctx, time.Minute)
					defer cancel()
					wantEqual(t, "refused", errors.Is(p.Submit(ctx, 2), grain.ErrFull), true)
					wantEqual(t, "refused with a derived context", errors.Is(p.Submit(derived, 3), grain.ErrFull), true)
				}
				return nil
			}, noFailures[int](t), size, grain.Queue(1))
			submitAll(t, p, 0)
			wantErr(t, p.Flush(t.Context()), nil)
			wantErr(t, p.Close(t.Context()), nil)
			wantEqual(t, "items succeeded", p.Stats().Succeeded, 2)
		}
	})
}

func TestTaskMayWaitForAnotherPool(t *testing.T) {
	eachFullPool(t, func(t *testing.T, next *grain.Pool[int], g *latch) {
		first := grain.NewPool(func(ctx context.Context, i int) error {
			return errors.Join(next.Submit(ctx, i), next.Flush(ctx))
		}, noFailures[int](t))
		submitAll(t, first, 2)
		synctest.Wait()
		close(g.release)
		wantErr(t, errors.Join(first.Close(t.Context()), next.Close(t.Context())), nil)
		wantEqual(t, "items run", g.started(), 3)
	})
}

func TestFailedMayUseThePool(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		p = create(at(0, boom), func(i int, _ error) {
			wantEqual(t, "Accepted", p.Stats().Accepted, 1)
			wantEqual(t, "error of the retry", p.TrySubmit(i+1), nil)
		}, grain.Workers(1))
		submitAll(t, p, 0)
		wantErr(t, p.Flush(t.Context()), nil)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 2, Succeeded: 1, Failed: 1})
	})
}

func TestAcceptedItemOutlivesItsSubmittersContext(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		p := create(func(ctx context.Context, _ int) error { return pause(ctx, time.Minute) }, noFailures[int](t), grain.Workers(1))
		ctx := expiring(t, time.Second)
		wantErr(t, errors.Join(p.Submit(ctx, 0), p.Submit(ctx, 1), p.Close(t.Context())), nil)
		wantEqual(t, "items succeeded", p.Stats().Succeeded, 2)
	})
}

func TestFlushWaitsForEarlierItemsOnly(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		p := create(func(ctx context.Context, seconds int) error {
			return pause(ctx, time.Duration(seconds)*time.Second)
		}, noFailures[int](t), grain.Workers(4))
		wantErr(t, p.Flush(t.Context()), nil)

		start := time.Now()
		submitAll(t, p, 10)
		flush := begin(func() error { return p.Flush(t.Context()) })
		wantWaiting(t, flush)
		submitAll(t, p, 1, 2, 60) // later items that finish sooner do not count, nor does a slower one
		wantReturn(t, <-flush, nil)
		wantEqual(t, "time to flush", time.Since(start), 10*time.Second)

		wantErr(t, p.Flush(expiring(t, time.Second)), context.DeadlineExceeded)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestItemsThatRaceWithFlushDoNotStandInForEarlierOnes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		g := newLatch()
		p := grain.NewPool(at(0, func() error { return g.wait(t.Context(), 0) }), noFailures[int](t), grain.Workers(2))
		submitAll(t, p, 0)
		var producing atomic.Bool
		producing.Store(true)
		producer := begin(func() error {
			defer producing.Store(false)
			submitAll(t, p, upTo(scaled(200_000))[1:]...)
			return nil
		})
		for gaveUp := ended(t); producing.Load(); runtime.Gosched() {
			wantErr(t, p.Flush(gaveUp), context.Canceled)
		}
		wantReturn(t, <-producer, nil)
		g.finish(t, p)
	})
}

func TestFlushAndCloseWaitForFailed(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var reports gauge
		p := create(at(0, boom), func(int, error) { reports.hold(time.Second) })
		for round, wait := range []func(context.Context) error{p.Flush, p.Close} {
			submitAll(t, p, 0)
			wantErr(t, wait(t.Context()), nil)
			wantEqual(t, "reports finished", reports.started()-reports.running(), round+1)
		}
	})
}

func TestResizeUpStartsQueuedItemsAndAdmitsSubmitters(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		var submitters []<-chan ending
		for i := range 3 {
			submitters = append(submitters, begin(func() error { return p.Submit(t.Context(), 2+i) }))
		}
		synctest.Wait()
		p.Resize(4)
		g.wantRunning(t, 4)
		for _, submitter := range submitters {
			wantEnded(t, submitter, nil)
		}
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 4, Running: 4, Queued: 1, Accepted: 5})
		g.finish(t, p)
	})
}

func TestResizeDownTakesAwayRoom(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		g := newLatch()
		p := create(g.wait, noFailures[int](t), grain.Workers(10), grain.Queue(1))
		submitAll(t, p, 0)
		p.Resize(1)
		wantErr(t, p.TrySubmit(1), nil)
		wantErr(t, p.TrySubmit(2), grain.ErrFull)
		g.finish(t, p)
	})
}

func TestResizeDownAndUpNeverOvershoots(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		g := newLatch()
		p := create(g.wait, noFailures[int](t), grain.Workers(4))
		submitAll(t, p, upTo(30)...)
		g.wantRunning(t, 4)
		p.Resize(1)
		p.Resize(4)
		g.wantRunning(t, 4)
		p.Resize(2)
		for _, want := range []int{3, 2, 2, 2} {
			g.release <- struct{}{}
			g.wantRunning(t, want)
		}
		p.Resize(3)
		g.wantRunning(t, 3)
		g.finish(t, p)
		wantEqual(t, "tasks at once", g.most(), 4)
	})
}

func TestResizeFixesASelfSizedPool(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, workers := range []int{2, 20} { // below and above the ceiling it had
			var g gauge
			p := create(func(ctx context.Context, _ int) error {
				grain.Overloaded(ctx)
				g.hold(10 * time.Millisecond)
				return nil
			}, noFailures[int](t), grain.MaxWorkers(8))
			p.Resize(workers)
			start := time.Now()
			submitAll(t, p, upTo(200)...)
			wantErr(t, p.Close(t.Context()), nil)
			wantEqual(t, "tasks at once", g.most(), workers)
			wantEqual(t, "time taken", time.Since(start), 2*time.Second/time.Duration(workers))
		}
	})
}

func TestResizeRacesWithWork(t *testing.T) {
	eachPool(t, realTime, func(t *testing.T, create newPool) {
		var g gauge
		runs := make(tally, scaled(20_000))
		p := create(func(ctx context.Context, i int) error {
			g.enter()
			defer g.leave()
			runtime.Gosched()
			return runs.count(ctx, i)
		}, noFailures[int](t), grain.Workers(4), grain.Queue(8))
		for i := range runs {
			submitAll(t, p, i)
			p.Resize(1 + i%4)
		}
		wantErr(t, p.Close(t.Context()), nil)
		runs.wantEachOnce(t)
		wantAtMost(t, "tasks at once", g.most(), 4)
	})
}

func TestCloseThatRunsOutOfTimeCancelsReportsAndWaits(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var (
			g      gauge
			failed failures
		)
		p := create(func(ctx context.Context, i int) error {
			g.enter()
			defer g.leave()
			<-ctx.Done()
			time.Sleep(time.Minute)
			return at(1, boom)(ctx, i)
		}, failed.add, grain.Workers(2))
		submitAll(t, p, upTo(5)...)
		flush := begin(func() error { return p.Flush(t.Context()) })
		patient := begin(func() error { return p.Close(t.Context()) })

		start := time.Now()
		wantErr(t, p.Close(expiring(t, time.Second)), context.DeadlineExceeded)
		wantEqual(t, "time to close", time.Since(start), time.Second+time.Minute)
		wantEqual(t, "tasks still running", g.running(), 0)
		failed.want(t, map[int]error{1: errBoom, 2: grain.ErrClosed, 3: grain.ErrClosed, 4: grain.ErrClosed})
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 2, Accepted: 5, Succeeded: 1, Failed: 4})
		<-flush
		<-patient
	})
}

func TestCloseReportsItemsThatWaitForASlotOrTheRate(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		taken := grain.NewLimiter(grain.Workers(1))
		defer occupy(t, taken, 1)()
		spent := grain.NewLimiter(grain.Rate(1, time.Minute))
		wantErr(t, spent.Do(t.Context(), nothing), nil)
		for _, l := range []*grain.Limiter{taken, spent} {
			var failed failures
			p := create(succeed, failed.add, grain.Within(l))
			submitAll(t, p, 0, 1)
			wantErr(t, p.Close(expiring(t, time.Second)), context.DeadlineExceeded)
			failed.want(t, map[int]error{0: grain.ErrClosed, 1: grain.ErrClosed})
		}
	})
}

func TestCloseRacesWithSubmitters(t *testing.T) {
	const submitters, each = 16, 4
	eachPool(t, realTime, func(t *testing.T, create newPool) {
		for round := range scaled(1000) {
			fates := make(tally, submitters*each)
			var refused atomic.Uint64
			// Some rounds race with retries, priorities and a pause too.
			opts, fn, eventful := []grain.Option{grain.Workers(1 + round%3), grain.Queue(round % 5)}, fates.count, round%7 < 2
			if eventful {
				opts, fn = append(opts, grain.Retry(2, time.Microsecond, time.Microsecond), grain.KeepValues()), failingFirst(1, fn)
			}
			p := create(fn, func(i int, _ error) { fates[i].Add(1) }, opts...)
			var all sync.WaitGroup
			if eventful {
				all.Go(p.Pause)
			}
			for s := range submitters {
				all.Go(func() {
					for i := s * each; i < (s+1)*each; i++ {
						ctx := t.Context()
						if eventful {
							ctx = grain.WithPriority(ctx, i%3)
						}
						if err := p.Submit(ctx, i); err != nil {
							wantEqual(t, "refused as closed", errors.Is(err, grain.ErrClosed), true)
							fates[i].Add(1)
							refused.Add(1)
						}
					}
				})
			}
			for range round % 8 {
				runtime.Gosched()
			}
			if round%2 == 0 {
				wantErr(t, p.Close(t.Context()), nil)
			} else {
				_ = p.Close(ended(t)) // nil or not, depending on who wins
			}
			wantAtRest(t, p.Stats())
			all.Wait()
			fates.wantEachOnce(t)
			wantEqual(t, "Accepted", p.Stats().Accepted, submitters*each-refused.Load())
		}
	})
}

// In a bubble, a stranded item is a deadlock and is reported as one.
func TestItemSubmittedAsTheLastWorkerGoesIdleRuns(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, opts := range [][]grain.Option{{grain.Workers(1)}, nil} {
			ran := make(chan int, 1)
			p := create(func(_ context.Context, i int) error {
				ran <- i
				return nil
			}, noFailures[int](t), opts...)
			for i := range scaled(100_000) {
				wantErr(t, p.Submit(t.Context(), i), nil)
				// Polling keeps this goroutine awake, so that its next Submit races with the worker.
				for polls := 0; len(ran) == 0 && polls < i%16; polls++ {
					runtime.Gosched()
				}
				if got := <-ran; got != i {
					t.Fatalf("item %d ran, want %d", got, i)
				}
			}
			wantErr(t, p.Close(t.Context()), nil)
		}
	})
}

// Whatever the time after which idle workers retire, some pause here ends at that instant.
func TestItemSubmittedAsTheLastWorkerRetiresRuns(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var g gauge
		p := create(g.sleeper(0), noFailures[int](t))
		for unit := time.Microsecond; unit <= 10*time.Second; unit *= 10 {
			for multiple := range time.Duration(10) {
				before := g.started()
				submitAll(t, p, before)
				synctest.Wait()
				wantEqual(t, "items started", g.started(), before+1)
				time.Sleep(multiple * unit)
			}
		}
		wantErr(t, p.Close(t.Context()), nil)
	})
}
