package service

import (
	"context"
	"errors"
	"io"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
	"github.com/grain/grain/internal/workload"
)

const ms = time.Millisecond

var testSteps = Options{Ceiling: 64, Step: 350 * ms, Requests: 100_000}

func tuneBackend(ctx context.Context, t *testing.T, backend workload.Backend, opts Options) (*report.Document, error) {
	t.Helper()
	return tunetest.ThroughFile(t, Describe, func(w *result.Writer) error { return loadInSteps(ctx, backend, opts, w, progress.New(io.Discard)) })
}

// disturbed slows a backend by a tenth during a span of time.
func disturbed(from, to time.Duration) workload.Backend {
	start, usual, slow := time.Now(), workload.Queueing(12, 6*ms), workload.Queueing(12, 6600*time.Microsecond)
	return func(ctx context.Context) error {
		if since := time.Since(start); from < since && since < to {
			return slow(ctx)
		}
		return usual(ctx)
	}
}

func TestServiceFindsKnownAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		backend func() workload.Backend
		limit   int
		says    []string
	}{
		"12 slots of 5 ms": {func() workload.Backend { return workload.Queueing(12, 5*ms) }, 12,
			[]string{"stops rising at 12 requests at once, where it is 2,400/s", "latency of 5 ms", "grain.Workers(12)", "holds within 15% at every step"}},
		"10 slots, off the ladder": {func() workload.Backend { return workload.Queueing(10, 5*ms) }, 10, nil},
		"slower than a step":       {func() workload.Backend { return workload.Queueing(12, 2*time.Second) }, 12, []string{"longer --duration"}},
		"one slot":                 {func() workload.Backend { return workload.Queueing(1, 5*ms) }, 1, []string{"concurrency gains nothing"}},
		"collapse past 8":          {func() workload.Backend { return workload.Collapsing(8, 5*ms) }, 8, nil},
		"refusals past 8": {func() workload.Backend { return workload.Refusing(8, 5*ms) }, 8,
			[]string{"Errors rose with the load at 12", workload.ErrRefused.Error()}},
		"no limit":              {func() workload.Backend { return workload.Sleeping(10 * ms) }, 64, []string{"Throughput was still rising"}},
		"a passing disturbance": {func() workload.Backend { return disturbed(2100*ms, 3000*ms) }, 12, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				doc, err := tuneBackend(t.Context(), t, test.backend(), testSteps)
				if err != nil {
					t.Fatal(err)
				}
				tunetest.WantAdvice(t, doc, test.limit, test.says...)
			})
		})
	}
}

// A gauge counts the calls of a backend.
type gauge struct{ calls, now, peak atomic.Int64 }

func (g *gauge) watch(backend workload.Backend) workload.Backend {
	return func(ctx context.Context) error {
		g.calls.Add(1)
		now := g.now.Add(1)
		defer g.now.Add(-1)
		for peak := g.peak.Load(); now > peak && !g.peak.CompareAndSwap(peak, now); {
			peak = g.peak.Load()
		}
		return backend(ctx)
	}
}

func TestLoadStopsRising(t *testing.T) {
	for name, test := range map[string]struct {
		backend func() workload.Backend
		peak    int64
	}{
		"at the ceiling":     {func() workload.Backend { return workload.Sleeping(10 * ms) }, 64},
		"where errors rise":  {func() workload.Backend { return workload.Refusing(4, 10*ms) }, 6},
		"well past the knee": {func() workload.Backend { return workload.Queueing(6, 10*ms) }, 24},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var g gauge
				if _, err := tuneBackend(t.Context(), t, g.watch(test.backend()), testSteps); err != nil {
					t.Fatal(err)
				}
				if g.peak.Load() != test.peak || g.now.Load() != 0 {
					t.Errorf("%d calls at once and %d left running, want %d and 0", g.peak.Load(), g.now.Load(), test.peak)
				}
			})
		})
	}
}

func TestStepIsBoundedInTimeAndCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		timed := load{clients: 4, duration: 700 * ms, requests: 1e6}
		timed.run(t.Context(), workload.Sleeping(ms))
		if took := time.Since(start); took > 702*ms || len(timed.windows) != windowsPerStep {
			t.Errorf("a step of 700 ms took %v and has %d windows", took, len(timed.windows))
		}

		var g gauge
		counted := load{clients: 4, duration: time.Hour, requests: 10}
		counted.run(t.Context(), g.watch(workload.Sleeping(ms)))
		if g.calls.Load() != 10 || !curve.Positive(counted.throughput()) {
			t.Errorf("a step of 10 requests sent %d, at %v a second", g.calls.Load(), counted.throughput())
		}
	})
}

func TestErrorsAreNotThroughput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		doc, err := tuneBackend(t.Context(), t, func(context.Context) error {
			time.Sleep(10 * ms)
			if calls.Add(1)%5 != 0 {
				return errors.New("status 500")
			}
			return nil
		}, testSteps)
		tunetest.WantError(t, err, "even one at a time", "× status 500")
		if got := doc.Set.Get(stepPrefix+"1", unitThroughput).Summary().Median; math.Round(got) != 20 {
			t.Errorf("one good answer in each 50 ms gave %v a second, want 20", got)
		}
		if len(doc.Tunings) != 0 || calls.Load() > 40 {
			t.Errorf("advice is %v after %d calls, want none, and both visits cut short", doc.Tunings, calls.Load())
		}
	})
}

func TestInterruptedLoadKeepsItsSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*testSteps.Step+200*ms)
		defer cancel()
		doc, err := tuneBackend(ctx, t, workload.Sleeping(ms), testSteps)
		if !errors.Is(err, ctx.Err()) {
			t.Fatalf("error is %v, want that of the context", err)
		}
		tunetest.WantAdvice(t, doc, 4)
		if got := doc.Set.Get(stepPrefix+"4", unitErrors).Summary().Median; got != 0 {
			t.Errorf("%v abandoned requests were counted as errors", got)
		}
	})
}
