package sizing

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// each runs a story for each size, in lockstep and with more and more jitter.
func each(t *testing.T, sizes []int, story func(w *world, size int)) {
	for _, size := range sizes {
		for seed, jitter := range []float64{0, 0.02, 0.1, 0.3} {
			t.Run(fmt.Sprintf("%d/jitter=%v", size, jitter), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(seed), uint64(size)))
				story(&world{t: t, random: random, jitter: jitter, sizer: New(1, defaultCeiling, 0)}, size)
			})
		}
	}
}

// wantNear fails unless the backend was used as by best workers, with few more than those.
func (w *world) wantNear(best int, latency time.Duration) {
	w.t.Helper()
	share := float64(w.served) * latency.Seconds() / w.now.Seconds() / float64(best)
	running := w.busy.Seconds() / w.now.Seconds()
	w.t.Logf("%.0f%% of the best throughput, %.1f running, %d served, %d failed, %d refused", 100*share, running, w.served, w.failed, w.refusals)
	if share < 0.85 || running > 2*math.Ceil(0.95*float64(best)) {
		w.t.Errorf("want 85%% of the throughput of %d workers, with at most twice as many", best)
	}
}

func (w *world) wantFew(what string, n int, share float64) {
	w.t.Helper()
	if float64(n) > share*float64(w.served) {
		w.t.Errorf("%d %s for %d successes, want at most %v for each", n, what, w.served, share)
	}
}

var capacities = []int{8, 10, 12, 14, 16, 20, 24, 28, 33, 40, 48, 56}

func TestBackendThatQueues(t *testing.T) {
	each(t, append([]int{2, 3, 4, 6}, capacities...), func(w *world, slots int) {
		latency := min(5*ms, time.Duration(slots)*ms/2)
		w.backend = queueing(slots, latency)
		w.run(3*time.Second, once)
		w.wantNear(slots, latency)
	})
}

func TestBackendThatCollapses(t *testing.T) {
	for _, latency := range []time.Duration{5 * ms, 50 * ms} {
		t.Run(latency.String(), func(t *testing.T) {
			each(t, capacities[2:], func(w *world, knee int) {
				w.backend = collapsing(knee, latency, 0)
				w.run(600*latency, once)
				w.wantNear(knee, latency)
			})
		})
	}
}

func TestBackendThatCollapsesIntoTimeouts(t *testing.T) {
	each(t, capacities, func(w *world, knee int) {
		w.backend = collapsing(knee, 20*ms, 50*ms)
		w.run(20*time.Second, once)
		w.wantNear(knee, 20*ms)
		w.wantFew("errors", w.failed, 0.25)
	})
}

func TestBackendThatRefuses(t *testing.T) {
	for name, task := range map[string]call{"giving_up": complaining, "insisting": insisting(5 * ms), "hammering": insisting(0)} {
		t.Run(name, func(t *testing.T) {
			// With fewer slots the first round, which starts before any answer, alone is refused that often.
			each(t, capacities[4:], func(w *world, slots int) {
				w.backend = refusing(slots, 5*ms, ms/2)
				w.run(3*time.Second, task)
				w.wantNear(slots, 5*ms)
				w.wantFew("refusals", w.refusals, 0.05)
			})
		})
	}
}

// Both 64 and 32 workers then meet mostly refusals, and a few answers cannot tell them apart.
func TestBackendThatIsSlowToRefuse(t *testing.T) {
	each(t, []int{4, 6, 8, 12, 16}, func(w *world, slots int) {
		w.backend = refusing(slots, 5*ms, 4*ms)
		w.run(3*time.Second, complaining)
		w.wantNear(slots, 5*ms)
		w.wantFew("refusals", w.refusals, 0.1)
	})
}

func TestBackendThatAnswersItsExcessWithErrors(t *testing.T) {
	for _, quick := range []time.Duration{2 * ms, 10 * ms, 50 * ms} {
		t.Run(quick.String(), func(t *testing.T) {
			each(t, capacities, func(w *world, slots int) {
				w.backend = refusing(slots, 50*ms, quick)
				w.run(time.Minute, once)
				w.wantNear(slots, 50*ms)
				w.wantFew("errors", w.failed, 0.25)
			})
		})
	}
}

func TestTroubleAtAnyLoadCostsFewWorkers(t *testing.T) {
	for name, task := range map[string]call{"errors": once, "refusals": complaining} {
		t.Run(name, func(t *testing.T) {
			each(t, []int{0, 1, 5, 20, 40, 70}, func(w *world, percent int) {
				w.backend = sleeping(func(*world) time.Duration { return 50 * ms }, float64(percent)/100)
				w.run(6*time.Second, task)
				w.served += w.failed
				w.wantNear(defaultCeiling, 50*ms)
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
			each(t, []int{2, 5, 10, 25, 50, 100}, func(w *world, millis int) {
				unit := float64(millis) * float64(ms)
				w.backend = sleeping(func(w *world) time.Duration { return time.Duration(unit * c.latency(w.random)) }, 0)
				w.run(3*time.Second, once)
				if running := w.busy.Seconds() / w.now.Seconds(); running < 0.85*defaultCeiling {
					w.t.Errorf("%.1f running, want 85%% of %d", running, defaultCeiling)
				}
				w.wantNear(defaultCeiling, time.Duration(unit*c.mean))
			})
		})
	}
}
