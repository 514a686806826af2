package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

// A load is work for the self-sizing runs. It ends when its items are done or
// its time is up, whichever is first.
type load struct {
	items   int
	timeout time.Duration
	call    workload.Backend
}

// A form is one of grain's ways to run a load, with any options.
type form struct {
	name string
	// run returns when the job is done or its context ends. Where callers bring
	// their own goroutines, there are as many as callers.
	run func(j *job, callers int, opts ...grain.Option) error
}

var forms = []form{
	{"For", func(j *job, _ int, opts ...grain.Option) error { return grain.For(j.ctx, j.n, j.each, opts...) }},
	{"Pipe", func(j *job, _ int, opts ...grain.Option) error { return throughPipe(j, opts...) }},
	{"Pool", func(j *job, _ int, opts ...grain.Option) error { return throughPool(j, opts...) }},
	{limiterForm, func(j *job, callers int, opts ...grain.Option) error {
		l := grain.NewLimiter(opts...)
		return j.fromCallers(callers, func(i int) error {
			return l.Do(j.ctx, func(ctx context.Context) error { return j.each(ctx, i) })
		})
	}},
}

const limiterForm = "Limiter"

// failsafeForm has grain's ceiling, and changes its limit at most once in each window.
func failsafeForm(name string, window time.Duration) form {
	return form{name, func(j *job, callers int, _ ...grain.Option) error {
		const initialLimit, maxWindow, minSamples = 20, 30 * time.Second, 50 // Its defaults.
		l := adaptivelimiter.NewBuilder[struct{}]().
			WithLimits(1, uint(defaultCeiling()), initialLimit).
			WithRecentWindow(window, maxWindow, minSamples).
			Build()
		return j.fromCallers(callers, func(i int) error { return j.withPermit(l, i) })
	}}
}

// fromCallers has each caller take the next item until none is left, so that
// all of them press on a limiter to the end.
func (j *job) fromCallers(callers int, call func(i int) error) error {
	var taken atomic.Int64
	return split(callers, callers, func(_, _ int) error {
		for i := int(taken.Add(1)) - 1; i < j.n; i = int(taken.Add(1)) - 1 {
			if err := errors.Join(j.ctx.Err(), call(i)); err != nil {
				return err
			}
		}
		return nil
	})
}

// measure runs l, start-up included, and counts in the tasks themselves.
func (f form) measure(l load, callers int, opts ...grain.Option) (sample, error) {
	var succeeded, refused, busy, misplaced atomic.Int64
	j := newJob(l.items)
	j.each = func(ctx context.Context, _ int) error {
		start := time.Now()
		err := l.call(ctx)
		for ; errors.Is(err, workload.ErrRefused); err = l.call(ctx) {
			refused.Add(1)
			grain.Overloaded(ctx)
		}
		busy.Add(int64(time.Since(start)))
		if err == nil {
			succeeded.Add(1)
		}
		return err
	}
	j.value = func(ctx context.Context, i int) (uint64, error) { return uint64(i), j.each(ctx, i) }
	j.store = func(i int, v uint64) {
		if v != uint64(i) {
			misplaced.Add(1)
		}
	}

	start := time.Now()
	ctx, cancel := context.WithTimeout(j.ctx, l.timeout)
	defer cancel()
	j.ctx = ctx
	err := f.run(j, callers, opts...)
	took, done := time.Since(start), float64(succeeded.Load())

	switch {
	case err != nil && !errors.Is(err, context.DeadlineExceeded):
		return nil, err
	case err == nil && int(done) != l.items:
		return nil, fmt.Errorf("wrong results: no error, but %v successes of %d items", done, l.items)
	case misplaced.Load() > 0:
		return nil, fmt.Errorf("wrong results: %d out of order", misplaced.Load())
	}
	return sample{
		jobTime:     float64(took) / float64(time.Millisecond),
		successRate: done / took.Seconds(),
		meanRunning: float64(busy.Load()) / float64(took),
		refusals:    100 * float64(refused.Load()) / max(1, done+float64(refused.Load())),
	}, nil
}
