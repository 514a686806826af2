package service

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
)

// ParseURL checks a URL as NewRequest does, for a command that sends no load,
// and reports whether its host is loopback.
func ParseURL(rawURL string) (u *url.URL, loopback bool, err error) {
	r, err := NewRequest(rawURL, RequestOptions{AllowRemote: true})
	if err != nil {
		return nil, false, err
	}
	return r.template.URL, isLoopback(r.template.URL.Hostname()), nil
}

// Get sends exactly one request: it follows no redirect and uses no proxy. Its
// error repeats nothing of the URL.
func Get(ctx context.Context, u *url.URL, allowRemote bool) (*http.Response, error) {
	var dialer net.Dialer
	if !allowRemote {
		dialer.Control = onlyLoopback
	}
	req := &http.Request{URL: u, Header: http.Header{"User-Agent": {"grain"}}}
	if u.User != nil {
		password, _ := u.User.Password()
		req.SetBasicAuth(u.User.Username(), password)
	}
	resp, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, errors.New(beforeQuote(err))
	}
	return resp, nil
}
