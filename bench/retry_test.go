package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"golang.org/x/sync/errgroup"

	"github.com/grain/grain"
)

const (
	attempts  = 3
	failEvery = 10
)

var errFlaky = errors.New("try again")

// BenchmarkRetry has one task in ten fail at its first attempt.
//
// With no pause it shows the cost of a task. A peer named "-split" has a
// goroutine for each core, with an equal share of the items: the cheapest way,
// for tasks that are all alike.
//
// With a pause, tasks wait on a backend that takes as many at once as grain runs
// by default. A peer that sleeps keeps its place meanwhile. One named "-unbounded"
// gives it up, at the price of a goroutine for every item.
//
// Of all these, only grain-pipe delivers its results in order.
func BenchmarkRetry(b *testing.B) {
	for _, t := range sizedTasks[:3] {
		compare(b, "pause=0s/"+t.name, perTask, flaky(t.poolJobs()), append(grainRetries(0),
			retrying("errgroup", goroutinesUpTo(procs()), retryLoop(0)),
			retrying("errgroup-split", goroutinePerCore, retryLoop(0)),
			retrying("failsafe-split", goroutinePerCore, failsafeRetry(0)),
		)...)
	}

	wait, pause := scaled(2*ms), scaled(100*ms)
	jobs := countedJobs(scaled(4000), func(context.Context, int) error { time.Sleep(wait); return nil })
	compare(b, "pause=100ms/task=wait", perCall, flaky(jobs), append(grainRetries(pause),
		retrying("errgroup", goroutinesUpTo(ceiling()), retryLoop(pause)),
		retrying("errgroup-unbounded", goroutinesUpTo(-1), slotPerAttempt(retryLoop(pause))),
		retrying("failsafe", goroutinesUpTo(ceiling()), failsafeRetry(pause)),
		retrying("failsafe-unbounded", goroutinesUpTo(-1), failsafeRetry(pause,
			bulkhead.NewBuilder[struct{}](uint(ceiling())).WithMaxWaitTime(time.Hour).Build())),
	)...)
}

// flaky has every tenth item fail once in each run.
func flaky(newJob func() *job) func() *job {
	return func() *job {
		j := newJob()
		each, verify, tries := j.each, j.verify, make([]int, j.n/failEvery+1)
		j.setEach(func(ctx context.Context, i int) error {
			if i%failEvery == 0 {
				if tries[i/failEvery]++; tries[i/failEvery]%2 == 1 {
					return errFlaky
				}
			}
			return each(ctx, i)
		})
		j.verify = func(runs int) error {
			for i := 0; i < j.n; i += failEvery {
				if got := tries[i/failEvery]; got != 2*runs {
					return fmt.Errorf("item %d was tried %d times in %d runs", i, got, runs)
				}
			}
			return verify(runs)
		}
		return j
	}
}

func grainRetries(pause time.Duration) []impl {
	retry := grain.Retry(attempts, pause, pause)
	return []impl{
		{"grain", func(j *job) error { return grain.For(j.ctx, j.n, j.each, retry) }},
		{"grain-pool", func(j *job) error { return throughPool(j, retry) }},
		{"grain-foreach", func(j *job) error { return grain.ForEach(j.ctx, grain.FromSlice(j.in), j.each, retry) }},
		{"grain-pipe", func(j *job) error { return throughPipe(j, retry) }},
	}
}

type (
	// A spreader starts the n items of a job in g.
	spreader = func(g *errgroup.Group, n int, item func(i int) error)

	// A retrier returns a function that tries an item until it succeeds or may be tried no more.
	retrier = func(ctx context.Context, attempt itemFunc) func(i int) error
)

func retrying(name string, spread spreader, retry retrier) impl {
	return impl{name, func(j *job) error {
		g, ctx := errgroup.WithContext(j.ctx)
		spread(g, j.n, retry(ctx, j.each))
		return g.Wait()
	}}
}

func goroutinesUpTo(limit int) spreader {
	return func(g *errgroup.Group, n int, item func(int) error) {
		g.SetLimit(limit)
		for i := range n {
			g.Go(func() error { return item(i) })
		}
	}
}

func goroutinePerCore(g *errgroup.Group, n int, item func(int) error) {
	for share, shares := 0, procs(); share < shares; share++ {
		g.Go(func() (err error) {
			for i, end := share*n/shares, (share+1)*n/shares; i < end && err == nil; i++ {
				err = item(i)
			}
			return err
		})
	}
}

// retryLoop adds up to a quarter to the pause, as grain does.
func retryLoop(pause time.Duration) retrier {
	return func(ctx context.Context, attempt itemFunc) func(int) error {
		return func(i int) error {
			for try := 1; ; try++ {
				err := attempt(ctx, i)
				if err == nil || try == attempts || ctx.Err() != nil {
					return err
				}
				if pause > 0 {
					select {
					case <-time.After(pause + rand.N(pause/4)):
					case <-ctx.Done():
						return err
					}
				}
			}
		}
	}
}

func slotPerAttempt(retry retrier) retrier {
	slots := make(chan struct{}, ceiling())
	return func(ctx context.Context, attempt itemFunc) func(int) error {
		return retry(ctx, func(ctx context.Context, i int) error {
			slots <- struct{}{}
			defer func() { <-slots }()
			return attempt(ctx, i)
		})
	}
}

// failsafeRetry builds its policies once, and applies the inner ones to each attempt.
func failsafeRetry(pause time.Duration, inner ...failsafe.Policy[struct{}]) retrier {
	retry := retrypolicy.NewBuilder[struct{}]().WithMaxAttempts(attempts).WithRandomDelay(pause, pause+pause/4).Build()
	policies := failsafe.With(append([]failsafe.Policy[struct{}]{retry}, inner...)...)
	return func(ctx context.Context, attempt itemFunc) func(int) error {
		executor := policies.WithContext(ctx)
		return func(i int) error { return executor.Run(func() error { return attempt(ctx, i) }) }
	}
}
