package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
)

const maxRedirects = 10

// A client sends one Request, from any number of goroutines.
type client struct {
	request *Request
	timeout time.Duration
	http    http.Client
}

func newClient(request *Request, opts Options) *client {
	var dialer net.Dialer
	if !request.allowRemote {
		dialer.Control = onlyLoopback
	}
	return &client{request, opts.Timeout, http.Client{
		CheckRedirect: sameService,
		// No proxy: it would be measured too, and could lead anywhere.
		Transport: &http.Transport{
			DialContext:         dialer.DialContext,
			TLSClientConfig:     &tls.Config{RootCAs: opts.Roots, InsecureSkipVerify: opts.Insecure},
			MaxIdleConnsPerHost: opts.Ceiling,
			MaxConnsPerHost:     opts.Ceiling,
			DisableCompression:  true,
		},
	}}
}

// onlyLoopback stops a connection before it is made, should "localhost" have
// been pointed at another machine.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if host, _, _ := net.SplitHostPort(address); !isLoopback(host) {
		return fmt.Errorf("the host resolves to %s, which is not a loopback address and needs --allow-remote", host)
	}
	return nil
}

// sameService lets a redirect be followed only within one scheme, host and port.
func sameService(next *http.Request, earlier []*http.Request) error {
	from, to := earlier[0].URL, next.URL
	switch {
	case to.Scheme != from.Scheme || !strings.EqualFold(to.Host, from.Host):
		return fmt.Errorf("%s, a redirect to %s://%s; redirects to another host, port or scheme are not followed", status(next.Response), to.Scheme, to.Host)
	case len(earlier) > maxRedirects:
		return fmt.Errorf("more than %d redirects in a row", maxRedirects)
	}
	return nil
}

// status does not use the server's own wording, which could echo the request.
func status(resp *http.Response) string {
	return strings.TrimSpace(fmt.Sprintf("status %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
}

// send makes one request and reads the whole answer. Its error is fit to be
// stored: it names the cause and repeats nothing of the request.
func (c *client) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	resp, err := c.http.Do(c.request.instance(ctx))
	if err != nil {
		return errors.New(c.cause(err))
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	switch {
	case resp.StatusCode/100 != 2:
		return errors.New(status(resp))
	case err != nil:
		return errors.New(c.cause(err))
	}
	return nil
}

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
	return beforeQuote(err)
}
