package conformance

// Under sustained load, start-up included, a self-sized limit gets 85% of the successes of the
// best fixed size, with at most twice the tasks running of the smallest size that gets 95% of those.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

const leastShare = 0.85

// A load is a backend under all the work that it can take.
type load struct {
	best    int           // the smallest fixed size with the highest throughput
	latency time.Duration // the mean time of a call at that size
	lasting time.Duration
	ceiling int // 0 for the default
	backend func() workload.Backend
}

// items returns the work that a form with the least share finishes in the load's time.
func (l load) items() int {
	all := float64(l.best) * float64(l.lasting) / float64(l.latency)
	return int(max(leastShare*all, min(all, 1000))) // a long loop stays one
}

func (l load) run(t *testing.T, f form, opts ...grain.Option) (took time.Duration, running float64) {
	t.Helper()
	var m meter
	took = timeOf(t, func() error { return f.run(t.Context(), l.items(), m.of(l.backend()), opts...) })
	return took, m.meanRunning(took)
}

func (l load) wantNearBest(t *testing.T, f form) {
	t.Helper()
	var opts []grain.Option
	if l.ceiling > 0 {
		opts = append(opts, grain.MaxWorkers(l.ceiling))
	}
	took, running := l.run(t, f, opts...)
	// No size beats the backend's capacity, so the best one need only run to settle a near miss.
	best := time.Duration(l.items()) * l.latency / time.Duration(l.best)
	if best < times(leastShare, took) {
		best, _ = l.run(t, f, grain.Workers(l.best))
	}
	share := float64(best) / float64(took)
	t.Logf("%.0f%% of the best throughput, with %.1f running where %d is best", 100*share, running, l.best)
	wantAtLeast(t, "share of the best throughput", share, leastShare)
	wantAtMost(t, "mean of tasks running", running, 2*math.Ceil(0.95*float64(l.best)))
}

func TestSustainedLoadThatOnlyWaits(t *testing.T) {
	for _, l := range []load{
		{best: 64, latency: 5 * ms, lasting: 3 * time.Second},
		{best: 1000, latency: 150 * ms, lasting: 3 * time.Second, ceiling: 1000}, // 20 rounds leave no time for a ramp
	} {
		t.Run(fmt.Sprint(l.best), func(t *testing.T) {
			simulateForms(t, func(t *testing.T, f form, d *dice) {
				latency := d.around(l.latency)
				l := l
				l.latency, l.backend = latency, func() workload.Backend { return workload.Sleeping(latency) }
				l.wantNearBest(t, f)
			})
		})
	}
}

// eachCapacity runs test with a backend of the usual capacity, and with one that the seed chooses
// from the small ones and from the others.
func eachCapacity(t *testing.T, usual int, test func(t *testing.T, f form, d *dice, capacity int)) {
	for _, r := range [][2]int{{2, 2}, {3, 9}, {10, 40}, {usual, usual}} {
		t.Run(fmt.Sprint(r[0], "-", r[1]), func(t *testing.T) {
			simulateForms(t, func(t *testing.T, f form, d *dice) { test(t, f, d, d.between(r[0], r[1])) })
		})
	}
}

// lasting is how long f gets to size itself to a backend. A form that starts wide
// sends a small one a first round that no later limit can take back.
func lasting(f form, capacity int) time.Duration {
	if f.isLoop() || capacity >= 16 {
		return 3 * time.Second
	}
	return 30 * time.Second
}

func TestSustainedLoadOnABackendThatQueues(t *testing.T) {
	eachCapacity(t, 12, func(t *testing.T, f form, d *dice, slots int) {
		latency := d.around(5 * ms)
		load{slots, latency, lasting(f, slots), 0, func() workload.Backend { return workload.Queueing(slots, latency) }}.wantNearBest(t, f)
	})
}

func TestSustainedLoadOnABackendThatCollapses(t *testing.T) {
	collapsing := func(t *testing.T, f form, knee int, latency, lasting time.Duration) {
		load{knee, latency, lasting, 0, func() workload.Backend { return workload.Collapsing(knee, latency) }}.wantNearBest(t, f)
	}
	eachCapacity(t, 16, func(t *testing.T, f form, d *dice, knee int) {
		run := lasting(f, knee)
		if knee == 2 && !f.isLoop() {
			run *= 4 // the last task of that round alone takes 5 s
		}
		collapsing(t, f, knee, d.around(5*ms), run)
	})
	t.Run("slowly", func(t *testing.T) {
		simulateForms(t, func(t *testing.T, f form, d *dice) { collapsing(t, f, 16, d.around(50*ms), 30*time.Second) })
	})
}

func TestSustainedLoadOnABackendThatRefuses(t *testing.T) {
	eachCapacity(t, 20, func(t *testing.T, f form, d *dice, slots int) {
		latency := d.around(5 * ms)
		var refused atomic.Int64 // by the self-sized run, as the best size meets no refusal
		l := load{slots, latency, lasting(f, slots), 0, func() workload.Backend {
			call := workload.Refusing(slots, latency)
			return func(ctx context.Context) error {
				for errors.Is(call(ctx), workload.ErrRefused) {
					refused.Add(1)
					grain.Overloaded(ctx)
				}
				return nil
			}
		}}
		l.wantNearBest(t, f)
		share := float64(refused.Load()) / float64(refused.Load()+int64(l.items()))
		t.Logf("%.1f%% of the calls refused", 100*share)
		wantAtMost(t, "share of the calls refused", share, 0.05)
	})
}

func TestSustainedLoadWithALongTail(t *testing.T) {
	simulateForms(t, func(t *testing.T, f form, d *dice) {
		const latency = 10 * ms
		seed := uint64(d.between(0, 1<<20))
		load{64, times(1.19, latency), 3 * time.Second, 0, func() workload.Backend { return workload.LongTail(latency, seed) }}.wantNearBest(t, f)
	})
}

func TestSustainedLoadOnABackendThatQueuesAndTimesOut(t *testing.T) {
	simulate(t, "For", func(t *testing.T, d *dice) {
		slots, latency := d.between(2, 9), d.around(100*ms)
		call := workload.Queueing(slots, latency)
		wantErr(t, grain.For(t.Context(), 1000, func(ctx context.Context, _ int) error { return call(ctx) }, grain.Timeout(20*latency)), nil)
	})
}

// The best size changes halfway through the items. No fixed size beats the ceiling, which the narrow half only queues.
func TestSustainedLoadThatChanges(t *testing.T) {
	const slots, n = 3, 9000
	for name, narrowFirst := range map[string]bool{"narrow_then_wide": true, "wide_then_narrow": false} {
		t.Run(name, func(t *testing.T) {
			simulateForms(t, func(t *testing.T, f form, d *dice) {
				quick, slow := d.around(ms), d.around(20*ms)
				narrow := workload.Queueing(slots, quick)
				var calls atomic.Int64
				took := timeOf(t, func() error {
					return f.run(t.Context(), n, func(ctx context.Context, _ int) error {
						if calls.Add(1) <= n/2 == narrowFirst {
							return narrow(ctx)
						}
						return pause(ctx, slow)
					})
				})
				wantWithin(t, 1/leastShare, took, rounds(n/2, slots, quick)+rounds(n/2, 64, slow))
			})
		})
	}
}

func TestSustainedLoadOfUnevenTasks(t *testing.T) {
	simulateForms(t, func(t *testing.T, f form, d *dice) {
		const latency = 25 * ms
		load{64, latency, 3 * time.Second, 0, func() workload.Backend {
			return func(ctx context.Context) error { return pause(ctx, d.exponential(latency)) }
		}}.wantNearBest(t, f)
	})
}
