// Package service tunes an HTTP service: it sends more and more requests at
// once, and turns the samples into a limit to set.
package service

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	"github.com/grain/grain/internal/sweep"
)

// How a service's steps are stored. Each window is a line with the first two
// units, and each step has one more line with the others.
const (
	stepPrefix = "URL/concurrency="
	urlKey     = "url"
	noteErrors = "errors" // what went wrong with the requests of a step

	unitLatency    = "ns/op" // the mean
	unitThroughput = "req/s"
	unitRequests   = "requests"
	unitErrors     = "errors"
)

var percentiles = []float64{50, 90, 99}

func percentileUnit(p float64) string { return fmt.Sprintf("p%g-ns", p) }

// Options bound the load on a service.
type Options struct {
	Ceiling  int           // the most requests at once
	Step     time.Duration // the time to spend at each concurrency
	Requests int           // the most requests in a step
	Timeout  time.Duration // for one request

	Insecure bool           // accept any certificate
	Roots    *x509.CertPool // nil for the system's
}

// A Service is an HTTP service that has answered one request.
type Service struct {
	opts   Options
	client *client
}

// Open sends the request once, so that a service which cannot answer it
// is not put under load.
func Open(ctx context.Context, request *Request, opts Options) (*Service, error) {
	opts.Ceiling = min(opts.Ceiling, opts.Requests)
	s := &Service{opts, newClient(request, opts)}
	if err := s.client.send(ctx); err != nil {
		return nil, errors.Join(cmp.Or(ctx.Err(), fmt.Errorf("%s %s: %w", request.template.Method, request, err)), s.Close())
	}
	return s, nil
}

// Config implements tune.Subject.
func (s *Service) Config(machine []result.Config) []result.Config {
	return append(slices.Clone(machine),
		result.Config{Key: urlKey, Value: s.client.request.String()},
		result.Config{Key: "method", Value: s.client.request.template.Method},
		result.Config{Key: "step-time", Value: s.opts.Step.String()},
	)
}

// Warnings implements tune.Subject.
func (*Service) Warnings() []string { return nil }

// Measure implements tune.Subject. Errors end the climb, but are a failure only at
// its first step, as then there is no limit to advise.
func (s *Service) Measure(ctx context.Context, w *result.Writer, meter *progress.Meter) error {
	return loadInSteps(ctx, s.client.send, s.opts, w, meter)
}

// Close closes the connections.
func (s *Service) Close() error {
	s.client.http.CloseIdleConnections()
	return nil
}

func loadInSteps(ctx context.Context, send func(context.Context) error, opts Options, w *result.Writer, meter *progress.Meter) error {
	const floor = 16 // enough steps for a fit, however early the knee
	ladder := sweep.Ladder(opts.Ceiling, 1)
	left := len(ladder) + 1
	step := func(clients int) (float64, error) {
		meter.Update(fmt.Sprintf("concurrency %d", clients), time.Duration(max(left, 1))*opts.Step)
		left--
		l := &load{clients: clients, duration: opts.Step, requests: opts.Requests}
		l.run(ctx, send)
		if err := cmp.Or(l.save(w), ctx.Err()); err != nil {
			return 0, err
		}
		switch {
		case len(l.causes) > 0 && clients == 1:
			return 0, fmt.Errorf("requests fail even one at a time: %s", l.commonCauses())
		case len(l.causes) > 0:
			return 0, errEnough
		}
		return l.throughput(), nil
	}
	measured, err := curve.Climb(ladder, floor, step)

	// Steps are not interleaved as a sweep's cases are, so a passing disturbance
	// can sink one. Two more visits outvote it.
	if err == nil {
		left = 0
		for _, clients := range slices.Repeat(nearMisses(measured), 2) {
			if _, err = step(clients); err != nil {
				break
			}
		}
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// nearMisses returns the counts below the knee that are not far short of it.
func nearMisses(c curve.Curve) []int {
	const most, share = 3, 0.85
	var counts []int
	knee, best := c.Knee(), c.Best()
	for _, p := range c {
		if p.Count < knee.Count && p.Rate.Median >= share*best.Rate.Median && len(counts) < most {
			counts = append(counts, p.Count)
		}
	}
	return counts
}

// errEnough ends the steps without failing the run.
var errEnough = errors.New("requests began to fail")

func (l *load) save(w *result.Writer) error {
	if len(l.windows) == 0 {
		return nil
	}
	name := fmt.Sprint(stepPrefix, l.clients)
	var errs []error
	for _, window := range l.windows {
		errs = append(errs, w.Add(name, int(window.requests),
			result.Value{Value: math.Round(window.meanLatency()), Unit: unitLatency},
			result.Value{Value: math.Round(1e3*window.throughput()) / 1e3, Unit: unitThroughput},
		))
	}
	totals := []result.Value{
		{Value: float64(l.answers), Unit: unitRequests},
		{Value: float64(l.failed), Unit: unitErrors},
	}
	for _, p := range percentiles {
		if l.answers > l.failed {
			totals = append(totals, result.Value{Value: float64(l.percentile(p)), Unit: percentileUnit(p)})
		}
	}
	errs = append(errs, w.Add(name, l.answers, totals...))
	if len(l.causes) > 0 {
		errs = append(errs, w.Note(result.Note{Kind: noteErrors, Name: name, Text: l.commonCauses()}))
	}
	return cmp.Or(errs...)
}

// commonCauses lists the most frequent errors with their counts.
func (l *load) commonCauses() string {
	const most = 3
	causes := slices.SortedFunc(maps.Keys(l.causes), func(a, b string) int {
		return cmp.Or(l.causes[b]-l.causes[a], strings.Compare(a, b))
	})
	causes = causes[:min(most, len(causes))]
	for i, cause := range causes {
		causes[i] = fmt.Sprintf("%d × %s", l.causes[cause], cause)
	}
	return strings.Join(causes, "; ")
}
