package service

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/grain/grain/cmd/grain/internal/httpget"
	"github.com/grain/grain/cmd/grain/internal/secret"
)

// RequestOptions describe the request to send, in curl's terms.
type RequestOptions struct {
	Method      string   // empty for GET, or POST with a body
	Headers     []string // "Name: value"
	Body        []byte   // nil for none
	AllowRemote bool     // the host need not be loopback
}

// A Request is what a Service is sent, over and over.
type Request struct {
	template    *http.Request
	body        []byte
	allowRemote bool
}

// NewRequest checks the user's description of a request. It neither dials nor
// resolves anything, and its errors quote no credentials or header values.
func NewRequest(rawURL string, opts RequestOptions) (*Request, error) {
	u, loopback, err := httpget.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	if !loopback && !opts.AllowRemote {
		return nil, fmt.Errorf("%s is not a loopback address, and tuning loads a service until it slows down: if you may put load on it, add --allow-remote", u.Hostname())
	}

	header := http.Header{"User-Agent": {"grain-tune"}}
	method := http.MethodGet
	if opts.Body != nil {
		method = http.MethodPost
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	given, err := parseHeaders(opts.Headers)
	if err != nil {
		return nil, err
	}
	for name, values := range given {
		header[name] = values
	}
	method = cmp.Or(opts.Method, method)
	if !httpguts.ValidHeaderFieldName(method) { // both are tokens
		return nil, fmt.Errorf("%q is not an HTTP method", method)
	}
	template := &http.Request{Method: method, URL: u, Header: header, Host: header.Get("Host")}
	return &Request{template, opts.Body, opts.AllowRemote}, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, fmt.Errorf(`header %d is not of the form "Name: value"`, i+1)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the value of the header %s has a line break or control character", name)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

// String returns the URL without what may be secret.
func (r *Request) String() string { return secret.URL(r.template.URL) }

func (r *Request) instance(ctx context.Context) *http.Request {
	req := r.template.WithContext(ctx)
	if len(r.body) > 0 {
		req.ContentLength = int64(len(r.body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(r.body)), nil }
		req.Body, _ = req.GetBody()
	}
	return req
}
