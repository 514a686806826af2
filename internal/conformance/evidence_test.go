package conformance

// What a self-sized limit learns from errors and refusals within one call, and what it must not.

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

// Fewer workers do not help against a backend that refuses or fails some calls at any load.
func TestTroubleAtAnyLoadCostsNoWorkers(t *testing.T) {
	for _, c := range []struct {
		name       string
		share      float64
		overloaded bool
		factor     float64
	}{
		{"refusals", 0.01, true, 1.5},
		{"refusals", 0.05, true, 1.5},
		{"errors", 0.05, false, 1 / leastShare},
		{"errors", 0.4, false, 1 / leastShare},
	} {
		t.Run(fmt.Sprint(c.name, "_", c.share), func(t *testing.T) {
			simulateForms(t, func(t *testing.T, f form, d *dice) {
				const n = 64 * 300 // a trial that luck decides wrongly can cost some twenty rounds
				latency := d.around(80 * ms)
				var ran atomic.Int64
				start := time.Now()
				err := f.run(t.Context(), n, func(ctx context.Context, _ int) error {
					time.Sleep(latency)
					if ran.Add(1); !d.chance(c.share) {
						return nil
					}
					if c.overloaded {
						grain.Overloaded(ctx)
					}
					return errBoom
				}, f.keepingOn()...)
				wantErr(t, err, errBoom)
				wantEqual(t, "items run", ran.Load(), n)
				wantWithin(t, c.factor, time.Since(start), rounds(n, 64, latency))
			})
		})
	}
}

// The task never calls Overloaded, and more workers finish more items: all of them failures.
func TestQuickErrorsTakeWorkersAway(t *testing.T) {
	eachCapacity(t, 16, func(t *testing.T, f form, d *dice, slots int) {
		const turns = 400
		latency := d.around(75 * ms)
		call := workload.Refusing(slots, latency)
		var served, failed atomic.Int64
		end := time.Now().Add(turns * latency)
		// Enough items to last until the end, unless too many are spent on errors.
		err := f.run(t.Context(), slots*turns*13/10, func(ctx context.Context, _ int) error {
			if !time.Now().Before(end) {
				return nil
			}
			err := call(ctx)
			if err != nil {
				failed.Add(1)
			} else if !time.Now().After(end) {
				served.Add(1)
			}
			return err
		}, f.keepingOn()...)
		wantNilOr(t, err, workload.ErrRefused)
		share, errorRate := float64(served.Load())/float64(slots*turns), float64(failed.Load())/float64(served.Load())
		t.Logf("%.0f%% of a capacity of %d, with %.2f errors for each success", 100*share, slots, errorRate)
		wantAtLeast(t, "share of the capacity", share, leastShare)
		wantAtMost(t, "errors for each success", errorRate, 0.25)
	})
}

// No item fails in the end, so only the attempts show that there are too many workers.
func TestQuickErrorsTakeWorkersAwayUnderRetry(t *testing.T) {
	for _, f := range formsNamed("For", "Run", "ForEach", "Pool") {
		simulate(t, f.name, func(t *testing.T, d *dice) {
			slots, latency := d.between(2, 24), d.around(60*ms)
			call, n := workload.Refusing(slots, latency), 300*slots
			var attempts atomic.Int64
			took := timeOf(t, func() error {
				return f.run(t.Context(), n, func(ctx context.Context, _ int) error {
					attempts.Add(1)
					return call(ctx)
				}, grain.Retry(1000, latency/4, latency))
			})
			wantWithin(t, 1/leastShare, took, rounds(n, slots, latency))
			errorRate := float64(attempts.Load())/float64(n) - 1
			t.Logf("%.2f errors for each success", errorRate)
			wantAtMost(t, "errors for each success", errorRate, 0.25)
		})
	}
}

func refuseAfter(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		time.Sleep(d)
		grain.Overloaded(ctx)
		return errBoom
	}
}

func TestLimitStaysLowWhileNearlyAllAreRefused(t *testing.T) {
	simulateForms(t, func(t *testing.T, f form, d *dice) {
		const n = 3000
		var (
			late  meter
			calls atomic.Int64
			since atomic.Pointer[time.Time]
		)
		latency := d.around(20 * ms)
		answer := func(ctx context.Context) error {
			if d.chance(0.01) {
				return pause(ctx, latency)
			}
			return refuseAfter(latency)(ctx)
		}
		err := f.run(t.Context(), n, func(ctx context.Context, i int) error {
			if calls.Add(1) <= n/2 {
				return answer(ctx)
			}
			since.CompareAndSwap(nil, new(time.Now()))
			return late.of(answer)(ctx, i)
		}, f.keepingOn()...)
		wantErr(t, err, errBoom)
		running := late.meanRunning(time.Since(*since.Load()))
		t.Logf("%.1f running in the second half of an outage", running)
		wantAtMost(t, "mean of tasks running", running, 16)
	})
}

func TestLimitComesBackAfterAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		down  func(context.Context) error
		calls int64 // that meet the outage
		hangs bool  // the first call after it, until its timeout
	}{
		"refusals":           {refuseAfter(8 * ms), 1500, false},
		"refusals_and_hang":  {refuseAfter(8 * ms), 1500, true},
		"quick_errors":       {func(context.Context) error { return after(ms, boom)() }, 1500, false},
		"timeouts":           {func(context.Context) error { return after(time.Second, boom)() }, 600, false},
		"timeouts_with_cuts": {refuseAfter(time.Second), 300, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulateForms(t, func(t *testing.T, f form, d *dice) {
				const n = 64 * 70
				if c.hangs && f.is(ordered) {
					f.run = viaUnorderedPipe // in order, the call that hangs holds up any size
				}
				latency := d.around(120 * ms)
				var (
					calls, served  atomic.Int64
					back, finished time.Time
				)
				err := f.run(t.Context(), int(c.calls)+n, func(ctx context.Context, _ int) error {
					switch call := calls.Add(1); {
					case call <= c.calls:
						return c.down(ctx)
					case call == c.calls+1:
						if back = time.Now(); c.hangs {
							time.Sleep(2 * time.Minute)
						}
					}
					if time.Sleep(latency); served.Add(1) == n-1 {
						finished = time.Now()
					}
					return nil
				}, f.keepingOn()...)
				wantErr(t, err, errBoom)
				wantWithin(t, 1.5, finished.Sub(back), rounds(n, 64, latency))
			})
		})
	}
}

func TestRateIsReachedWithUnevenTasks(t *testing.T) {
	simulateForms(t, func(t *testing.T, f form, d *dice) {
		const n = 600
		perSecond := d.between(20, 200)
		mean := time.Duration(d.between(4, 16)) * time.Second / time.Duration(perSecond) // so many run at once
		var s starts
		wantErr(t, f.run(t.Context(), n, func(ctx context.Context, i int) error {
			defer time.Sleep(d.exponential(mean))
			return s.record(ctx, i)
		}, grain.Rate(perSecond, time.Second)), nil)
		begun := s.sorted()
		share := (n - 1) / begun[n-1].Sub(begun[0]).Seconds() / float64(perSecond)
		t.Logf("%.1f%% of %d a second, with tasks of %v", 100*share, perSecond, mean)
		wantAtLeast(t, "share of the rate", share, 0.97)
	})
}
