package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"golang.org/x/sync/semaphore"

	"github.com/grain/grain"
)

// A limitFunc runs fn within a limit, as Limiter.Do does.
type limitFunc = func(ctx context.Context, fn func(context.Context) error) error

// BenchmarkLimiter has a slot for each caller, unless a limiter that sizes itself
// takes some away.
func BenchmarkLimiter(b *testing.B) {
	jobs := slotJobs(addTask, scaled(64_000))
	for _, callers := range []int{1, 8, 64} {
		compare(b, fmt.Sprint("callers=", callers), perTask, fedBy(callers, jobs),
			limited("grain", func() limitFunc { return grain.NewLimiter().Do }),
			limited("grain-fixed", func() limitFunc { return grain.NewLimiter(grain.Workers(ceiling())).Do }),
			limited("semaphore", weightedSemaphore),
			limited("channel", channelSemaphore),
			limited("failsafe", failsafeLimiter),
		)
	}
}

func limited(name string, newLimit func() limitFunc) impl {
	return impl{name, func(j *job) error {
		do := newLimit()
		return j.produce(func(lo, hi int) error {
			// One closure serves all of a caller's calls, so only the limiter's own
			// allocations count. The padding keeps callers off each other's cache lines.
			var next struct {
				item int
				_    [120]byte
			}
			fn := func(ctx context.Context) error { return j.each(ctx, next.item) }
			for next.item = lo; next.item < hi; next.item++ {
				if err := do(j.ctx, fn); err != nil {
					return err
				}
			}
			return nil
		})
	}}
}

func weightedSemaphore() limitFunc {
	slots := semaphore.NewWeighted(int64(ceiling()))
	return func(ctx context.Context, fn func(context.Context) error) error {
		if err := slots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer slots.Release(1)
		return fn(ctx)
	}
}

func channelSemaphore() limitFunc {
	slots := make(chan struct{}, ceiling())
	return func(ctx context.Context, fn func(context.Context) error) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		return fn(ctx)
	}
}

// failsafeLimiter has grain's ceiling. It changes its limit once in a window,
// which by default is a second: that would leave it few steps in a short run.
func failsafeLimiter() limitFunc {
	const initialLimit, maxWindow, minSamples = 20, 30 * time.Second, 50 // Its defaults.
	l := adaptivelimiter.NewBuilder[struct{}]().
		WithLimits(1, uint(ceiling()), initialLimit).
		WithRecentWindow(50*ms, maxWindow, minSamples).
		Build()
	return func(ctx context.Context, fn func(context.Context) error) error {
		permit, err := l.AcquirePermit(ctx)
		if err != nil {
			return err
		}
		defer permit.Record()
		return fn(ctx)
	}
}
