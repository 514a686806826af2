//go:build explore

package pool_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/explore"
)

var (
	background = context.Background()
	errTask    = errors.New("the task failed")
)

// An item brings its own task, and records what became of it.
type item struct {
	key      int
	task     func() error // or nil
	failed   func(error)  // or nil
	accepted bool
	ends     explore.Counter // successes, and calls of failed
}

func does(fn func()) *item {
	return &item{task: func() error {
		fn()
		return nil
	}}
}

func fails(failed func(error)) *item {
	return &item{task: func() error { return errTask }, failed: failed}
}

func run(_ context.Context, it *item) error {
	if it.task != nil {
		if err := it.task(); err != nil {
			return err
		}
	}
	it.ends.Add(1)
	return nil
}

func report(it *item, err error) {
	defer it.ends.Add(1)
	if it.failed != nil {
		it.failed(err)
	}
}

// A checked pool remembers every item that it was offered.
type checked struct {
	*grain.Pool[*item]
	items []*item
}

func newPool(opts ...grain.Option) (p *checked) {
	explore.Setup(func() { p = &checked{Pool: grain.NewPool(run, report, opts...)} })
	return p
}

func newKeyed(opts ...grain.Option) (p *checked) {
	key := func(it *item) int { return it.key }
	explore.Setup(func() { p = &checked{Pool: grain.NewKeyedPool(key, run, report, opts...)} })
	return p
}

// offer is a Submit that may fail only with one of allowed.
func (p *checked) offer(ctx context.Context, it *item, allowed ...error) *item {
	p.items = append(p.items, it)
	err := p.Submit(ctx, it)
	it.accepted = err == nil
	explore.Assert(err == nil || slices.ContainsFunc(allowed, func(e error) bool { return errors.Is(err, e) }), "Submit returned %v", err)
	return it
}

func (p *checked) submit(it *item) *item { return p.offer(background, it) }

// hold starts an item of a key, and returns what lets it end.
func (p *checked) hold(key int) (it *item, release func()) {
	var released explore.Counter
	it = does(func() { released.Await(1) })
	it.key = key
	explore.Setup(func() {
		p.submit(it)
		explore.Settle()
	})
	return it, func() { released.Add(1) }
}

// warm opens the path of Submit that takes no mutex.
func (p *checked) warm() *checked {
	explore.Setup(func() {
		p.submit(new(item))
		explore.Settle()
	})
	return p
}

// rest asserts that each accepted item ends once, with no Close to prompt it, and no other item does.
func (p *checked) rest() {
	explore.Settle()
	explore.Setup(func() {
		var accepted uint64
		for _, it := range p.items {
			if it.accepted {
				accepted++
				it.ends.Await(1)
			}
		}
		explore.NoError(p.Close(background))
		for i, it := range p.items {
			ends := it.ends.Load()
			explore.Assert(ends <= 1 && it.accepted == (ends == 1), "item %d, accepted: %t, ended %d times", i, it.accepted, ends)
		}
		s := p.Stats()
		explore.Assert(s.Accepted == accepted && s.Succeeded+s.Failed == accepted && s.Running+s.Queued == 0 &&
			s.Rejected == uint64(len(p.items))-accepted, "at rest, with %d of %d items accepted: %+v", accepted, len(p.items), s)
	})
}

func ended(after string, items ...*item) {
	for i, it := range items {
		explore.Assert(it.ends.Load() == 1, "%s returned before item %d had ended", after, i)
	}
}

func TestSubmitAgainstAWorkerThatLeaves(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newPool(grain.Workers(1 + explore.Choose(2)))
		_, release := p.hold(0)
		release()
		p.submit(new(item))
		p.rest()
	})
}

func TestNoItemWaitsBehindOneThatBlocks(t *testing.T) {
	explore.Run(t, 0, 3000, func() {
		p := newPool(grain.Workers(3)).warm()
		var met explore.Counter
		meet := func() { p.submit(does(func() { met.Meet(3) })) }
		meet()
		explore.Together(meet, meet)
		p.rest()
	})
}

// The worker stays, inside a task that waits for Submit to return, so only its announcement can tell of the room.
func TestSubmitterAgainstTheItemThatMakesRoom(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newPool([][]grain.Option{
			{grain.Workers(1), grain.Queue(1)},
			{grain.Workers(1), grain.Queue(1), grain.Retry(1, 0, 0)},
		}[explore.Choose(2)]...)
		var submitted explore.Counter
		_, release := p.hold(0)
		explore.Setup(func() { p.submit(does(func() { submitted.Await(1) })) })
		release()
		p.submit(new(item))
		submitted.Add(1)
		p.rest()
	})
}

func TestPoolNeverHoldsMoreThanItsCapacity(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newPool(grain.Workers(1), grain.Queue(2), grain.MaxWait(0))
		_, release := p.hold(0)
		offer := func(priority int) func() {
			return func() { p.offer(grain.WithPriority(background, priority), new(item), grain.ErrFull) }
		}
		explore.Together(offer(0), offer(0), offer(explore.Choose(2)))
		s := p.Stats()
		explore.Assert(s.Accepted == 3 && s.Rejected == 1, "with room for 3 items: %+v", s)
		release()
		p.rest()
	})
}

// The later calls reuse the first one's place in line, and must not find its answer there.
func TestSubmitterThatGivesUp(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newPool(grain.Workers(1), grain.Queue(0))
		ctx, cancel := context.WithCancel(background)
		_, release := p.hold(0)
		explore.Together(func() {
			p.offer(ctx, new(item), context.Canceled)
			p.submit(new(item))
		}, cancel, release)
		p.rest()
	})
}

func TestSubmitterHearsOfItsLimitersNewSize(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		l := grain.NewLimiter(grain.Workers(1))
		p := newPool(grain.Within(l), grain.Queue(0))
		_, release := p.hold(0)
		explore.Together(func() { p.submit(does(release)) }, func() { l.Resize(2) })
		p.rest()
	})
}

func TestItemWithAPriorityAgainstAWorkerThatLeaves(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		p := newPool(grain.Workers(2))
		_, release := p.hold(0)
		release()
		var met explore.Counter
		for _, priority := range []int{1, -1} {
			p.offer(grain.WithPriority(background, priority), does(func() { met.Meet(2) }))
		}
		p.rest()
	})
}

func TestStatsAddUpAtAnyMoment(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newPool(grain.Workers(1))
		_, release := p.hold(0)
		release()
		explore.Together(func() { p.submit(new(item)) }, func() {
			s := p.Stats()
			explore.Assert(s.Running <= 1 && s.Queued <= 2 && s.Accepted == s.Succeeded+uint64(s.Running+s.Queued), "%+v", s)
		})
		p.rest()
	})
}

// The worker goes on to an item that waits for Flush, so a Flush that misses the first never returns.
func TestFlushAgainstItsLastItem(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newPool([][]grain.Option{{grain.Workers(1)}, {grain.Workers(1), grain.Retry(1, 0, 0)}}[explore.Choose(2)]...)
		first, release := p.hold(0)
		release()
		explore.NoError(p.Flush(background))
		ended("Flush", first)
		p.rest()
	})
}

func TestFlushCountsNoItemTwice(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newPool(grain.Workers(2))
		first, release := p.hold(0)
		second, releaseSecond := p.hold(0)
		release()
		go func() {
			explore.Settle()
			releaseSecond()
		}()
		explore.NoError(p.Flush(background))
		ended("Flush", first, second)
		p.rest()
	})
}

// A later item, which a worker on its way takes with no mutex, must not be counted for the earlier one.
func TestFlushAndIdleAgainstSubmit(t *testing.T) {
	for name, wait := range map[string]func(*checked, context.Context) error{"Flush": (*checked).Flush, "Idle": (*checked).Idle} {
		t.Run(name, func(t *testing.T) {
			explore.Run(t, 2, 1000, func() {
				p := newPool(grain.Workers(2))
				first, release := p.hold(0)
				_, releaseOther := p.hold(0)
				releaseOther()
				explore.Together(func() {
					explore.NoError(wait(p, background))
					ended(name, first)
				}, func() {
					p.submit(new(item))
					explore.Settle()
					explore.Setup(func() {
						release()
						explore.Settle()
					})
				})
				p.rest()
			})
		})
	}
}

func TestFlushCoversItemsWithAPriority(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		p, urgent := newPool(grain.Workers(2)), grain.WithPriority(background, 1)
		first := p.offer(urgent, does(explore.Settle))
		explore.Together(func() {
			explore.NoError(p.Flush(background))
			ended("Flush", first)
		}, func() { p.offer(urgent, new(item)) })
		p.rest()
	})
}

func TestFlushWaitsForNoLaterItem(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		p := newPool(grain.Workers(1))
		var flushed explore.Counter
		first, release := p.hold(0)
		explore.Together(func() {
			explore.NoError(p.Flush(background))
			ended("Flush", first)
			flushed.Add(1)
		}, func() {
			explore.Settle()
			release()
			p.submit(does(func() { flushed.Await(1) }))
		})
		p.rest()
	})
}

func TestIdleWaitsForItemsThatItemsSubmit(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		p := newPool(grain.Workers(2)).warm()
		second := new(item)
		first := p.submit(does(func() { p.submit(second) }))
		explore.NoError(p.Idle(background))
		ended("Idle", first, second)
		p.rest()
	})
}

func TestCloseAgainstSubmit(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p, it := newPool(grain.Workers(1)).warm(), new(item)
		var endsAtClose int
		explore.Together(func() { p.offer(background, it, grain.ErrClosed) }, func() {
			explore.NoError(p.Close(background))
			endsAtClose = it.ends.Load()
		})
		explore.Assert(it.accepted == (endsAtClose == 1), "accepted: %t, but ended %d times before Close returned", it.accepted, endsAtClose)
		explore.Assert(!p.offer(background, new(item), grain.ErrClosed).accepted, "a closed pool took an item")
		p.rest()
	})
}

func TestCloseReleasesASubmitter(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		p := newPool(grain.Workers(1), grain.Queue(0))
		first, release := p.hold(0)
		closeAll := func() {
			explore.NoError(p.Close(background))
			ended("Close", first)
		}
		explore.Together(closeAll, closeAll, func() {
			p.offer(background, new(item), grain.ErrClosed)
			release()
		})
		p.rest()
	})
}

func TestCloseThatGivesUpReportsEachItemOnce(t *testing.T) {
	for name, create := range map[string]func() *checked{
		"plain":       func() *checked { return newPool(grain.Workers(2)) },
		"keyed":       func() *checked { return newKeyed(grain.Workers(2)) },
		"keyed, rate": func() *checked { return newKeyed(grain.Workers(2), grain.Rate(1, time.Second)) },
		"retry":       func() *checked { return newPool(grain.Workers(2), grain.Retry(2, time.Second, time.Second)) },
	} {
		t.Run(name, func(t *testing.T) {
			explore.Run(t, 1, 1000, func() {
				p := create()
				ctx, cancel := context.WithCancel(background)
				cancel()
				explore.Setup(func() {
					p.submit(fails(nil))
					p.submit(&item{failed: func(error) { runtime.Goexit() }})
					p.submit(new(item))
				})
				err := p.Close(ctx)
				explore.Assert(err == nil || errors.Is(err, context.Canceled), "Close returned %v", err)
				ended("Close", p.items...)
				p.rest()
			})
		})
	}
}

func TestCloseStartsNoItemAfterItsCancellation(t *testing.T) {
	explore.Bounded(t, 2, func() {
		ctx, cancel := context.WithCancel(background)
		var started, dropped explore.Counter
		p := grain.NewPool(func(ctx context.Context, _ int) error {
			started.Add(1)
			<-ctx.Done()
			return nil
		}, func(int, error) { dropped.Add(1) }, grain.Workers(1))
		explore.Setup(func() {
			explore.NoError(errors.Join(p.TrySubmit(0), p.TrySubmit(1)))
			explore.Settle()
			cancel()
		})
		explore.Assert(errors.Is(p.Close(ctx), context.Canceled), "Close did not give up")
		explore.Assert(started.Load() == 1 && dropped.Load() == 1, "%d items started and %d were dropped", started.Load(), dropped.Load())
	})
}

func TestNoItemStartsOverALoweredLimit(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newPool(grain.Workers(2))
		_, release := p.hold(0)
		_, releaseSecond := p.hold(0)
		ctx := grain.WithPriority(background, explore.Choose(2))
		releaseSecond()
		p.Resize(1)
		late := p.offer(ctx, new(item))
		explore.Settle()
		explore.Assert(late.ends.Load() == 0, "an item ran beside another after Resize(1)")
		release()
		p.rest()
	})
}

func TestRaisedLimitStartsQueuedItemsAndAdmitsSubmitters(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newPool(grain.Workers(1), grain.Queue(explore.Choose(2)))
		_, release := p.hold(0)
		explore.Together(func() { p.submit(does(release)) }, func() { p.Resize(2) })
		p.rest()
	})
}

func TestPauseHoldsLaterItemsUntilResume(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newPool(grain.Workers(1))
		_, release := p.hold(0)
		release()
		p.Pause()
		late := p.submit(new(item))
		explore.Settle()
		explore.Assert(late.ends.Load() == 0, "an item ran in a paused pool")
		explore.Setup(p.Resume)
		p.rest()
	})
}

func TestResumeAndCloseAgainstAWorkerThatPauseSentAway(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		p := newPool(grain.Workers(1))
		_, release := p.hold(0)
		explore.Setup(func() { p.submit(new(item)) })
		release()
		p.Pause()
		if explore.Choose(2) == 0 {
			p.Resume()
		} else {
			explore.Together(p.Pause, func() { explore.NoError(p.Close(background)) })
		}
		p.rest()
	})
}

// inTurn returns items of one key, each of which asserts that those before it have ended.
func inTurn(key, n int) []*item {
	items := make([]*item, n)
	for i := range items {
		items[i] = does(func() { ended("a turn", items[:i]...) })
		items[i].key = key
	}
	return items
}

func TestParkingAgainstTheEndOfTheTurnBefore(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		p := newKeyed(grain.Workers(2))
		first, release := p.hold(0)
		explore.Setup(func() { p.submit(does(func() { ended("a turn", first) })) })
		release()
		p.rest()
	})
}

func TestItemsOfAKeyTakeTurns(t *testing.T) {
	explore.Run(t, 1, 3000, func() {
		p := newKeyed([][]grain.Option{{grain.Workers(3)}, {grain.Within(grain.NewLimiter(grain.Workers(2)))}}[explore.Choose(2)]...)
		explore.Setup(func() {
			for _, it := range inTurn(0, 3) {
				p.submit(it)
			}
		})
		p.rest()
	})
}

func TestSlowKeyHoldsUpNoOther(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newKeyed(grain.Workers(2))
		first, release := p.hold(0)
		other := does(release)
		other.key = 1
		explore.Together(func() { p.submit(does(func() { ended("a turn", first) })) }, func() { p.submit(other) })
		p.rest()
	})
}

func TestFailedSubmitsToItsOwnFullPool(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		workers := 1 + explore.Choose(2)
		p := newPool(grain.Workers(workers), grain.Queue(0))
		var met explore.Counter
		explore.Setup(func() {
			for range workers {
				p.submit(fails(func(error) {
					met.Meet(workers)
					p.offer(background, new(item), grain.ErrFull)
				}))
			}
		})
		p.rest()
	})
}

func TestFailedWaitsForRoomThatWillCome(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newPool(grain.Workers(2), grain.Queue(0))
		_, release := p.hold(0)
		explore.Setup(func() { p.submit(fails(func(error) { p.submit(new(item)) })) })
		release()
		p.rest()
	})
}

func TestTwoFullPoolsHandFailuresToEachOther(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		pools := []*checked{newPool(grain.Workers(1), grain.Queue(0)), newPool(grain.Workers(1), grain.Queue(0))}
		var met explore.Counter
		explore.Setup(func() {
			for i, p := range pools {
				p.submit(fails(func(error) {
					met.Meet(2)
					pools[1-i].offer(background, new(item), grain.ErrFull)
				}))
			}
		})
		explore.Settle()
		explore.Assert(pools[0].items[1].accepted || pools[1].items[1].accepted, "both were refused, where one would do")
		pools[0].rest()
		pools[1].rest()
	})
}

func TestCloseFromFailedWaitsForAllButItself(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		p := newPool(grain.Workers(2))
		other, release := p.hold(0)
		explore.Setup(func() {
			p.submit(fails(func(error) {
				explore.NoError(p.Close(background))
				ended("Close", other)
			}))
		})
		release()
		p.rest()
	})
}

func TestCloseFromFailedDoesNotWaitForAnotherReport(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		p := newPool(grain.Workers(2))
		var begun, closed explore.Counter
		explore.Setup(func() {
			p.submit(&item{
				task:   func() error { begun.Await(1); return errTask },
				failed: func(error) { closed.Await(1) },
			})
			p.submit(fails(func(error) {
				begun.Add(1)
				explore.NoError(p.Close(background))
				closed.Add(1)
			}))
		})
		p.rest()
	})
}

func TestFailedIsRefusedOnceALowerLimitLeavesItAlone(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		p := newPool(grain.Workers(2), grain.Queue(0))
		_, release := p.hold(0)
		explore.Setup(func() {
			p.submit(fails(func(error) { p.offer(background, new(item), grain.ErrFull) }))
			explore.Settle()
		})
		p.Resize(1)
		release()
		p.rest()
	})
}

// The first report has had its answer, and must no longer count as waiting when the second comes to wait.
func TestWaitThatHasEndedClosesNoDeadlock(t *testing.T) {
	explore.Bounded(t, 0, func() {
		p := newPool(grain.Workers(2), grain.Queue(0))
		var stage explore.Counter
		_, release := p.hold(0)
		second := fails(func(error) { p.submit(new(item)) })
		second.task = func() error { stage.Await(1); return errTask }
		explore.Setup(func() {
			for _, step := range []func(){
				func() { p.submit(fails(func(error) { p.submit(second); stage.Await(2) })) },
				release,
				func() { p.submit(new(item)) }, // takes the place in line that the first report had
				func() { stage.Add(1) },
				func() { stage.Add(1) },
			} {
				go step()
				explore.Settle()
			}
		})
		p.rest()
	})
}

func TestNewcomerOvertakesNoSubmitter(t *testing.T) {
	explore.Random(t, 3000, func() {
		p := newPool(grain.Workers(1), grain.Queue(0))
		_, release := p.hold(0)
		var released explore.Counter
		explore.Setup(func() {
			for range 2 {
				go p.submit(does(func() { released.Await(1) }))
				explore.Settle()
			}
		})
		explore.Together(explore.OneOf(release, func() { p.Resize(3) }), func() {
			p.items = append(p.items, new(item))
			explore.Assert(p.TrySubmit(new(item)) != nil, "a newcomer took the room")
		})
		explore.Setup(func() {
			release()
			released.Add(1)
			p.rest()
		})
	})
}

// The item goes into a slot, with its turn, just as a worker looks there.
func TestSubmitAgainstAWorkerThatClaims(t *testing.T) {
	explore.Run(t, 2, 500, func() {
		p := newKeyed(explore.OneOf([]grain.Option{grain.Workers(2)}, []grain.Option{grain.Workers(2), grain.KeepValues()})...)
		first, release := p.hold(0)
		_, releaseOther := p.hold(1)
		releaseOther()
		p.submit(does(func() { ended("a turn", first) }))
		explore.Settle()
		explore.Setup(release)
		p.rest()
	})
}

// A worker has an item in hand that it cannot start yet, and so puts back, as Close gives up.
func TestCloseAgainstAnItemInHand(t *testing.T) {
	explore.Run(t, 1, 500, func() {
		ctx, cancel := context.WithCancel(background)
		cancel()
		p := newKeyed(explore.OneOf(grain.Workers(2), grain.Within(grain.NewLimiter(grain.Workers(2)))))
		_, release := p.hold(0)
		p.submit(&item{key: explore.Choose(2), failed: func(error) { runtime.Goexit() }})
		explore.Together(func() {
			explore.Assert(errors.Is(p.Close(ctx), context.Canceled), "Close did not give up")
			ended("Close", p.items...)
		}, func() {
			if it := p.items[1]; it.key != 0 { // or else it is reported after the one that runs
				it.ends.Await(1)
			}
			explore.Settle()
			explore.Setup(release)
		})
		p.rest()
	})
}

// Whatever is called beside whatever else, each item ends once, in its turn and within the bound.
func TestAnyMixOfCalls(t *testing.T) {
	explore.Random(t, 8000, func() {
		runtime.GOMAXPROCS(1 + explore.Choose(2))
		l := grain.NewLimiter(grain.Workers(2))
		opts := []grain.Option{
			explore.OneOf(grain.Workers(1), grain.Workers(2), grain.MaxWorkers(2), grain.Within(l)), grain.Queue(explore.OneOf(0, 1, 8)),
			explore.OneOf(grain.Observe(grain.Observer{}), grain.MaxWait(time.Second), grain.Rate(1, time.Second), grain.Retry(2, time.Second, time.Second)),
		}
		keyed := explore.OneOf(false, true)
		p := map[bool]func(...grain.Option) *checked{false: newPool, true: newKeyed}[keyed](opts...)
		ctx, cancel := context.WithCancel(background)
		var running explore.Counter
		var byKey [2]explore.Counter
		var submit func()
		submit = func() {
			it := &item{key: explore.Choose(2)}
			it.task = func() error {
				explore.Assert(running.Add(1) <= 2 && (byKey[it.key].Add(1) == 1 || !keyed), "too many tasks run")
				defer running.Add(-1)
				defer byKey[it.key].Add(-1)
				explore.OneOf(func() {}, func() {}, func() { time.Sleep(time.Millisecond) }, runtime.Goexit)()
				return explore.OneOf(nil, nil, errTask)
			}
			if len(p.items) < 4 {
				it.failed = func(error) { explore.OneOf(func() {}, submit, runtime.Goexit)() }
			}
			p.offer(grain.WithPriority(ctx, explore.OneOf(0, 0, 1, -1)), it, grain.ErrFull, grain.ErrClosed, context.Canceled)
		}
		covers := func(name string, wait func(context.Context) error) func() {
			return func() {
				before := slices.DeleteFunc(slices.Clone(p.items), func(it *item) bool { return !it.accepted })
				if err := wait(ctx); err == nil || name == "Close" {
					ended(name, before...)
				}
			}
		}
		caller := func() {
			submit()
			for range 2 {
				explore.OneOf(submit, submit, submit, submit, submit, cancel, covers("Flush", p.Flush), covers("Idle", p.Idle), covers("Close", p.Close),
					func() { p.Resize(1 + explore.Choose(2)) }, func() { p.Pause(); p.Resume() })()
			}
		}
		explore.Together(caller, caller)
		explore.NoError(p.Idle(background))
		p.rest()
		explore.AssertIdle()
	})
}

// The worker has seen all the items already, and takes them by its shortest path.
func TestWorkerHeedsAPauseAndAPriorityBetweenItemsThatItKnowsOf(t *testing.T) {
	explore.Run(t, 1, 200, func() {
		p := newPool(grain.Workers(1))
		_, release := p.hold(0)
		urgent := new(item)
		last := does(func() { ended("its turn", urgent) })
		first := does(explore.OneOf(p.Pause, func() { p.offer(grain.WithPriority(background, 1), urgent) }))
		explore.Setup(func() {
			p.submit(first)
			p.submit(last)
		})
		release()
		if explore.Settle(); !urgent.accepted {
			p.offer(grain.WithPriority(background, 1), urgent)
		}
		p.Resume()
		p.rest()
	})
}

func TestSlotIsLentToThePoolAndComesBack(t *testing.T) {
	explore.Run(t, 1, 2000, func() {
		l := grain.NewLimiter(grain.Workers(1))
		p := newPool(grain.Within(l), grain.Queue(0))
		var running explore.Counter
		work := func() {
			explore.Assert(running.Add(1) == 1, "two tasks use one slot")
			running.Add(-1)
		}
		explore.NoError(l.Do(background, func(ctx context.Context) error {
			p.offer(ctx, does(work))
			p.offer(ctx, does(work))
			work()
			defer work()
			return explore.OneOf(p.Flush, p.Idle)(ctx)
		}))
		p.rest()
		explore.Assert(l.Stats().Running == 0, "a slot is still taken")
	})
}

func TestLoanAgainstTheEndOfItsLender(t *testing.T) {
	explore.Random(t, 1000, func() {
		l := grain.NewLimiter(grain.Workers(1+explore.Choose(2)), explore.OneOf(grain.Queue(9), grain.Rate(1, time.Second)))
		p := newPool(grain.Within(l), grain.Queue(explore.Choose(2)))
		var submitted explore.Counter
		lend := func() {
			explore.NoError(l.Do(background, func(ctx context.Context) error {
				before := submitted.Load()
				go func() {
					for range 3 {
						p.offer(ctx, new(item))
						submitted.Add(1)
					}
				}()
				submitted.Await(before + explore.Choose(4))
				return nil
			}))
		}
		explore.Together(lend, lend)
		submitted.Await(6)
		p.rest()
		explore.Assert(l.Stats().Running == 0, "%+v", l.Stats())
	})
}

// The first Flush may give up, and then leaves its item to the second.
func TestFlushesThatOverlapEachWaitForTheirOwnItems(t *testing.T) {
	explore.Random(t, 2000, func() {
		p := newPool(grain.Workers(2))
		ctx, cancel := context.WithCancel(background)
		first, release := p.hold(0)
		explore.Setup(func() {
			go func() {
				if p.Flush(ctx) == nil {
					ended("the first Flush", first)
				}
			}()
			explore.Settle()
		})
		second := p.submit(new(item))
		explore.Together(func() {
			explore.NoError(p.Flush(background))
			ended("the second Flush", first, second)
		}, func() {
			cancel()
			release()
		})
		p.rest()
	})
}

// Only the item of the free key can end the one that is stuck.
func TestFreeKeyGetsIntoAFullPool(t *testing.T) {
	explore.Random(t, 3000, func() {
		p := newKeyed(grain.Workers(2), grain.Queue(0))
		_, release := p.hold(0)
		other := does(release)
		other.key = 1
		p.submit(new(item))
		explore.Together(func() { p.submit(new(item)) }, func() { p.submit(other) })
		p.rest()
	})
}

func TestCloseThatGivesUpReportsAKeyInOrder(t *testing.T) {
	explore.Random(t, 1500, func() {
		ctx, cancel := context.WithCancel(background)
		cancel()
		p := newKeyed(grain.Workers(2), grain.Retry(1+explore.Choose(2), time.Second, time.Second))
		explore.Setup(func() {
			for i := range 3 {
				p.submit(fails(func(error) { ended("a turn", p.items[:i]...) }))
			}
		})
		_ = p.Close(ctx) // they may all have failed by then
		ended("Close", p.items...)
		p.rest()
	})
}
