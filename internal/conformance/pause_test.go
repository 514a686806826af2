package conformance

// A pool's Idle, Pause and Resume.

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

func TestIdleEndsACrawl(t *testing.T) {
	const pages = 1<<9 - 1
	for name, in := range map[string]clock{"fake": bubble, "real": realTime} {
		t.Run(name, func(t *testing.T) {
			eachPool(t, in, func(t *testing.T, create newPool) {
				for _, s := range sizes() {
					visits := make(tally, pages)
					var p *grain.Pool[int]
					p = create(func(ctx context.Context, page int) error {
						runtime.Gosched()
						if visits[page].Add(1); 2*page+1 >= pages {
							return nil
						}
						return errors.Join(p.Submit(ctx, 2*page+1), p.Submit(ctx, 2*page+2))
					}, noFailures[int](t), s.options()...)
					wantErr(t, p.Idle(t.Context()), nil)
					submitAll(t, p, 0)
					wantErr(t, p.Idle(t.Context()), nil)
					visits.wantEachOnce(t)
					wantAtRest(t, p.Stats())
					wantErr(t, errors.Join(p.Close(t.Context()), p.Idle(t.Context())), nil)
				}
			})
		})
	}
}

// With one item at a time, the pool looks empty to whoever reads its counts in the wrong order.
func TestIdleNeverSlipsBetweenATaskAndTheOneItSubmits(t *testing.T) {
	eachPool(t, realTime, func(t *testing.T, create newPool) {
		var (
			p     *grain.Pool[int]
			links gauge
		)
		p = create(func(ctx context.Context, left int) error {
			if links.enter(); left == 1 {
				return nil
			}
			return p.Submit(ctx, left-1)
		}, noFailures[int](t), grain.Workers(2))
		for round := range scaled(3000) {
			submitAll(t, p, 5)
			wantErr(t, p.Idle(t.Context()), nil)
			if links.started() != 5*(round+1) {
				t.Errorf("Idle returned after %d tasks, want %d", links.started(), 5*(round+1))
				break
			}
		}
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestIdleWaitsForLaterItemsAndEndsWithItsContext(t *testing.T) {
	eachFullPool(t, func(t *testing.T, p *grain.Pool[int], g *latch) {
		ctx, cancel := context.WithCancelCause(t.Context())
		leaver := begin(func() error { return p.Idle(ctx) })
		stayers := []<-chan ending{begin(func() error { return p.Idle(t.Context()) }), begin(func() error { return p.Idle(t.Context()) })}
		wantWaiting(t, leaver)
		cancel(errOther)
		wantEnded(t, leaver, errOther)

		g.release <- struct{}{}
		submitAll(t, p, 2)
		g.release <- struct{}{}
		wantWaiting(t, stayers[0])
		g.release <- struct{}{}
		for _, stayer := range stayers {
			wantEnded(t, stayer, nil)
		}
		g.finish(t, p)
	})
}

func TestIdleWaitsForFailedAndWhatItSubmits(t *testing.T) {
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, i int) error {
			return errors.Join(pause(ctx, time.Second), at(0, fail)(ctx, i))
		}, func(int, error) {
			wantWaitsForItself(t, p.Idle(context.Background()))
			time.Sleep(time.Second)
			wantEqual(t, "error of Submit", p.Submit(context.Background(), 1), nil)
		})
		submitAll(t, p, 0)
		wantEqual(t, "wait", timeOf(t, func() error { return p.Idle(t.Context()) }), 3*time.Second)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestPauseStartsNoMoreItemsUntilResume(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		for _, s := range sizes() {
			g := newLatch()
			p := create(g.wait, noFailures[int](t), s.options()...)
			p.Resume() // not paused, so it does nothing and earns nothing
			submitAll(t, p, 0)
			g.wantRunning(t, 1)
			p.Pause()
			p.Pause()
			submitAll(t, p, upTo(100)[1:]...)
			g.release <- struct{}{}
			idle := begin(func() error { return p.Idle(t.Context()) })
			time.Sleep(time.Minute)
			wantWaiting(t, idle)
			wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: p.Stats().Limit, Queued: 99, Accepted: 100, Succeeded: 1})

			p.Resume()
			time.Sleep(offBeat)
			g.wantRunning(t, min(s.ceiling, 99))
			p.Resume()
			g.finish(t, p)
			wantEnded(t, idle, nil)
			wantEqual(t, "tasks at once", g.most(), min(s.ceiling, 99))
		}
	})
}

func TestPausedPoolAcceptsLimitPlusQueue(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var g gauge
		p := create(g.sleeper(0), noFailures[int](t), grain.Workers(2), grain.Queue(3))
		p.Pause()
		submitAll(t, p, upTo(5)...)
		wantErr(t, p.TrySubmit(5), grain.ErrFull)
		p.Resize(3) // makes room, and starts nothing
		wantErr(t, p.TrySubmit(5), nil)
		submit := begin(func() error { return p.Submit(t.Context(), 6) })
		wantWaiting(t, submit)
		wantEqual(t, "items started", g.started(), 0)
		p.Resume()
		wantEnded(t, submit, nil)
		wantErr(t, p.Close(t.Context()), nil)
		wantEqual(t, "items started", g.started(), 7)
	})
}

func TestPauseHoldsItemsThatWereAboutToStart(t *testing.T) {
	for name, obstacle := range map[string]func(*grain.Limiter) []grain.Option{
		"Rate": func(*grain.Limiter) []grain.Option { return []grain.Option{grain.Rate(1, 2*time.Second)} },
		"Retry": func(*grain.Limiter) []grain.Option {
			return []grain.Option{grain.Retry(2, 2*time.Second, 2*time.Second)}
		},
		"slot": func(l *grain.Limiter) []grain.Option {
			go func() { _ = l.Do(context.Background(), sleepFor(2*time.Second)) }()
			synctest.Wait()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachPool(t, bubble, func(t *testing.T, create newPool) {
				var g gauge
				l := grain.NewLimiter(grain.Workers(1))
				p := create(func(ctx context.Context, i int) error {
					if g.hold(0); name == "Retry" {
						return failingFirst(1, succeed)(ctx, i)
					}
					return nil
				}, noFailures[int](t), append(obstacle(l), grain.Within(l))...)
				submitAll(t, p, upTo(4)...)
				time.Sleep(time.Second)
				p.Pause()
				before := g.started()
				time.Sleep(time.Minute)
				wantEqual(t, "starts during the pause", g.started()-before, 0)
				wantFreeSlots(t, l, 1)
				p.Resume()
				wantErr(t, errors.Join(p.Idle(t.Context()), p.Close(t.Context())), nil)
				wantEqual(t, "items succeeded", p.Stats().Succeeded, 4)
			})
		})
	}
}

func TestPauseEarnsNoBurstAndSpendsNoTimeout(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var s starts
		p := create(func(ctx context.Context, i int) error {
			return errors.Join(s.record(ctx, i), pause(ctx, time.Second/2))
		},
			noFailures[int](t), grain.Rate(1, time.Second), grain.Timeout(time.Second))
		submitAll(t, p, upTo(10)...)
		time.Sleep(offBeat)
		p.Pause()
		time.Sleep(time.Minute)
		p.Resume()
		wantErr(t, p.Close(t.Context()), nil)
		s.wantNoBurst(t, time.Second)
	})
}

func TestSizerLearnsNothingFromAPause(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		const n, latency, pauses, each = 64 * 50, 20 * ms, 8, 3 * time.Second
		p := create(new(gauge).sleeper(latency), noFailures[int](t), grain.MaxWorkers(64), grain.Queue(n))
		start := time.Now()
		submitAll(t, p, upTo(n)...)
		for range pauses {
			time.Sleep(5*latency - time.Nanosecond)
			p.Pause()
			time.Sleep(each)
			p.Resume()
		}
		wantErr(t, p.Close(t.Context()), nil)
		wantWithin(t, 1/leastShare, time.Since(start)-pauses*each, rounds(n, 64, latency))
	})
}

func TestCloseResumesForGood(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, _ int) error {
			p.Pause() // nobody would resume a pool that is closing
			return pause(ctx, time.Second)
		}, noFailures[int](t), grain.Workers(1))
		p.Pause()
		submitAll(t, p, upTo(3)...)
		wantEqual(t, "time to close", timeOf(t, func() error { return p.Close(t.Context()) }), 3*time.Second)
		p.Pause()
		p.Resume()
		wantEqual(t, "stats", p.Stats(), grain.Stats{Limit: 1, Accepted: 3, Succeeded: 3})
	})
}

func TestFailedMayPauseThePool(t *testing.T) {
	eachFailingPool(t, func(t *testing.T, create newPool, fail func() error) {
		var p *grain.Pool[int]
		p = create(func(ctx context.Context, i int) error {
			return errors.Join(pause(ctx, time.Second), at(0, fail)(ctx, i))
		}, func(int, error) {
			p.Pause()
			time.AfterFunc(time.Minute, p.Resume)
		}, grain.Workers(1))
		submitAll(t, p, upTo(4)...)
		wantAtLeast(t, "time to flush", timeOf(t, func() error { return p.Flush(t.Context()) }), time.Minute)
		wantErr(t, p.Close(t.Context()), nil)
	})
}

func TestPausedPoolUsesNoCPU(t *testing.T) {
	idleForACentury(t, func(t *testing.T) (resume func()) {
		p := grain.NewPool(failingFirst(1, new(gauge).sleeper(ms)), noFailures[int](t), thrice(), grain.Rate(100, time.Second))
		submitAll(t, p, upTo(200)...)
		time.Sleep(time.Second / 2)
		p.Pause()
		return func() {
			wantErr(t, p.Close(t.Context()), nil)
			wantEqual(t, "items succeeded", p.Stats().Succeeded, 200)
		}
	})
}

// In a bubble, an item that a Resume leaves behind is a deadlock.
func TestPauseAndResumeRaceWithWork(t *testing.T) {
	eachPool(t, bubble, func(t *testing.T, create newPool) {
		runs := make(tally, scaled(20_000))
		p := create(runs.count, noFailures[int](t), grain.Workers(2), grain.Queue(4))
		for i := range runs {
			p.Pause()
			submit := begin(func() error { return p.Submit(t.Context(), i) })
			if i%2 == 0 {
				runtime.Gosched()
			}
			p.Resume()
			wantReturn(t, <-submit, nil)
			if i%3 == 0 {
				wantErr(t, p.Idle(t.Context()), nil)
			}
		}
		wantErr(t, p.Close(t.Context()), nil)
		runs.wantEachOnce(t)
	})
}
