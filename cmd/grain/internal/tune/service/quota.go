package service

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/internal/workload"
)

// Rate limits count by the second or longer, so these times do not follow --duration.
const (
	quotaSettle  = time.Second             // for a fixed window to turn, or a bucket to gain a few tokens
	quotaWindow  = 3 * time.Second         // over which accepted requests are counted
	quotaWait    = 4 * time.Second         // for the first refusal, while a burst is spent
	longestPause = 1500 * time.Millisecond // between accepted requests, under a limit that counts by the second
)

const (
	quotaMargin  = 0.9  // the share of the accepted rate that is tried first
	quotaRetreat = 0.75 // what is left of a rate that still met refusals
	quotaTries   = 3
	volleys      = 3
	// shortestOverlap is the latency below which requests that are sent together
	// may not be in the service together.
	shortestOverlap = 2 * time.Millisecond
)

const quotaRule = "Refusals (status 429 or 503) suggest a rate limit if they go on at a concurrency that was served before, or if the same number of requests at once is served after a rest. " +
	"tune then keeps the limit exhausted for 4 s, counts the requests that are accepted in the last 3 s, and checks that 90% of that rate, evenly spaced, is served."

// errRateLimited ends the steps without failing the run.
var errRateLimited = errors.New("the service has a rate limit")

// A statusError is an answer other than 2xx.
type statusError int

// Error does not use the server's own wording, which could echo the request.
func (e statusError) Error() string {
	if text := http.StatusText(int(e)); text != "" {
		return fmt.Sprintf("status %d %s", int(e), text)
	}
	return fmt.Sprint("status ", int(e))
}

const (
	errTooMany     = statusError(http.StatusTooManyRequests)
	errUnavailable = statusError(http.StatusServiceUnavailable) // what nginx's limit_req answers
)

func isRefusal(err error) bool { return errors.Is(err, errTooMany) || errors.Is(err, errUnavailable) }

// refusal returns the status with which most of a load's failures were refused, or nil.
func (l *load) refusal() error {
	for _, err := range []error{errTooMany, errUnavailable} {
		if n := l.causes[err.Error()]; n >= enoughErrors/2 && 2*n > l.failed {
			return err
		}
	}
	return nil
}

// checkQuota looks into the refusals of a step. If a rate limit explains them,
// it saves what it found and returns errRateLimited.
func (s *stepper) checkQuota(ctx context.Context, refused *load) error {
	if likely, err := s.notConcurrency(ctx, refused); err != nil || !likely {
		return err
	}
	accepted := s.exhaust(ctx, refused)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !accepted.refused:
		return nil
	case accepted.longestPause > longestPause:
		if !errors.Is(refused.refusal(), errTooMany) {
			return nil // an outage looks the same
		}
		return s.quotaFound(fmt.Sprintf("it accepted %d requests in %v, and then none for %v",
			s.served, accepted.firstRefusal.Sub(s.start).Round(time.Second), accepted.longestPause.Round(100*time.Millisecond)))
	}
	rate := quotaMargin * accepted.rate
	for range quotaTries {
		rate = roundRate(rate)
		got, err := s.paced(ctx, rate, refused.clients)
		if err != nil {
			return err
		}
		// Jitter trips a limit without a burst now and then, at any rate.
		if got.share() <= 0.01 || !got.risesFrom(s.history.usual(refused.clients)) && got.share() <= 0.05 {
			err := s.w.Add(quotaName, int(got.requests),
				result.Value{Value: math.Round(1e3*accepted.rate) / 1e3, Unit: unitAccepted}, result.Value{Value: rate, Unit: unitThroughput},
				result.Value{Value: got.requests, Unit: unitRequests}, result.Value{Value: got.errors, Unit: unitErrors},
				result.Value{Value: math.Round(accepted.latency.mean()), Unit: unitMean})
			if err != nil {
				return err
			}
			return errRateLimited
		}
		rate *= quotaRetreat
	}
	return nil // refusals at any rate have another cause
}

func (s *stepper) quotaFound(evidence string) error {
	if err := s.w.Note(result.Note{Kind: noteQuota, Text: evidence}); err != nil {
		return err
	}
	return errRateLimited
}

// roundRate rounds down to two digits: whole requests a second, or a minute for a low rate.
func roundRate(rate float64) float64 {
	if rate < 10 {
		return max(1, math.Floor(60*rate)) / 60
	}
	unit := math.Pow(10, math.Floor(math.Log10(rate))-1)
	return math.Floor(rate/unit) * unit
}

// notConcurrency reports whether something other than the number of requests at
// once seems to cause the refusals.
func (s *stepper) notConcurrency(ctx context.Context, refused *load) (bool, error) {
	below := s.below(refused.clients)
	if below == 0 {
		return true, nil
	}
	l, err := s.load(ctx, recheckPrefix, below)
	s.history.rechecks[below] = l.tally()
	if err != nil || l.refusal() != nil {
		return true, err
	}
	latency := l.percentile(50)
	if latency < shortestOverlap && !errors.Is(refused.refusal(), errTooMany) {
		return false, nil
	}
	// Starts are spread a little, for a limit that allows no burst.
	gap := latency / time.Duration(2*refused.clients)
	for range volleys {
		if err := workload.Sleep(ctx, quotaSettle); err != nil {
			return false, err
		}
		errs := make([]error, refused.clients)
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() {
				if errs[i] = workload.Sleep(ctx, time.Duration(i)*gap); errs[i] == nil {
					errs[i] = s.send(ctx)
				}
			})
		}
		if wg.Wait(); isRefusal(errors.Join(errs...)) {
			return false, ctx.Err()
		}
	}
	return true, ctx.Err()
}

// An exhaustion is what a service accepted while it was asked for more.
type exhaustion struct {
	refused      bool // there were refusals while the rate was counted
	firstRefusal time.Time
	rate         float64
	longestPause time.Duration
	latency      spread // of the accepted requests
}

// exhaust keeps the service's limit spent, so that no burst adds to the rate.
func (s *stepper) exhaust(ctx context.Context, refused *load) exhaustion {
	s.meter.Update("looking for a rate limit", 2*(quotaSettle+quotaWindow))
	var (
		mu          sync.Mutex
		e           exhaustion
		sent, count int
		from, last  time.Time // the start of the count, and the latest accepted request
		end         = time.Now().Add(quotaWait)
	)
	admit := func() bool {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		if sent++; sent > s.opts.Requests && now.Before(end) {
			end = now
		}
		return now.Before(end) && ctx.Err() == nil
	}
	record := func(at time.Time, err error) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case isRefusal(err) && from.IsZero():
			e.firstRefusal, last, from = at, at, at.Add(quotaSettle)
			end = from.Add(quotaWindow)
		case isRefusal(err):
			e.refused = e.refused || at.After(from)
		case err == nil && from.IsZero():
			s.served++
		case err == nil:
			e.latency.add(time.Since(at))
			if at.After(last) {
				e.longestPause, last = max(e.longestPause, at.Sub(last)), at
			}
			if !at.Before(from) {
				count++
			}
		}
	}
	// A refused client waits a moment, to spare the service a flood of refusals.
	pause := min(max(refused.percentile(50)/4, time.Millisecond), 100*time.Millisecond)
	var wg sync.WaitGroup
	for range refused.clients {
		wg.Go(func() {
			for admit() {
				at := time.Now()
				err := s.send(ctx)
				if record(at, err); err != nil {
					_ = workload.Sleep(ctx, pause) // admit sees the end of ctx
				}
			}
		})
	}
	wg.Wait()
	if e.refused {
		e.rate, e.longestPause = float64(count)/end.Sub(from).Seconds(), max(e.longestPause, end.Sub(last))
	}
	return e
}

// paced sends requests as the advised limiter would, after a rest.
func (s *stepper) paced(ctx context.Context, rate float64, clients int) (tally, error) {
	s.meter.Update(fmt.Sprintf("trying %.4g requests a second", rate), quotaSettle+quotaWindow)
	if err := workload.Sleep(ctx, quotaSettle); err != nil {
		return tally{}, err
	}
	var (
		mu  sync.Mutex
		got tally
	)
	n := min(int(math.Ceil(rate*quotaWindow.Seconds())), s.opts.Requests)
	err := grain.For(ctx, n, func(ctx context.Context, _ int) error {
		err := s.send(ctx)
		mu.Lock()
		defer mu.Unlock()
		if got.requests++; isRefusal(err) {
			got.errors++
		}
		return nil
	}, grain.Rate(int(math.Round(60*rate)), time.Minute), grain.Workers(clients))
	return got, err
}
