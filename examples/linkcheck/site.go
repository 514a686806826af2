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
	maxRedirects = 10
	maxPageSize  = 16 << 20
)

// A link is an address, and the page on which it was first seen.
type link struct{ to, from string }

// A refusedError is an answer of 429, with the pause that it asks for, if any.
type refusedError struct{ retryAfter time.Duration }

func (*refusedError) Error() string { return "429 Too Many Requests" }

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

// record notes what came of reading l, and returns the links on its page that are new.
func (s *site) record(l link, targets []string, err error) []link {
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
func (s *site) read(ctx context.Context, address string) ([]string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusTooManyRequests:
		s.refusals.Add(1)
		_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection can be used again
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32)
		return nil, &refusedError{time.Duration(seconds) * time.Second}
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
