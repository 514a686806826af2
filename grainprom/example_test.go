package grainprom_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/grain/grain"
	"github.com/grain/grain/grainprom"
)

func ExampleNewCollector() {
	limiter := grain.NewLimiter(grain.Workers(16))
	mail := grain.NewPool(
		func(context.Context, string) error { return nil },
		func(to string, err error) { log.Println(to, err) },
		grain.Workers(4))
	defer mail.Close(context.Background())
	mux := http.NewServeMux()

	registry := prometheus.NewRegistry()
	registry.MustRegister(
		grainprom.NewCollector("search", limiter.Stats),
		grainprom.NewCollector("mail", mail.Stats),
	)
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(w.Body.String()) {
		if strings.HasPrefix(line, "grain_limit") {
			fmt.Print(line)
		}
	}
	// Output:
	// grain_limit{name="mail"} 4
	// grain_limit{name="search"} 16
}

// See why a limit has come down.
func ExampleNewObserver() {
	registry := prometheus.NewRegistry()

	observer, observed := grainprom.NewObserver("search")
	limiter := grain.NewLimiter(grain.Observe(observer))
	registry.MustRegister(observed, grainprom.NewCollector("search", limiter.Stats))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	_ = limiter.Do(context.Background(), func(ctx context.Context) error {
		grain.Overloaded(ctx)
		return errors.New("429 Too Many Requests")
	})

	w := httptest.NewRecorder()
	metrics.ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(w.Body.String()) {
		if strings.HasPrefix(line, "grain_resizes_total") || strings.HasPrefix(line, "grain_run_seconds_count") {
			fmt.Print(line)
		}
	}
	// Output:
	// grain_resizes_total{direction="down",name="search",reason="a backend refused work"} 1
	// grain_run_seconds_count{name="search",outcome="failure"} 1
	// grain_run_seconds_count{name="search",outcome="success"} 0
}
