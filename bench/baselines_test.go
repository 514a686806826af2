package bench

import (
	"sync"
	"sync/atomic"

	"github.com/grain/grain/internal/workload"
)

// The baselines use no library. Tasks in timed jobs never fail, so those with
// nowhere to return an error drop it; the results are checked regardless.

var plainLoop = impl{"loop", func(j *job) error { return j.loop(0, j.n) }}

var handSplit = impl{"split", func(j *job) error {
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
var handSplitMap = impl{"split", func(j *job) error {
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

var handSplitChunks = impl{"split", func(j *job) error {
	return split(procs(), j.n, func(lo, hi int) error { return j.fill(j.ctx, lo, hi) })
}}

var handSplitReduce = impl{"split", func(j *job) error {
	var total atomic.Uint64
	err := split(procs(), j.n, func(lo, hi int) error {
		sum, err := j.sum(j.ctx, lo, hi)
		total.Add(sum)
		return err
	})
	j.total = total.Load()
	return err
}}

var goroutineEach = impl{"goroutines", func(j *job) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	return j.feed(func(i int) error {
		wg.Add(1) // wg.Go would cost a second closure.
		go func() { j.do(i); wg.Done() }()
		return nil
	})
}}

var channelPool = impl{"channel", func(j *job) error {
	p := workload.NewChannelPool(procs(), workload.QueueLength, j.do)
	defer p.Close()
	return j.feed(func(i int) error { p.Submit(i); return nil })
}}

func (j *job) do(i int) { _ = j.each(j.ctx, i) }
