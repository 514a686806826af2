// Package httpget checks a URL that the user has named, keeps connections on
// loopback unless the user allows more, and sends single requests. Its errors
// never repeat a URL, which may hold a secret.
package httpget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// hostAndPort matches an address without a scheme, which no package's name does.
var hostAndPort = regexp.MustCompile(`^([^/@]*@)?([\w.-]{2,}|\[[0-9A-Fa-f:.]+\]):\d+([/?]|$)`)

// IsURL reports whether the argument of a command is a URL, not a package.
func IsURL(arg string) bool { return strings.Contains(arg, "://") || hostAndPort.MatchString(arg) }

// ParseURL checks an http or https URL, whose scheme may be left out, and
// reports whether its host is loopback. It neither dials nor resolves anything.
func ParseURL(rawURL string) (u *url.URL, loopback bool, err error) {
	if !strings.Contains(rawURL, "://") {
		rawURL = "http://" + rawURL
	}
	u, err = url.Parse(rawURL)
	switch {
	case err != nil:
		return nil, false, fmt.Errorf("the URL is malformed: %s", BeforeQuote(errors.Unwrap(err)))
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, false, fmt.Errorf("the URL's scheme is %q, and it must be http or https", u.Scheme)
	case u.Hostname() == "":
		return nil, false, errors.New("the URL has no host")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, false, errors.New("the URL's port is above 65535")
	}
	return u, isLoopback(u.Hostname()), nil
}

// isLoopback judges a host by its spelling alone.
func isLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// Dialer returns a dialer that connects only to loopback, unless allowRemote is set.
func Dialer(allowRemote bool) *net.Dialer {
	if allowRemote {
		return &net.Dialer{}
	}
	return &net.Dialer{Control: onlyLoopback}
}

// onlyLoopback stops a connection before it is made, should "localhost" have
// been pointed at another machine.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if host, _, _ := net.SplitHostPort(address); !isLoopback(host) {
		return fmt.Errorf("the host resolves to %s, which is not a loopback address and needs --allow-remote", host)
	}
	return nil
}

// Get sends exactly one request: it follows no redirect and uses no proxy.
func Get(ctx context.Context, u *url.URL, allowRemote bool) (*http.Response, error) {
	req := &http.Request{URL: u, Header: http.Header{"User-Agent": {"grain"}}}
	if u.User != nil {
		password, _ := u.User.Password()
		req.SetBasicAuth(u.User.Username(), password)
	}
	transport := &http.Transport{DialContext: Dialer(allowRemote).DialContext, DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, errors.New(BeforeQuote(err))
	}
	return resp, nil
}

// BeforeQuote returns an error's message up to where it starts quoting its
// input, which may hold a secret.
func BeforeQuote(err error) string {
	text, _, _ := strings.Cut(err.Error(), `"`)
	return strings.TrimRight(text, ": ")
}
