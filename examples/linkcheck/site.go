package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/html"
)

const (
	maxAttempts  = 10
	firstBackoff = 10 * time.Millisecond // doubles with each attempt
	maxBackoff   = time.Minute
	maxRedirects = 10
	maxPageSize  = 16 << 20
)

// A link is an address, and the page on which it was first seen.
type link struct{ to, from string }

// A site is the state of one crawl. Its links may be checked concurrently.
type site struct {
	start    *url.URL
	client   *http.Client
	refusals atomic.Int64

	mu     sync.Mutex
	seen   map[string]bool
	broken []string
}

func newSite(address string) (*site, error) {
	start, err := url.Parse(address)
	if err != nil || start.Host == "" || start.Scheme != "http" && start.Scheme != "https" {
		return nil, fmt.Errorf("%q is not an http or https address", address)
	}
	normalize(start)
	s := &site{start: start, seen: map[string]bool{start.String(): true}}
	s.client = &http.Client{
		Timeout:   30 * time.Second,
		Transport: &http.Transport{MaxIdleConnsPerHost: 256}, // the default of 2 would redial for most requests
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			switch {
			case !s.contains(req.URL):
				return http.ErrUseLastResponse
			case len(via) >= maxRedirects:
				return errors.New("too many redirects")
			}
			return nil
		},
	}
	return s, nil
}

// normalize gives one spelling to the addresses of a page.
func normalize(u *url.URL) {
	u.Fragment = ""
	if u.Path == "" {
		u.Path = "/"
	}
}

func (s *site) contains(u *url.URL) bool {
	return u.Scheme == s.start.Scheme && strings.EqualFold(u.Host, s.start.Host)
}

// check records l if it is broken, and returns the links on its page that are
// new. It calls refused each time the site answers 429.
func (s *site) check(ctx context.Context, l link, refused func(context.Context)) []link {
	targets, err := s.read(ctx, l.to, refused)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		line := fmt.Sprintf("%s: %v", l.to, err)
		if l.from != "" {
			line += ", linked from " + l.from
		}
		s.broken = append(s.broken, line)
	}
	var fresh []link
	for _, to := range targets {
		if !s.seen[to] {
			s.seen[to] = true
			fresh = append(fresh, link{to: to, from: l.to})
		}
	}
	return fresh
}

// report returns a line for each broken link, once the crawl is over.
func (s *site) report() []string { return slices.Sorted(slices.Values(s.broken)) }

// read returns the addresses within the site that the page links to.
func (s *site) read(ctx context.Context, address string, refused func(context.Context)) ([]string, error) {
	resp, err := s.get(ctx, address, refused)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode >= http.StatusBadRequest:
		return nil, errors.New(resp.Status)
	case !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return nil, nil
	}
	page, err := html.Parse(http.MaxBytesReader(nil, resp.Body, maxPageSize))
	if err != nil {
		return nil, err
	}
	return s.targets(page, resp.Request.URL), nil
}

// get requests address until the site stops refusing or the attempts run out.
func (s *site) get(ctx context.Context, address string, refused func(context.Context)) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		resp, err := s.client.Do(req)
		if err != nil || resp.StatusCode != http.StatusTooManyRequests || attempt == maxAttempts {
			return resp, err
		}
		_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection can be used again
		resp.Body.Close()
		s.refusals.Add(1)
		refused(ctx)

		backoff := firstBackoff << (attempt - 1)
		if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32); err == nil {
			backoff = max(backoff, time.Duration(seconds)*time.Second)
		}
		select {
		case <-time.After(min(backoff, maxBackoff)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// targets returns the href and src attributes of page that lie within the site.
func (s *site) targets(page *html.Node, base *url.URL) []string {
	var found []string
	for node := range page.Descendants() {
		for _, attr := range node.Attr {
			if attr.Key != "href" && attr.Key != "src" {
				continue
			}
			switch to, err := base.Parse(strings.TrimSpace(attr.Val)); {
			case err != nil:
				found = append(found, attr.Val) // checking it will report what is wrong with it
			case node.Data == "base":
				base = to
			case s.contains(to):
				normalize(to)
				found = append(found, to.String())
			}
		}
	}
	return found
}
