package grainprom_test

import (
	"context"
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
