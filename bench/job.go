package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/grain/grain/internal/workload"
)

// A job is n items of one task, with a check of their results. A runner uses
// the shape of the task that suits it, and may run the job many times over.
type job struct {
	ctx context.Context
	n   int

	each  itemFunc              // Does an item and stores its result.
	fill  rangeFunc             // Does the same for a range.
	value valueFunc             // Does an item and returns its result,
	store func(i int, v uint64) // which the consumer of a stream then stores.
	sum   sumFunc

	feed func(submit func(i int) error) error // Hands every item to a pool.

	in    []int    // The items, for runners that take a slice.
	out   []uint64 // A slot for each result. Runners that return a slice replace it.
	total uint64   // The result of a reduction.

	verify func(runs int) error
}

// A jobSource makes a fresh job for each sample.
type jobSource func() *job

func newJob(n int) *job {
	return &job{ctx: context.Background(), n: n, feed: feedFrom(1, n)}
}

// slotJobs have each item write its own slot of a slice.
func slotJobs(newTask func() task, n int) jobSource {
	want := sync.OnceValues(func() (uint64, error) {
		out := make([]uint64, n)
		err := newTask().fill(out)(context.Background(), 0, n)
		return workload.Checksum(out), err
	})
	return func() *job {
		j, t, out := newJob(n), newTask(), make([]uint64, n)
		j.in, j.out = make([]int, n), out
		for i := range n {
			j.in[i], out[i] = i, 0 // The write takes the page faults now, before the timing.
		}
		j.each, j.fill, j.value = t.each(out), t.fill(out), t.value
		j.store = func(i int, v uint64) { out[i] = v }
		j.verify = func(int) error { return compare(workload.Checksum(j.out), want) }
		return j
	}
}

// sumJobs add up the results.
func sumJobs(newTask func() task, n int) jobSource {
	want := sync.OnceValues(func() (uint64, error) { return newTask().sum(context.Background(), 0, n) })
	return func() *job {
		j := newJob(n)
		j.sum = newTask().sum
		j.verify = func(int) error { return compare(j.total, want) }
		return j
	}
}

// slotlessJobs are additions that take no memory for each item, so that n can
// grow without the job itself outgrowing a cache. They check one item in 1,024.
func slotlessJobs(n int) jobSource {
	const stride = 1024
	return func() *job {
		var total atomic.Uint64
		j := newJob(n)
		j.value = addTask().value
		store := func(i int, v uint64) {
			if i%stride == 0 {
				total.Add(v)
			}
		}
		j.store = store
		j.each = func(_ context.Context, i int) error { store(i, workload.Add(i)); return nil }
		j.verify = func(runs int) error {
			return compare(total.Load(), func() (want uint64, _ error) {
				for i := 0; i < n; i += stride {
					want += workload.Add(i) * uint64(runs)
				}
				return want, nil
			})
		}
		return j
	}
}

func compare(got uint64, serial func() (uint64, error)) error {
	want, err := serial()
	if err == nil && got != want {
		return fmt.Errorf("wrong results: checksum %#x, but a plain loop gives %#x", got, want)
	}
	return err
}

// fedBy shares the submitting among several goroutines.
func (source jobSource) fedBy(producers int) jobSource {
	return func() *job {
		j := source()
		j.feed = feedFrom(producers, j.n)
		return j
	}
}

func feedFrom(producers, n int) func(submit func(int) error) error {
	return func(submit func(int) error) error {
		produce := func(lo, hi int) error {
			for i := lo; i < hi; i++ {
				if err := submit(i); err != nil {
					return err
				}
			}
			return nil
		}
		if producers == 1 {
			return produce(0, n)
		}
		return split(producers, n, produce)
	}
}

// split cuts [0,n) into equal shares, and runs each on a goroutine of its own.
func split(parts, n int, share func(lo, hi int) error) error {
	var g errgroup.Group
	size := (n + parts - 1) / parts
	for lo := 0; lo < n; lo += size {
		g.Go(func() error { return share(lo, min(lo+size, n)) })
	}
	return g.Wait()
}
