// Package service tunes an HTTP service: it sends more and more requests at
// once, and turns the samples into a limit to set.
package service

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// probes is how many requests in a row must fail for a service to be left alone.
const probes = 3

// Options bound the load on a service.
type Options struct {
	Ceiling  int           // the most requests at once
	Step     time.Duration // the time to spend at each concurrency
	Requests int           // the most requests in a step
	Timeout  time.Duration // for one request

	Insecure bool           // accept any certificate
	Roots    *x509.CertPool // nil for the system's
	HTTP1    bool           // pass over HTTP/2
}

// A Service is an HTTP service that has answered one request.
type Service struct {
	opts     Options
	client   *client
	warnings []string
}

// Open sends the request alone until it is answered, so that a service which
// cannot answer it is not put under load.
func Open(ctx context.Context, request *Request, opts Options) (*Service, error) {
	opts.Ceiling = min(opts.Ceiling, opts.Requests)
	s := &Service{opts: opts, client: newClient(request, opts)}
	var failure error
	for range probes {
		err := s.client.probe(ctx)
		if err == nil {
			if failure != nil {
				s.warnings = append(s.warnings, fmt.Sprintf("the first request failed, though a later one did not: %v", failure))
			}
			return s, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, errors.Join(cmp.Or(ctx.Err(), fmt.Errorf("%s %s: %w", request.template.Method, request, failure)), s.Close())
}

// Config implements tune.Subject.
func (s *Service) Config(machine []result.Config) []result.Config {
	return append(slices.Clone(machine),
		result.Config{Key: urlKey, Value: s.client.request.String()},
		result.Config{Key: "method", Value: s.client.request.template.Method},
		result.Config{Key: "protocol", Value: s.client.protocol},
		result.Config{Key: "step-time", Value: s.opts.Step.String()},
	)
}

// Warnings implements tune.Subject.
func (s *Service) Warnings() []string {
	if s.client.redirected == "" {
		return s.warnings
	}
	return append(slices.Clone(s.warnings), fmt.Sprintf("the request is redirected to %s, so the figures are for the redirect and that page together: "+
		"if it is a sign-in page, send credentials with --header, and if it is the page that you mean, name it instead", s.client.redirected))
}

// Measure implements tune.Subject. Errors that rise with the load end the climb,
// but are a failure only at its first step, as then there is no limit to advise.
func (s *Service) Measure(ctx context.Context, w *result.Writer, meter *progress.Meter) error {
	err := loadInSteps(ctx, s.client.send, s.opts, w, meter)
	if resent := s.client.resent.Load(); resent > 0 {
		err = errors.Join(err, w.Note(result.Note{Kind: noteCaveat, Text: fmt.Sprintf(
			"requests were sent again %d times, as the service refused their HTTP/2 streams or retired their connection: that shows as latency, not as errors", resent)}))
	}
	return err
}

// Close closes the connections.
func (s *Service) Close() error {
	s.client.http.CloseIdleConnections()
	return nil
}
