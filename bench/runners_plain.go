package main

import (
	"sync"
	"sync/atomic"
)

// These runners use no library's pool. Tasks in timed jobs never fail, so those
// with nowhere to return an error drop it; the results are checked regardless.

const handSplitName = "hand split"

var plainLoop = runner{name: "plain loop", role: aside, run: func(j *job) error { return j.loop(0, j.n) }}

var handSplit = runner{name: handSplitName, role: baseline, run: func(j *job) error {
	return split(procs(), j.n, j.loop)
}}

func (j *job) loop(lo, hi int) error {
	ctx, each := j.ctx, j.each
	for i := lo; i < hi; i++ {
		if err := each(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// handSplitMap makes the slice of results, as Map has to.
var handSplitMap = runner{name: handSplitName, role: baseline, run: func(j *job) error {
	j.out = make([]uint64, j.n)
	return split(procs(), j.n, func(lo, hi int) error {
		ctx, value, out := j.ctx, j.value, j.out[lo:hi]
		for i, item := range j.in[lo:hi] {
			v, err := value(ctx, item)
			if err != nil {
				return err
			}
			out[i] = v
		}
		return nil
	})
}}

var handSplitChunks = runner{name: handSplitName, role: baseline, run: func(j *job) error {
	return split(procs(), j.n, func(lo, hi int) error { return j.fill(j.ctx, lo, hi) })
}}

var handSplitReduce = runner{name: handSplitName, role: baseline, run: func(j *job) error {
	var total atomic.Uint64
	err := split(procs(), j.n, func(lo, hi int) error {
		sum, err := j.sum(j.ctx, lo, hi)
		total.Add(sum)
		return err
	})
	j.total = total.Load()
	return err
}}

var goroutineEach = runner{name: "goroutine each", role: peer, run: func(j *job) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	return j.feed(func(i int) error {
		wg.Add(1) // wg.Go would cost a second closure.
		go func() { j.do(i); wg.Done() }()
		return nil
	})
}}

var channelPool = runner{name: "channel pool", role: peer, run: func(j *job) error {
	items := make(chan int, 1024)
	var wg sync.WaitGroup
	for range procs() {
		wg.Go(func() {
			for i := range items {
				j.do(i)
			}
		})
	}
	defer wg.Wait()
	defer close(items)
	return j.feed(func(i int) error { items <- i; return nil })
}}

var channelSemaphore = runner{name: "channel semaphore", role: peer, run: func(j *job) error {
	slots := make(chan struct{}, procs())
	return j.feed(func(i int) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		return j.each(j.ctx, i)
	})
}}

func (j *job) do(i int) { _ = j.each(j.ctx, i) }
