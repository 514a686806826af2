package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/grain/grain/cmd/grain/internal/httpget"
	"github.com/grain/grain/cmd/grain/internal/secret"
)

const (
	maxRedirects = 10
	http2        = "HTTP/2.0" // as in http.Response.Proto
)

// errDropped is for a request that net/http would have sent again in silence.
var errDropped = errors.New("the server closed a kept-alive connection without an answer")

// A client sends one Request, from any number of goroutines.
type client struct {
	request *Request
	timeout time.Duration
	http    http.Client
	resent  atomic.Int64 // times that HTTP/2 has sent a request again

	// Set by the probe that succeeds, before any load.
	protocol   string
	redirected string // the page that answered, if not the one asked for
}

func newClient(request *Request, opts Options) *client {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(!opts.HTTP1)
	c := &client{request: request, timeout: opts.Timeout}
	c.http = http.Client{
		CheckRedirect: c.checkRedirect,
		Transport: &http.Transport{
			Proxy:               c.beforeAttempt,
			DialContext:         httpget.Dialer(request.allowRemote).DialContext,
			TLSClientConfig:     &tls.Config{RootCAs: opts.Roots, InsecureSkipVerify: opts.Insecure},
			Protocols:           &protocols,
			MaxIdleConnsPerHost: opts.Ceiling,
			MaxConnsPerHost:     opts.Ceiling,
			DisableCompression:  true,
		},
	}
	return c
}

type writtenKey struct{}

// written is true once the request, or its latest redirect, has gone out.
func written(req *http.Request) *atomic.Bool {
	flag, _ := req.Context().Value(writtenKey{}).(*atomic.Bool) // exchange has put it there
	return flag
}

// beforeAttempt names no proxy, which would be measured too and could lead
// anywhere. It is also the one place where a Transport can be kept from retrying
// a request that an HTTP/1 server has dropped. HTTP/2 retries only a stream that
// the server turned away, as it does in a graceful shutdown, so those are counted.
func (c *client) beforeAttempt(req *http.Request) (*url.URL, error) {
	if written(req).Load() && c.protocol != http2 {
		return nil, errDropped
	}
	return nil, nil
}

// checkRedirect follows a redirect only within one scheme, host and port, and
// only if the probe was redirected too: one that starts later, to a sign-in or
// a "busy" page, is a way of failing.
func (c *client) checkRedirect(next *http.Request, earlier []*http.Request) error {
	from, to := earlier[0].URL, next.URL
	switch {
	case to.Scheme != from.Scheme || !strings.EqualFold(to.Host, from.Host):
		return fmt.Errorf("%w, a redirect to %s://%s; redirects to another host, port or scheme are not followed", statusError(next.Response.StatusCode), to.Scheme, to.Host)
	case c.protocol != "" && c.redirected == "":
		return fmt.Errorf("%w, a redirect to %s", statusError(next.Response.StatusCode), page(to))
	case len(earlier) > maxRedirects:
		return fmt.Errorf("more than %d redirects in a row", maxRedirects)
	}
	written(next).Store(false)
	return nil
}

// page leaves out the query, the parameters and tokens, where a session would be.
func page(u *url.URL) string { return cmp.Or(secret.Path(u.EscapedPath()), "/") }

// probe sends the request, and learns from a good answer how the service takes it.
func (c *client) probe(ctx context.Context) error {
	proto, redirected, err := c.exchange(ctx)
	if err == nil {
		c.protocol, c.redirected = proto, redirected
	}
	return err
}

func (c *client) send(ctx context.Context) error {
	_, _, err := c.exchange(ctx)
	return err
}

// exchange makes one request and reads the whole answer. Its error is fit to be
// stored: it names the cause and repeats nothing of the request.
func (c *client) exchange(ctx context.Context) (proto, redirected string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var wrote atomic.Bool
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, writtenKey{}, &wrote), &httptrace.ClientTrace{WroteHeaders: func() {
		if wrote.Swap(true) {
			c.resent.Add(1)
		}
	}})
	resp, err := c.http.Do(c.request.instance(ctx))
	if err != nil {
		return "", "", errors.New(c.cause(err))
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	switch {
	case resp.StatusCode/100 != 2:
		return "", "", statusError(resp.StatusCode)
	case err != nil:
		return "", "", errors.New(c.cause(err))
	case resp.Request.Response != nil:
		redirected = page(resp.Request.URL)
	}
	return resp.Proto, redirected, nil
}

// streamID is in HTTP/2's errors, and would make each a cause of its own.
var streamID = regexp.MustCompile(`stream ID \d+; |LastStreamID=\d+, `)

func (c *client) cause(err error) string {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // without the URL
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("bad TLS certificate (%v); name its authority with --cacert, or skip the check with --insecure", certificate.Err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("timed out: no complete answer within %v (--timeout)", c.timeout)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the server closed the connection before it had answered in full"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // without the ports, which would make every error a cause of its own
	}
	return streamID.ReplaceAllString(httpget.BeforeQuote(err), "")
}
