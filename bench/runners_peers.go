package main

import (
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/destel/rill"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/pool"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"
)

// Every peer has GOMAXPROCS workers, the best size for CPU work, and is called
// through its cheapest entry point.

var concIter = runner{name: "conc iter", role: peer, run: func(j *job) error {
	ctx, each := j.ctx, j.each
	iter.ForEachIdx(j.in, func(i int, _ *int) { _ = each(ctx, i) })
	return nil
}}

var concMap = runner{name: concIter.name, role: peer, run: func(j *job) error {
	ctx, value := j.ctx, j.value
	j.out = iter.Map(j.in, func(i *int) uint64 { v, _ := value(ctx, *i); return v })
	return nil
}}

var concPool = runner{name: "conc pool", role: peer, run: func(j *job) error {
	p := pool.New().WithMaxGoroutines(procs())
	defer p.Wait()
	return j.feed(func(i int) error { p.Go(func() { j.do(i) }); return nil })
}}

var concStream = runner{name: "conc stream", role: peer, run: func(j *job) error {
	s := stream.New().WithMaxGoroutines(procs())
	defer s.Wait()
	next := 0
	return j.feed(func(i int) error {
		s.Go(func() stream.Callback {
			v, _ := j.value(j.ctx, i)
			return func() { j.store(next, v); next++ }
		})
		return nil
	})
}}

var rillOrdered = runner{name: "rill", role: peer, run: func(j *job) error {
	results := rill.OrderedMap(rill.FromSlice(j.in, nil), procs(), func(i int) (uint64, error) { return j.value(j.ctx, i) })
	next := 0
	for result := range results {
		j.store(next, result.Value)
		next++
	}
	return nil
}}

var errGroup = runner{name: "errgroup", role: peer, run: func(j *job) error {
	var g errgroup.Group
	g.SetLimit(procs())
	if err := j.feed(func(i int) error { g.Go(func() error { return j.each(j.ctx, i) }); return nil }); err != nil {
		return err
	}
	return g.Wait()
}}

// pondPool uses Go, which unlike Submit makes no future.
var pondPool = runner{name: "pond", role: peer, run: func(j *job) error {
	p := pond.NewPool(procs())
	defer p.StopAndWait()
	return j.feed(func(i int) error { return p.Go(func() { j.do(i) }) })
}}

var workerPool = runner{name: "workerpool", role: peer, run: func(j *job) error {
	p := workerpool.New(procs())
	defer p.StopWait()
	return j.feed(func(i int) error { p.Submit(func() { j.do(i) }); return nil })
}}

var goPool = runner{name: "gopool", role: peer, run: func(j *job) error {
	p := gopool.NewPool("bench", int32(procs()), gopool.NewConfig())
	var wg sync.WaitGroup
	return feedAndWait(j, &wg, func(i int) error { p.Go(func() { j.do(i); wg.Done() }); return nil })
}}

// antsFunc binds the function to the pool, so that it takes no closure per item.
var antsFunc = runner{name: "ants", role: peer, run: func(j *job) error {
	var wg sync.WaitGroup
	p, err := ants.NewPoolWithFuncGeneric(procs(), func(i int) { j.do(i); wg.Done() }, ants.WithPreAlloc(true))
	if err != nil {
		return err
	}
	defer p.Release()
	return feedAndWait(j, &wg, p.Invoke)
}}

var antsClosures = runner{name: antsFunc.name, role: peer, run: func(j *job) error {
	p, err := ants.NewPool(procs(), ants.WithPreAlloc(true))
	if err != nil {
		return err
	}
	defer p.Release()
	var wg sync.WaitGroup
	return feedAndWait(j, &wg, func(i int) error { return p.Submit(func() { j.do(i); wg.Done() }) })
}}

// feedAndWait is for pools that leave the waiting to their user.
func feedAndWait(j *job, wg *sync.WaitGroup, submit func(int) error) error {
	wg.Add(j.n)
	if err := j.feed(submit); err != nil {
		return err
	}
	wg.Wait()
	return nil
}

var failsafeLimiter = runner{name: "failsafe-go", role: peer, run: func(j *job) error {
	l := adaptivelimiter.NewWithDefaults[struct{}]()
	return j.feed(func(i int) error { return j.withPermit(l, i) })
}}

func (j *job) withPermit(l adaptivelimiter.AdaptiveLimiter[struct{}], i int) error {
	permit, err := l.AcquirePermit(j.ctx)
	if err != nil {
		return err
	}
	defer permit.Record()
	return j.each(j.ctx, i)
}

// pools returns first and then every peer that takes items one at a time.
func pools(first ...runner) []runner {
	return append(first, channelPool, pondPool, goPool, antsFunc, workerPool, concPool, errGroup, goroutineEach)
}

// closurePools returns first and then every peer that takes a closure for each task.
func closurePools(first ...runner) []runner {
	return append(first, pondPool, goPool, antsClosures, workerPool, concPool, errGroup, goroutineEach)
}
