package workload

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A Backend models one call to a remote service. It only sleeps, is safe for
// concurrent use, and returns the context's error if that ends first. To use
// one in simulated time, make it inside the testing/synctest bubble.
type Backend func(ctx context.Context) error

// ErrRefused is the answer of a [Refusing] backend that is full.
var ErrRefused = errors.New("workload: backend refused the call")

// Sleeping answers any number of calls at once, each after latency.
func Sleeping(latency time.Duration) Backend {
	return func(ctx context.Context) error { return Sleep(ctx, latency) }
}

// Queueing serves slots calls at once and queues the rest, so past slots its
// throughput is flat and its latency climbs.
func Queueing(slots int, latency time.Duration) Backend {
	busy := make(chan struct{}, slots)
	return func(ctx context.Context) error {
		select {
		case busy <- struct{}{}:
			return serve(ctx, busy, latency)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Collapsing takes latency with up to knee calls at once. A call that arrives
// as the nth, past that, takes latency × (n/knee)², so throughput falls.
func Collapsing(knee int, latency time.Duration) Backend {
	var calls atomic.Int64
	return func(ctx context.Context) error {
		load := max(1, float64(calls.Add(1))/float64(knee))
		defer calls.Add(-1)
		return Sleep(ctx, time.Duration(float64(latency)*load*load))
	}
}

// Refusing serves slots calls at once and answers the rest with [ErrRefused].
// A refusal takes a tenth of latency, as it would take a round trip; were it
// instant, a caller that retries would stop simulated time.
func Refusing(slots int, latency time.Duration) Backend {
	busy := make(chan struct{}, slots)
	return func(ctx context.Context) error {
		select {
		case busy <- struct{}{}:
			return serve(ctx, busy, latency)
		default:
			if err := Sleep(ctx, latency/10); err != nil {
				return err
			}
			return ErrRefused
		}
	}
}

// LongTail is like [Sleeping], but about one call in 100 takes 20 times as
// long. The seed decides which, by their order of arrival.
func LongTail(latency time.Duration, seed uint64) Backend {
	var calls atomic.Uint64
	return func(ctx context.Context) error {
		if spin(seed<<32+calls.Add(1), 3)>>32%100 == 0 {
			return Sleep(ctx, 20*latency)
		}
		return Sleep(ctx, latency)
	}
}

// serve answers a call that has taken a slot of busy, and frees the slot.
func serve(ctx context.Context, busy <-chan struct{}, latency time.Duration) error {
	defer func() { <-busy }()
	return Sleep(ctx, latency)
}

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
