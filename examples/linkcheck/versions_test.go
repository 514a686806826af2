package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// capacity is how many requests the test site serves at once.
const capacity = 12

var versions = []struct {
	name  string
	crawl func(ctx context.Context, s *site) error
}{
	{"serial", crawlSerially},
	{"errgroup", crawlWithErrgroup(capacity)},
	{"errgroup_untuned", crawlWithErrgroup(64)},
	{"grain", crawl},
}

// checkPatiently is the retry loop that the versions without grain need.
func checkPatiently(ctx context.Context, s *site, l link) []link {
	for attempt := 1; ; attempt++ {
		targets, err := s.read(ctx, l.to)
		refused, ok := errors.AsType[*refusedError](err)
		if !ok || attempt == maxAttempts {
			return s.record(l, targets, err)
		}
		select {
		case <-time.After(min(cmp.Or(refused.retryAfter, firstBackoff<<(attempt-1)), maxBackoff)):
		case <-ctx.Done():
			return nil
		}
	}
}

func crawlSerially(ctx context.Context, s *site) error {
	for queue := []link{{to: s.start.String()}}; len(queue) > 0; queue = queue[1:] {
		queue = append(queue, checkPatiently(ctx, s, queue[0])...)
	}
	return ctx.Err()
}

// crawlWithErrgroup starts a goroutine for each link and bounds the requests
// with a channel, since SetLimit deadlocks when tasks start tasks.
func crawlWithErrgroup(limit int) func(context.Context, *site) error {
	return func(ctx context.Context, s *site) error {
		g, ctx := errgroup.WithContext(ctx)
		slots := make(chan struct{}, limit)
		var visit func(l link)
		visit = func(l link) {
			g.Go(func() error {
				slots <- struct{}{}
				defer func() { <-slots }()
				for _, next := range checkPatiently(ctx, s, l) {
					visit(next)
				}
				return ctx.Err()
			})
		}
		visit(link{to: s.start.String()})
		return g.Wait()
	}
}

// throttledSite serves a tree of pages, each with ten children, and returns the
// address of its root. It answers 429 while it is serving capacity requests.
func throttledSite(t testing.TB, pages int, latency time.Duration) string {
	slots := make(chan struct{}, capacity)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		default:
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		time.Sleep(latency)
		page, _ := strconv.Atoi(r.URL.Path[1:])
		fmt.Fprint(w, `<html><a href="/0">home</a>`)
		for child := 10*page + 1; child <= 10*page+10 && child < pages; child++ {
			fmt.Fprintf(w, `<a href="%d">more</a>`, child)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/0"
}

// crawled returns the site at address once it has been crawled.
func crawled(t testing.TB, address string, crawl func(context.Context, *site) error) *site {
	t.Helper()
	s, err := newSite(address)
	if err != nil {
		t.Fatal(err)
	}
	defer s.client.CloseIdleConnections()
	if err := crawl(t.Context(), s); err != nil {
		t.Fatal(err)
	}
	return s
}

func BenchmarkLinkcheck(b *testing.B) {
	const pages = 1000
	address := throttledSite(b, pages, 5*time.Millisecond)
	for _, v := range versions {
		b.Run(v.name, func(b *testing.B) {
			var refusals int64
			for b.Loop() {
				s := crawled(b, address, v.crawl)
				if len(s.seen) != pages || len(s.broken) > 0 {
					b.Fatalf("checked %d pages; broken: %q", len(s.seen), s.broken)
				}
				refusals += s.refusals.Load()
			}
			b.ReportMetric(float64(refusals)/float64(b.N), "refusals/op")
		})
	}
}
