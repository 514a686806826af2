package grainhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainhttp"
	"github.com/grain/grain/internal/workload"
)

// The backend is slow enough for two cores to carry both the clients and the server.
const (
	knee     = 16
	latency  = 10 * time.Millisecond
	capacity = knee * int(time.Second/latency) // requests a second
	offered  = 3 * capacity

	loadTime      = 5 * time.Second
	clientTimeout = 500 * time.Millisecond
	maxWait       = 20 * time.Millisecond
)

// BenchmarkOverload offers three times its capacity to a service whose backend
// collapses. Each iteration starts a new service, so the limiter's search for
// its size is part of the figures. A good answer is a 200 within the timeout.
func BenchmarkOverload(b *testing.B) {
	limited := func(opts ...grain.Option) func(http.Handler) http.Handler {
		return func(h http.Handler) http.Handler { return grainhttp.Limit(h, grain.NewLimiter(opts...)) }
	}
	for _, bc := range []struct {
		name    string
		protect func(http.Handler) http.Handler
	}{
		{"self-sizing", limited(grain.MaxWait(maxWait))},
		{"fixed-at-knee", limited(grain.MaxWait(maxWait), grain.Workers(knee))},
		{"unprotected", func(h http.Handler) http.Handler { return h }},
	} {
		b.Run("impl="+bc.name, func(b *testing.B) {
			var total outcomes
			for b.Loop() {
				srv := httptest.NewServer(bc.protect(collapsingService()))
				offerLoad(b.Context(), srv.URL, &total)
				srv.Close()
			}
			total.report(b)
		})
	}
}

func collapsingService() http.Handler {
	backend := workload.Collapsing(knee, latency)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := backend(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
}

// offerLoad sends requests on a schedule, whatever becomes of the earlier ones,
// and times each from when it was due. Clients that waited for answers would
// ease off just when the server is in trouble.
func offerLoad(ctx context.Context, url string, total *outcomes) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: offered}}
	defer client.CloseIdleConnections()
	var requests sync.WaitGroup
	start := time.Now()
	for i := range offered * int(loadTime/time.Second) {
		due := start.Add(time.Duration(i) * time.Second / time.Duration(offered))
		time.Sleep(time.Until(due))
		requests.Go(func() {
			ctx, cancel := context.WithDeadline(ctx, due.Add(clientTimeout))
			defer cancel()
			status := fetch(ctx, client, url)
			total.add(status, time.Since(due))
		})
	}
	requests.Wait()
}

// fetch returns the status, or 0 if there was no answer.
func fetch(ctx context.Context, client *http.Client, url string) int {
	req, err := http.NewRequestWithContext(ctx, "GET", url, nil)
	if err != nil {
		return 0
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // so that the connection is used again
	return resp.StatusCode
}

type outcomes struct {
	mu               sync.Mutex
	good             []time.Duration
	sent, unanswered int
}

func (o *outcomes) add(status int, took time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sent++
	switch status {
	case http.StatusOK:
		o.good = append(o.good, took)
	case 0:
		o.unanswered++
	}
}

func (o *outcomes) report(b *testing.B) {
	seconds := float64(o.sent) / float64(offered)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(len(o.good))/seconds/float64(capacity), "good-%capacity")
	b.ReportMetric(100*float64(o.unanswered)/float64(o.sent), "unanswered-%")
	if len(o.good) > 0 {
		slices.Sort(o.good)
		b.ReportMetric(o.good[len(o.good)*99/100].Seconds()*1000, "good-p99-ms")
	}
}
