package grainhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
)

const timeout = 10 * time.Second

func sleep(d time.Duration) step { return func(http.ResponseWriter, *http.Request) { time.Sleep(d) } }

// takenFor returns a limiter whose one slot comes free after d.
func takenFor(t *testing.T, d time.Duration, opts ...grain.Option) *grain.Limiter {
	l := grain.NewLimiter(append(opts, grain.Workers(1))...)
	time.AfterFunc(d, occupy(t, l))
	return l
}

func TestWriteTimeoutBoundsTheWait(t *testing.T) {
	for name, tc := range map[string]struct {
		outer, inner, took time.Duration
		status             int
	}{
		"in time":           {0, 8 * time.Second, 8 * time.Second, 200},
		"too long":          {0, time.Hour, 9 * time.Second, 503},
		"too long, in both": {5 * time.Second, 12 * time.Second, 9 * time.Second, 503},
	} {
		onBothProtocols(t, name, func(t *testing.T, proto int) {
			inner := takenFor(t, tc.inner)
			h := grainhttp.Limit(grainhttp.Limit(steps(), inner), takenFor(t, tc.outer))
			start := time.Now()
			got := newSite(t, &http.Server{Handler: h, WriteTimeout: timeout}).status(t, proto, "GET", nil)
			if took, served := time.Since(start), inner.Stats().Accepted > 1; got != tc.status || took != tc.took || served != (got == 200) {
				t.Errorf("got %d after %v, served %v; want %d after %v", got, took, served, tc.status, tc.took)
			}
		})
	}
}

func TestHandlerPastWriteTimeout(t *testing.T) {
	extend := func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	}
	live := func(w http.ResponseWriter, r *http.Request) {
		if _, ok := r.Context().Deadline(); ok || r.Context().Err() != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	for name, tc := range map[string]struct {
		handler http.Handler
		status  int
	}{
		"late":           {steps(sleep(2*timeout), write(2)), 0},
		"late, silent":   {steps(sleep(2 * timeout)), 0},
		"deadline moved": {steps(extend, sleep(2*timeout), live, write(2)), 200},
	} {
		onBothProtocols(t, name, func(t *testing.T, proto int) {
			l := grain.NewLimiter()
			s := newSite(t, &http.Server{Handler: grainhttp.Limit(tc.handler, l), WriteTimeout: timeout})
			if got := s.status(t, proto, "GET", nil); got != tc.status {
				t.Errorf("got %d, want %d", got, tc.status)
			}
			wantCounted(t, l, tc.status == 200)
		})
	}
}

func TestReadTimeoutBoundsOnlyTheWaitOfAnUnreadBody(t *testing.T) {
	for name, tc := range map[string]struct {
		size, length int
		status       int
	}{
		"no body":           {0, 0, 200},
		"short":             {50_000, 50_000, 200},
		"long":              {500_000, 500_000, 200},
		"unknown length":    {500_000, -1, 200},
		"too long":          {3 * budget, 3 * budget, 503},
		"too long, unknown": {3 * budget, -1, 503},
	} {
		onBothProtocols(t, name, func(t *testing.T, proto int) {
			grainhttp.SetBudgets(t, budget, budget)
			s := newSite(t, &http.Server{Handler: grainhttp.Limit(wantUpload(tc.size), takenFor(t, 2*timeout)), ReadTimeout: timeout})
			body, start := upload(tc.size), time.Now()
			if tc.length < 0 {
				body = struct{ io.Reader }{body}
			}
			if got := s.status(t, proto, "POST", body); got != tc.status || got == 503 && time.Since(start) >= timeout {
				t.Errorf("got %d after %v, want %d", got, time.Since(start), tc.status)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestReadTimeoutEndsTheWaitOfAStalledUpload(t *testing.T) {
	for outer, wrap := range middlewares {
		onBothProtocols(t, outer, func(t *testing.T, proto int) {
			s := newSite(t, &http.Server{Handler: wrap(grainhttp.Limit(unreachable(t), takenFor(t, time.Hour))), ReadTimeout: timeout})
			start := time.Now()
			if got := s.status(t, proto, "POST", stalled(t)); got != 503 || time.Since(start) != timeout {
				t.Errorf("got %d after %v, want 503 after %v", got, time.Since(start), timeout)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestDeadlineOfTheHandlerEndsWithTheBody(t *testing.T) {
	onBothProtocols(t, "read ahead", func(t *testing.T, proto int) {
		h := grainhttp.Limit(steps(func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
		}, wantUpload(100).ServeHTTP, sleep(time.Minute), func(_ http.ResponseWriter, r *http.Request) {
			if err := r.Context().Err(); err != nil {
				t.Error(err)
			}
		}), takenFor(t, time.Second))
		if got := newSite(t, &http.Server{Handler: h}).status(t, proto, "POST", upload(100)); got != 200 {
			t.Errorf("status %d", got)
		}
	})
}

func TestHandlerKeepsTheValuesOfItsContext(t *testing.T) {
	type key struct{}
	ctx := context.WithValue(context.WithValue(t.Context(), key{}, 7), http.ServerContextKey, &http.Server{WriteTimeout: time.Hour})
	var got any
	grainhttp.Limit(steps(func(_ http.ResponseWriter, r *http.Request) { got = r.Context().Value(key{}) }), grain.NewLimiter()).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", "/", nil))
	if got != 7 {
		t.Errorf("the value is %v", got)
	}
}
