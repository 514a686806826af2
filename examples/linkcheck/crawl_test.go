package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryVersionChecksAllPagesOfAThrottledSite(t *testing.T) {
	const pages = 120
	address := throttledSite(t, pages, time.Millisecond)
	for _, v := range versions {
		if s := crawled(t, address, v.crawl); len(s.seen) != pages || len(s.broken) > 0 {
			t.Errorf("%s checked %d pages of %d; broken: %q", v.name, len(s.seen), pages, s.broken)
		}
	}
}

func TestBrokenLinksAreReportedAndOtherSitesLeftAlone(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another site was asked for %s", r.URL)
	}))
	defer other.Close()
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/{$}": `<html><a href="/#top"></a> <a href="/old"></a> <a href="/away"></a> <a href="/loop"></a> <a href="/text"></a>
			<a href="` + other.URL + `"></a> <a href="mailto:sales@example.com"></a> <a href="/100%"></a>`,
		"/docs/{$}": `<html><img src="lost.png"> <a href="../based"></a>`,
		"/based":    `<html><base href="/elsewhere/"><a href="gone"></a>`,
		"/text":     `plain text, in which <a href="/nothing"> is no link`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	for path, target := range map[string]string{"/old": "/docs/", "/away": other.URL, "/loop": "/loop"} {
		mux.Handle(path, http.RedirectHandler(target, http.StatusFound))
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	got := strings.Split(strings.ReplaceAll(strings.Join(crawled(t, server.URL, crawl).report(), "\n"), server.URL, ""), "\n")
	want := []string{
		`/100%: parse "/100%": invalid URL escape "%", linked from /`,
		`/docs/lost.png: 404 Not Found, linked from /old`,
		`/elsewhere/gone: 404 Not Found, linked from /based`,
		`/loop: Get "/loop": too many redirects, linked from /`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("report:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// alwaysRefusing is a transport that answers 429 without a network.
type alwaysRefusing struct{}

func (alwaysRefusing) RoundTrip(*http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Retry-After", "7")
	w.WriteHeader(http.StatusTooManyRequests)
	return w.Result(), nil
}

func TestRetriesHonourRetryAfterAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := crawled(t, "http://localhost/", func(ctx context.Context, s *site) error {
			s.client.Transport = alwaysRefusing{}
			return crawl(ctx, s)
		})
		if got, want := time.Since(start), (maxAttempts-1)*7*time.Second; got != want {
			t.Errorf("the retries took %v, want %v", got, want)
		}
		if got, want := s.report(), []string{"http://localhost/: 429 Too Many Requests"}; !slices.Equal(got, want) {
			t.Errorf("report = %q, want %q", got, want)
		}
	})
}

func TestAddressMustBeHTTP(t *testing.T) {
	for _, address := range []string{"", "localhost:8080", "ftp://localhost/", "http://", "--help"} {
		if _, err := newSite(address); err == nil {
			t.Errorf("%q was accepted", address)
		}
	}
}
