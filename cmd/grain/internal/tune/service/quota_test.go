package service

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
	"github.com/grain/grain/internal/workload"
)

// guarded answers in 20 ms, or refuses unless allow says otherwise.
func guarded(refusal error, allow func(since time.Duration) bool) workload.Backend {
	var mu sync.Mutex
	start := time.Now()
	return func(ctx context.Context) error {
		mu.Lock()
		ok := allow(time.Since(start))
		mu.Unlock()
		if !ok {
			time.Sleep(ms / 5)
			return refusal
		}
		return workload.Sleep(ctx, 20*ms)
	}
}

func bucket(rate, burst float64) func(time.Duration) bool {
	tokens, last := burst, time.Duration(0)
	return func(now time.Duration) bool {
		if tokens, last = min(burst, tokens+rate*(now-last).Seconds()), now; tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func fixedWindow(n int, per time.Duration) func(time.Duration) bool {
	used := map[time.Duration]int{}
	return func(now time.Duration) bool {
		used[now/per]++
		return used[now/per] <= n
	}
}

func TestRateLimitsGetARate(t *testing.T) {
	for name, test := range map[string]struct {
		refusal     error
		allow       func(time.Duration) bool
		least, most float64
	}{
		"a bucket":            {errTooMany, bucket(200, 200), 170, 190},
		"a deep bucket":       {errTooMany, bucket(200, 2000), 170, 190},
		"a shallow bucket":    {errTooMany, bucket(500, 20), 425, 475},
		"no burst":            {errTooMany, bucket(30, 1), 20, 29},
		"below one client":    {errTooMany, bucket(5, 5), 4, 5},
		"a window of 1 s":     {errTooMany, fixedWindow(120, time.Second), 100, 115},
		"refusals with a 503": {errUnavailable, bucket(200, 50), 170, 190},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				doc, err := tuneBackend(t.Context(), t, guarded(test.refusal, test.allow), defaultSteps)
				if got := doc.Set.Get(quotaName, unitThroughput).Summary().Median; err != nil || !(test.least <= got && got <= test.most) {
					t.Errorf("the advised rate is %v, want %v to %v (error: %v)", got, test.least, test.most, err)
				}
				tunetest.WantText(t, tunetest.Prose(doc), "has a rate limit", "grain.Rate(")
			})
		})
	}
}

func TestLongQuotaGetsNoNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		doc, err := tuneBackend(t.Context(), t, guarded(errTooMany, fixedWindow(600, time.Minute)), defaultSteps)
		if err != nil || len(doc.Tunings) > 0 {
			t.Errorf("advice is %v, with error %v", doc.Tunings, err)
		}
		tunetest.WantText(t, tunetest.Prose(doc), "accepted 600 requests", "grain.Rate(n, period)")
	})
}

func TestOtherRefusalsAreNoRateLimit(t *testing.T) {
	crowded := func(refusal error) workload.Backend {
		backend := workload.Refusing(8, 20*ms)
		return func(ctx context.Context) error {
			if err := backend(ctx); !errors.Is(err, workload.ErrRefused) {
				return err
			}
			return refusal
		}
	}
	for name, test := range map[string]struct {
		backend func() workload.Backend
		limit   int
	}{
		"429 past 8 at once": {func() workload.Backend { return crowded(errTooMany) }, 8},
		"503 past 8 at once": {func() workload.Backend { return crowded(errUnavailable) }, 8},
		"an outage": {func() workload.Backend {
			return guarded(errUnavailable, func(now time.Duration) bool { return now < 800*ms || now > 1500*ms })
		}, 64},
		"one in five": {func() workload.Backend {
			calls := 0
			return guarded(errUnavailable, func(time.Duration) bool { calls++; return calls%5 != 0 })
		}, 64},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				doc, err := tuneBackend(t.Context(), t, test.backend(), testSteps)
				if text := tunetest.Prose(doc); err != nil || strings.Contains(text, "grain.Rate") {
					t.Errorf("error %v, and:\n%s", err, text)
				}
				tunetest.WantAdvice(t, doc, test.limit)
			})
		})
	}
}
