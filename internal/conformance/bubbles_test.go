package conformance

// A package-level value is shared by all of a package's tests. Each bubble starts
// its clock at the same instant, so to such a value time runs backwards.

import (
	"context"
	"testing"
	"time"

	"github.com/grain/grain"
)

func TestRateOfALimiterHoldsInEveryBubble(t *testing.T) {
	eachForm(t, realTime, perItem, func(t *testing.T, f form) {
		for _, size := range []grain.Option{grain.Workers(1), grain.MaxWorkers(8)} {
			l := grain.NewLimiter(grain.Rate(1, time.Second), size)
			wantErr(t, l.Do(t.Context(), nothing), nil) // on the real clock, decades ahead
			for _, idle := range []time.Duration{0, 0, 10 * time.Minute, 0} {
				bubble(t, func(t *testing.T) {
					time.Sleep(idle)
					var s starts
					wantAtMost(t, "time for 30 starts", timeOf(t, func() error { return f.on(t.Context(), l, 30, s.record) }), 30*time.Second)
					s.wantNoBurst(t, time.Second)
				})
			}
		}
	})
}

func TestBurstOfALimiterHoldsInEveryBubble(t *testing.T) {
	l := grain.NewLimiter(grain.Rate(1, time.Second), grain.Burst(5))
	for range 3 {
		bubble(t, func(t *testing.T) {
			took := timeOf(t, func() error { return callLimiter(t.Context(), l, 30, succeed) })
			wantAtLeast(t, "time for 30 starts", took, 25*time.Second)
			wantAtMost(t, "time for 30 starts", took, 30*time.Second)
		})
	}
}

func TestEvidenceFromOneBubbleDoesNotCrippleTheNext(t *testing.T) {
	eachForm(t, realTime, perItem, func(t *testing.T, f form) {
		l := grain.NewLimiter(grain.MaxWorkers(16))
		for range 2 {
			bubble(t, func(t *testing.T) {
				took := timeOf(t, func() error { return f.on(t.Context(), l, 16*100, new(gauge).sleeper(100*time.Millisecond)) })
				wantAtMost(t, "time for 10 s of healthy work", took, 15*time.Second)

				time.Sleep(30 * time.Minute)
				wantErr(t, f.on(t.Context(), l, 100, func(ctx context.Context, _ int) error {
					time.Sleep(10 * time.Millisecond)
					grain.Overloaded(ctx)
					return nil
				}), nil)
			})
		}
	})
}

func TestMaxWaitOfALimiterHoldsInEveryBubble(t *testing.T) {
	l := grain.NewLimiter(grain.MaxWorkers(1), grain.MaxWait(time.Second))
	for range 2 {
		bubble(t, func(t *testing.T) {
			defer occupy(t, l, 1)()
			start := time.Now()
			wantErr(t, l.Do(t.Context(), mustNotRun(t)), grain.ErrFull)
			wantEqual(t, "wait", time.Since(start), time.Second)
		})
	}
}

func TestOptionsLocalsAndStreamsServeEveryBubble(t *testing.T) {
	tools := newTools()
	work := using(t, tools, new(gauge).sleeper(time.Millisecond))
	opts := []grain.Option{grain.Rate(1, time.Second), grain.Timeout(time.Minute)}
	stream := grain.Flatten(grain.Batch(grain.Merge(grain.Pipe(counting(5), echoing(work), opts...)), 2, time.Second))
	for range 2 {
		eachForm(t, bubble, perItem, func(t *testing.T, f form) {
			took := timeOf(t, func() error { return f.run(t.Context(), 5, work, opts...) })
			wantEqual(t, "time taken", took.Round(time.Second), 4*time.Second)
		})
		bubble(t, func(t *testing.T) {
			got, err := stream.Collect(t.Context())
			wantErr(t, err, nil)
			wantSlice(t, "results", got, upTo(5))
		})
	}
}

// State shared between calls, such as a pooled channel or timer, would crash the second bubble.
func TestBubblesOneAfterAnother(t *testing.T) {
	twoBubbles := func(t *testing.T, test func(*testing.T)) {
		bubble(t, test)
		bubble(t, test)
	}
	eachVariant(t, twoBubbles, anyForm, func(t *testing.T, f sized) {
		var g gauge
		wantErr(t, f.run(t.Context(), 20, g.sleeper(time.Millisecond)), nil)
		wantEqual(t, "tasks started", g.started(), 20)
	})
}
