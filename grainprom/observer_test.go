package grainprom_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grain/grain"
	"github.com/grain/grain/grainprom"
)

// Dashboards and alerts depend on these names.
func TestTimesOfEachAttempt(t *testing.T) {
	observer, collector := grainprom.NewObserver("mail")
	synctest.Test(t, func(t *testing.T) {
		// One worker: item 1 waits 2 s for item 0, whose second attempt need not wait.
		pool := grain.NewPool(func(ctx context.Context, item int) error {
			if item == 0 && grain.Attempt(ctx) == 1 {
				time.Sleep(2 * time.Second)
				return errors.New("busy")
			}
			time.Sleep(250 * time.Millisecond)
			return nil
		}, func(_ int, err error) { t.Error(err) }, grain.Workers(1), grain.Retry(2, time.Hour, time.Hour), grain.Observe(observer))
		if err := errors.Join(pool.TrySubmit(0), pool.TrySubmit(1), pool.Close(t.Context())); err != nil {
			t.Error(err)
		}
	})
	wantLines(t, scrape(t, collector),
		"grain_wait_seconds histogram",
		`grain_wait_seconds_bucket{name="mail",le="0.0001"} 2`,
		`grain_wait_seconds_bucket{name="mail",le="1"} 2`,
		`grain_wait_seconds_bucket{name="mail",le="2.5"} 3`,
		`grain_wait_seconds_sum{name="mail"} 2`,
		"grain_run_seconds histogram",
		`grain_run_seconds_sum{name="mail",outcome="failure"} 2`,
		`grain_run_seconds_count{name="mail",outcome="failure"} 1`,
		`grain_run_seconds_sum{name="mail",outcome="success"} 0.5`,
		`grain_run_seconds_count{name="mail",outcome="success"} 2`)
}

// A rate needs a series from before its first event.
func TestHistogramsStartAtZero(t *testing.T) {
	_, collector := grainprom.NewObserver("mail")
	wantLines(t, scrape(t, collector),
		`grain_wait_seconds_count{name="mail"} 0`,
		`grain_run_seconds_count{name="mail",outcome="failure"} 0`,
		`grain_run_seconds_count{name="mail",outcome="success"} 0`)
}

func TestResizesSayWhy(t *testing.T) {
	observer, collector := grainprom.NewObserver("api")
	var limiter *grain.Limiter
	synctest.Test(t, func(t *testing.T) {
		limiter = grain.NewLimiter(grain.MaxWorkers(8), grain.Observe(observer))
		if err := limiter.Do(t.Context(), func(ctx context.Context) error { grain.Overloaded(ctx); return nil }); err != nil {
			t.Error(err)
		}
		limiter.Resize(20)
		time.Sleep(time.Minute)
		limiter.Resize(30)
	})
	page := scrape(t, collector, grainprom.NewCollector("api", limiter.Stats))
	bubbleStart := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	wantLines(t, page,
		`grain_limit{name="api"} 30`,
		"grain_resizes_total counter",
		`grain_resizes_total{direction="down",name="api",reason="a backend refused work"} 1`,
		`grain_resizes_total{direction="up",name="api",reason="Resize was called"} 2`,
		fmt.Sprint(`grain_last_resize_timestamp_seconds{direction="down",name="api",reason="a backend refused work"} `, float64(bubbleStart.Unix())),
		fmt.Sprint(`grain_last_resize_timestamp_seconds{direction="up",name="api",reason="Resize was called"} `, float64(bubbleStart.Unix()+60)))
}

func TestLintObserver(t *testing.T) {
	observer, collector := grainprom.NewObserver("mail")
	observer.Resized(2, 1, "a reason") // The linter sees only the metrics that have a value.
	if n := testutil.CollectAndCount(collector); n != 5 {
		t.Errorf("%d series to lint, want 5", n)
	}
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("problems %v, error %v", problems, err)
	}
}

func TestObserversNeedDistinctValidNames(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, c := range []struct {
		name string
		ok   bool
	}{{"mail", true}, {"a \"b\"\n", true}, {"mail", false}, {"\xff", false}} {
		observer, collector := grainprom.NewObserver(c.name)
		observer.Done(0, 0, nil)
		observer.Resized(1, 2, "a reason")
		if err := registry.Register(collector); (err == nil) != c.ok {
			t.Errorf("registering %q: %v", c.name, err)
		}
	}
	if _, err := registry.Gather(); err != nil {
		t.Error(err)
	}
}
