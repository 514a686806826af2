package main

import (
	"context"
	"time"
)

// delaySection submits one item a millisecond to a pool that is otherwise idle.
func delaySection(size sizes) *section {
	n := size.count(200)
	source := slotJobs(addTask, n)
	sampler := func(r runner) func() (sample, error) {
		return func() (sample, error) {
			j := source()
			submitted, delays := make([]time.Time, n), make([]float64, n)
			feed, each := j.feed, j.each
			j.feed = func(submit func(int) error) error {
				return feed(func(i int) error {
					time.Sleep(time.Millisecond)
					submitted[i] = time.Now()
					return submit(i)
				})
			}
			j.each = func(ctx context.Context, i int) error {
				delays[i] = float64(time.Since(submitted[i])) / float64(time.Microsecond)
				return each(ctx, i)
			}
			s, err := timeRuns(r, j, 1, n)
			return sample{medianDelay: quantile(delays, 0.5), tailDelay: quantile(delays, 0.99), cpuTime: s[cpuTime]}, err
		}
	}
	return &section{
		name: "delay", title: "from Submit to start at light load", rounds: 3, listAll: true,
		metrics: []metric{medianDelay, tailDelay, cpuTime},
		rows:    []*row{newRow("pool", sampler, pools(grainPool)...)},
	}
}
