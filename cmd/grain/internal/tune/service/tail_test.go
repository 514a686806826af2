package service

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
	"github.com/grain/grain/internal/workload"
)

var defaultSteps = Options{Ceiling: 256, Step: time.Second, Requests: 100_000}

// tailed serves some calls at once in 5 ms each, but takes slow for a share of them.
func tailed(seed uint64, slots int, share float64, slow time.Duration) workload.Backend {
	var mu sync.Mutex
	random, busy := rand.New(rand.NewPCG(seed, 0)), make(chan struct{}, slots)
	return func(ctx context.Context) error {
		busy <- struct{}{}
		defer func() { <-busy }()
		mu.Lock()
		takes := 5 * ms
		if random.Float64() < share {
			takes = slow
		}
		mu.Unlock()
		return workload.Sleep(ctx, takes)
	}
}

func TestSlowRequestsDoNotMoveTheKnee(t *testing.T) {
	for name, test := range map[string]struct {
		slots int
		share float64
		slow  time.Duration
	}{
		"2% take a second":         {32, 0.02, time.Second},
		"5% take 300 ms":           {8, 0.05, 300 * ms},
		"1% take 2 s":              {16, 0.01, 2 * time.Second},
		"2%, off the ladder":       {20, 0.02, time.Second},
		"1% take 20 times as long": {12, 0.01, 100 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(10) {
				synctest.Test(t, func(t *testing.T) {
					start := time.Now()
					doc, err := tuneBackend(t.Context(), t, tailed(seed, test.slots, test.share, test.slow), defaultSteps)
					if err != nil {
						t.Fatal(err)
					}
					got := doc.Tunings[0].Workers
					if 4*got < 3*test.slots || 2*got > 3*test.slots || time.Since(start) > 2*time.Minute {
						t.Errorf("seed %d: advice is %d after %v:\n%s", seed, got, time.Since(start), tunetest.Prose(doc))
					}
				})
			}
		})
	}
}

// Slow requests that hold no slot leave room for more clients: 8 slots of 5 ms
// serve 1,600 a second, and at a mean latency of 25 ms that takes 40.
func TestSlowRequestsThatHoldNoSlot(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			slot, after := workload.Queueing(8, 5*ms), tailed(seed, 1000, 0.02, 750*ms)
			doc, err := tuneBackend(t.Context(), t, func(ctx context.Context) error { return cmp.Or(slot(ctx), after(ctx)) }, defaultSteps)
			if got := doc.Tunings[0].Workers; err != nil || got < 32 || got > 64 {
				t.Errorf("seed %d: advice is %d, want about 40 (error: %v)", seed, got, err)
			}
		})
	}
}

func TestSlowRequestsDoNotSinkTheThroughput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gauge
		doc, err := tuneBackend(t.Context(), t, func(ctx context.Context) error {
			if g.calls.Add(1)%50 == 0 {
				return workload.Sleep(ctx, time.Second)
			}
			return workload.Sleep(ctx, 5*ms)
		}, Options{Ceiling: 2, Step: time.Second, Requests: 100_000})
		if got := doc.Set.Get(stepPrefix+"1", unitThroughput).Summary().Median; err != nil || got < 25 || got > 55 {
			t.Errorf("one client gets %v a second, want about 40 (error: %v)", got, err)
		}
		tunetest.WantAdvice(t, doc, 2, "a few slow requests")
	})
}
