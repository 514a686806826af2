package sizing

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

var seeds = flag.Int("seeds", 1, "how many seeds each story has")

// A start is where the limit begins, and how many rounds the targets then allow for.
type start struct {
	name   string
	limit  int
	rounds time.Duration
}

var starts = []start{{"narrow", tuning.narrowStart, 600}, {"wide", tuning.ceiling, 6000}}

// each runs a story from each start and for each size, in lockstep and with more and more jitter.
func each(t *testing.T, sizes []int, story func(w *world, size int, rounds time.Duration)) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it has one goroutine, and the race detector makes it ten times as slow")
	}
	for _, start := range starts {
		for _, size := range sizes {
			for i, jitter := range []float64{0, 0.02, 0.1, 0.3} {
				for seed := range *seeds {
					t.Run(fmt.Sprintf("%s/%d/jitter=%v/seed=%d", start.name, size, jitter, seed), func(t *testing.T) {
						random := rand.New(rand.NewPCG(uint64(4*seed+i), uint64(size)))
						rounds := start.rounds
						if size >= 16 { // the start is then a small part of any run
							rounds = starts[0].rounds
						}
						story(&world{t: t, random: random, jitter: jitter, sizer: NewSizer(1, start.limit, tuning.ceiling, 0)}, size, rounds)
					})
				}
			}
		}
	}
}

// wantNear fails unless the backend was used as by best workers, with few more than those.
func (w *world) wantNear(best int, latency time.Duration) {
	w.t.Helper()
	share := float64(w.served) * latency.Seconds() / w.now.Seconds() / float64(best)
	running := w.busy.Seconds() / w.now.Seconds()
	report := w.t.Logf
	if share < 0.85 || running > 2*math.Ceil(0.95*float64(best)) {
		report = w.t.Errorf
	}
	report("%.0f%% of the throughput of %d workers, with %.1f running", 100*share, best, running)
}

func (w *world) wantBusy(share float64) {
	w.t.Helper()
	if running := w.busy.Seconds() / w.now.Seconds(); running < share*float64(tuning.ceiling) {
		w.t.Errorf("%.1f running, want %.0f%% of %d", running, 100*share, tuning.ceiling)
	}
}

func (w *world) wantFew(what string, n int, share float64) {
	w.t.Helper()
	if float64(n) > share*float64(w.served) {
		w.t.Errorf("%d %s for %d successes, want at most %v for each", n, what, w.served, share)
	}
}

var capacities = []int{2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 24, 28, 33, 40, 48, 56}

func TestBackendThatQueues(t *testing.T) {
	each(t, capacities, func(w *world, slots int, rounds time.Duration) {
		w.backend = queueing(slots, 5*ms)
		w.run(rounds*5*ms, once)
		w.wantNear(slots, 5*ms)
	})
}

func TestBackendThatCollapses(t *testing.T) {
	for _, latency := range []time.Duration{5 * ms, 50 * ms} {
		t.Run(latency.String(), func(t *testing.T) {
			each(t, capacities, func(w *world, knee int, rounds time.Duration) {
				w.backend = collapsing(knee, latency, 0)
				if first := w.sizer.limit / knee; time.Duration(first*first) > rounds/8 {
					// No limit can take back a first round whose last task alone lasts a sixth of the run.
					rounds *= 4
				}
				w.run(rounds*latency, once)
				w.wantNear(knee, latency)
			})
		})
	}
}

func TestBackendThatCollapsesIntoTimeouts(t *testing.T) {
	each(t, capacities, func(w *world, knee int, rounds time.Duration) {
		w.backend = collapsing(knee, 20*ms, 50*ms)
		w.run(rounds*20*ms, once)
		w.wantNear(knee, 20*ms)
		w.wantFew("errors", w.failed, 0.25)
	})
}

func TestBackendThatRefuses(t *testing.T) {
	for name, task := range map[string]call{"giving_up": complaining, "insisting": insisting(5 * ms), "hammering": insisting(0)} {
		t.Run(name, func(t *testing.T) {
			each(t, capacities, func(w *world, slots int, rounds time.Duration) {
				w.backend = refusing(slots, 5*ms, ms/2)
				w.run(rounds*5*ms, task)
				w.wantNear(slots, 5*ms)
				w.wantFew("refusals", w.refusals, 0.05)
			})
		})
	}
}

func TestBackendThatIsSlowToRefuse(t *testing.T) {
	each(t, capacities, func(w *world, slots int, rounds time.Duration) {
		w.backend = refusing(slots, 5*ms, 4*ms)
		w.run(rounds*5*ms, complaining)
		w.wantNear(slots, 5*ms)
		w.wantFew("refusals", w.refusals, 0.05)
	})
}

func TestBackendThatAnswersItsExcessWithErrors(t *testing.T) {
	for _, quick := range []time.Duration{2 * ms, 10 * ms, 50 * ms} {
		t.Run(quick.String(), func(t *testing.T) {
			each(t, capacities, func(w *world, slots int, _ time.Duration) {
				w.backend = refusing(slots, 50*ms, quick)
				w.run(20*time.Second, once)
				w.wantNear(slots, 50*ms)
				w.wantFew("errors", w.failed, 0.25)
			})
		})
	}
}

func TestTroubleAtAnyLoadCostsFewWorkers(t *testing.T) {
	for name, task := range map[string]call{"errors": once, "refusals": complaining} {
		t.Run(name, func(t *testing.T) {
			percents := []int{0, 1, 5, 20, 40, 70}
			if name == "errors" {
				percents = append(percents, 90, 100)
			}
			each(t, percents, func(w *world, percent int, _ time.Duration) {
				w.backend = sleeping(func(*world) time.Duration { return 50 * ms }, float64(percent)/100)
				w.run(6*time.Second, task)
				share := 1 / 1.5
				if percent <= 40 {
					share = 0.85
				}
				w.wantBusy(share)
			})
		})
	}
}

func TestUnevenTasksAreNotCongestion(t *testing.T) {
	for name, c := range map[string]struct {
		mean    float64
		latency func(*rand.Rand) float64
	}{
		"exponential": {1, (*rand.Rand).ExpFloat64},
		"long_tail":   {1.19, func(r *rand.Rand) float64 { return 1 + 19*float64(r.IntN(100)/99) }},
		"hangs":       {1.49, func(r *rand.Rand) float64 { return 1 + 49*float64(r.IntN(100)/99) }},
		"two_kinds":   {0.51, func(r *rand.Rand) float64 { return 0.02 + 0.98*float64(r.IntN(2)) }},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, []int{2, 5, 10, 25, 50, 100}, func(w *world, millis int, _ time.Duration) {
				unit := float64(millis) * float64(ms)
				w.backend = sleeping(func(w *world) time.Duration { return time.Duration(unit * c.latency(w.random)) }, 0)
				share := 0.85
				if w.sizer.limit < tuning.ceiling && millis >= 50 {
					share = 1 / 1.25 // a few dozen rounds are no sustained load, and the narrow start is allowed this
				}
				w.run(3*time.Second, once)
				w.wantBusy(share)
			})
		})
	}
}

// The clock of Windows may move only every 15.6 ms, so that most tasks seem to take no time.
func TestCoarseClockChangesNothing(t *testing.T) {
	const tick = 15625 * time.Microsecond
	for _, latency := range []time.Duration{ms / 2, 5 * ms} {
		for name, c := range map[string]struct {
			backend func(size int) backend
			sizes   []int
		}{
			"sleeps":    {func(int) backend { return sleeping(func(*world) time.Duration { return latency }, 0) }, []int{64}},
			"queues":    {func(size int) backend { return queueing(size, latency) }, []int{3, 12}},
			"collapses": {func(size int) backend { return collapsing(size, latency, 0) }, []int{6, 16}},
			"fails":     {func(size int) backend { return refusing(size, latency, latency/10) }, []int{3, 12}},
		} {
			t.Run(name+"/"+latency.String(), func(t *testing.T) {
				each(t, c.sizes, func(w *world, size int, rounds time.Duration) {
					w.tick, w.backend = tick, c.backend(size)
					w.run(max(rounds*latency, 3*time.Second), once)
					w.wantNear(size, latency)
				})
			})
		}
	}
}

// together runs a story on many seeds, and returns the mean of its results.
func together(t *testing.T, limit int, story func(w *world) float64) (mean float64) {
	const many = 40
	for seed := range uint64(many) {
		mean += story(&world{t: t, random: rand.New(rand.NewPCG(seed, 0)), sizer: NewSizer(1, limit, tuning.ceiling, 0)}) / many
	}
	t.Logf("%.3f on average", mean)
	return mean
}

func exponential(mean time.Duration) backend {
	return sleeping(func(w *world) time.Duration { return time.Duration(w.random.ExpFloat64() * float64(mean)) }, 0)
}

// One doubling too many would cost a backend of two slots a sixth of the run.
func TestNarrowStartSeesCongestionInAnyOrderOfArrival(t *testing.T) {
	doubled := together(t, tuning.narrowStart, func(w *world) float64 {
		w.backend = collapsing(2, 5*ms, 0)
		if w.run(200*ms, scattered); w.running > tuning.narrowStart {
			return 1
		}
		return 0
	})
	if doubled > 0.1 {
		t.Errorf("the limit doubled in %.0f%% of the runs", 100*doubled)
	}
}

func TestUnevenTasksAreSeldomPutOnTrial(t *testing.T) {
	running := together(t, tuning.ceiling, func(w *world) float64 {
		w.backend = exponential(25 * ms)
		w.run(3*time.Second, once)
		return w.busy.Seconds() / w.now.Seconds()
	})
	if running < 0.95*float64(tuning.ceiling) {
		t.Errorf("%.1f running, want 95%% of the ceiling", running)
	}
}

// The tasks take as long as before, so only a trial of more can tell.
func TestLimitRisesWithinSecondsWhenABackendOfUnevenTasksGrows(t *testing.T) {
	limit := together(t, tuning.narrowStart, func(w *world) float64 {
		w.backend = queueing(12, 10*ms)
		w.run(10*time.Second, once)
		w.backend = exponential(10 * ms)
		w.run(3*time.Second, once)
		return float64(w.sizer.limit)
	})
	if limit < 0.85*float64(tuning.ceiling) {
		t.Errorf("the limit is %.0f after 3 s, want nearly the ceiling", limit)
	}
}

func TestNarrowLimitDoublesWhenItBeginsToHoldWorkBack(t *testing.T) {
	w := &world{t: t, random: rand.New(rand.NewPCG(1, 0)), sizer: NewSizer(1, tuning.narrowStart, tuning.ceiling, 0), demand: 2}
	w.backend = sleeping(func(*world) time.Duration { return 50 * ms }, 0)
	w.run(3*time.Second, once)
	w.demand = 0
	if w.run(10*50*ms, once); w.sizer.limit != tuning.ceiling {
		t.Errorf("the limit is %d after ten rounds", w.sizer.limit)
	}
}

// Errors that came at any load now come from too much of it, at another share or by chance at the same.
func TestErrorsThatWereUsualAreTestedAgain(t *testing.T) {
	for failing, within := range map[float64]time.Duration{1: time.Second, 7.0 / 8: 8 * time.Second} {
		w := &world{t: t, random: rand.New(rand.NewPCG(1, 0)), sizer: NewSizer(1, tuning.ceiling, tuning.ceiling, 0)}
		w.backend = sleeping(func(*world) time.Duration { return 50 * ms }, failing)
		w.run(2*time.Second, once)
		w.backend = refusing(8, 50*ms, 50*ms)
		if w.run(within, once); w.sizer.limit > 9 {
			t.Errorf("after failures of %v: the limit is %d, %v after a backend of 8 slots has come back", failing, w.sizer.limit, within)
		}
	}
}
