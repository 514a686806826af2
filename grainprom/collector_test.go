package grainprom_test

import (
	"errors"
	"io"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/grain/grain"
	"github.com/grain/grain/grainprom"
)

func distinct() grain.Stats {
	return grain.Stats{Limit: 1, Running: 2, Queued: 3, Accepted: 4, Rejected: 5, Succeeded: 6, Failed: 7}
}

// scrape reads the collectors as Prometheus would.
func scrape(t *testing.T, collectors ...prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	srv := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer srv.Close()
	resp, err := srv.Client().Get(srv.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func wantLines(t *testing.T, page string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("no %q in:\n%s", line, page)
		}
	}
}

// Dashboards and alerts depend on these names.
func TestMetrics(t *testing.T) {
	wantLines(t, scrape(t, grainprom.NewCollector("mail", distinct)),
		"grain_limit gauge\n"+`grain_limit{name="mail"} 1`,
		"grain_running gauge\n"+`grain_running{name="mail"} 2`,
		"grain_queued gauge\n"+`grain_queued{name="mail"} 3`,
		"grain_accepted_total counter\n"+`grain_accepted_total{name="mail"} 4`,
		"grain_rejected_total counter\n"+`grain_rejected_total{name="mail"} 5`,
		"grain_succeeded_total counter\n"+`grain_succeeded_total{name="mail"} 6`,
		"grain_failed_total counter\n"+`grain_failed_total{name="mail"} 7`)
}

func TestLint(t *testing.T) {
	if problems, err := testutil.CollectAndLint(grainprom.NewCollector("mail", distinct)); err != nil || len(problems) > 0 {
		t.Errorf("problems %v, error %v", problems, err)
	}
}

func TestSeveralTogether(t *testing.T) {
	page := scrape(t,
		grainprom.NewCollector("mail", distinct),
		grainprom.NewCollector("a \"b\"\n", grain.NewLimiter(grain.Workers(9)).Stats))
	wantLines(t, page, `grain_limit{name="mail"} 1`, `grain_limit{name="a \"b\"\n"} 9`)
}

func TestOneReadingPerScrape(t *testing.T) {
	var calls atomic.Uint64
	c := grainprom.NewCollector("mail", func() grain.Stats { return grain.Stats{Failed: calls.Add(1)} })
	wantLines(t, scrape(t, c), `grain_failed_total{name="mail"} 1`)
	wantLines(t, scrape(t, c), `grain_failed_total{name="mail"} 2`)
}

func TestRegisterRefusesBadNames(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(grainprom.NewCollector("mail", distinct))
	if err := registry.Register(grainprom.NewCollector("mail", distinct)); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("a name used twice: %v", err)
	}
	if err := registry.Register(grainprom.NewCollector("\xff", distinct)); err == nil {
		t.Error("a name that is not UTF-8 was accepted")
	}
}

func TestNilStats(t *testing.T) {
	defer func() {
		if got, want := recover(), "grainprom.NewCollector: the stats function is nil"; got != want {
			t.Errorf("panicked with %v, want %q", got, want)
		}
	}()
	grainprom.NewCollector("mail", nil)
}
