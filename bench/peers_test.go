package bench

import (
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/destel/rill"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/pool"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"
)

// Every peer is called through its cheapest entry point. One that takes no size
// here has GOMAXPROCS workers, the best for CPU work.

func concIter(workers int) impl {
	return impl{"conc", func(j *job) error {
		ctx, each := j.ctx, j.each
		iter.Iterator[int]{MaxGoroutines: workers}.ForEachIdx(j.in, func(i int, _ *int) { _ = each(ctx, i) })
		return nil
	}}
}

var concMap = impl{"conc", func(j *job) error {
	ctx, value := j.ctx, j.value
	j.out = iter.Map(j.in, func(i *int) uint64 { v, _ := value(ctx, *i); return v })
	return nil
}}

func concPool(workers int) impl {
	return impl{"conc", func(j *job) error {
		p := pool.New().WithMaxGoroutines(workers)
		defer p.Wait()
		return j.feed(func(i int) error { p.Go(func() { j.do(i) }); return nil })
	}}
}

func concStream(workers int) impl {
	return impl{"conc", func(j *job) error {
		s := stream.New().WithMaxGoroutines(workers)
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
}

var rillOrdered = impl{"rill", func(j *job) error {
	results := rill.OrderedMap(rill.FromSlice(j.in, nil), procs(), func(i int) (uint64, error) { return j.value(j.ctx, i) })
	next := 0
	for result := range results {
		j.store(next, result.Value)
		next++
	}
	return nil
}}

var errGroup = impl{"errgroup", func(j *job) error {
	var g errgroup.Group
	g.SetLimit(procs())
	if err := j.feed(func(i int) error { g.Go(func() error { return j.each(j.ctx, i) }); return nil }); err != nil {
		return err
	}
	return g.Wait()
}}

// usualErrGroup is what a program has in place of grain's default: a context
// that the first error cancels, and room for tasks that wait.
var usualErrGroup = impl{"errgroup", func(j *job) error {
	g, ctx := errgroup.WithContext(j.ctx)
	g.SetLimit(ceiling())
	for i := range j.n {
		g.Go(func() error { return j.each(ctx, i) })
	}
	return g.Wait()
}}

// pondPool uses Go, which unlike Submit makes no future.
var pondPool = impl{"pond", func(j *job) error {
	p := pond.NewPool(procs())
	defer p.StopAndWait()
	return j.feed(func(i int) error { return p.Go(func() { j.do(i) }) })
}}

var workerPool = impl{"workerpool", func(j *job) error {
	p := workerpool.New(procs())
	defer p.StopWait()
	return j.feed(func(i int) error { p.Submit(func() { j.do(i) }); return nil })
}}

var goPool = impl{"gopool", func(j *job) error {
	p := gopool.NewPool("bench", int32(procs()), gopool.NewConfig())
	var wg sync.WaitGroup
	return feedAndWait(j, &wg, func(i int) error { p.Go(func() { j.do(i); wg.Done() }); return nil })
}}

// antsFunc binds the function to the pool, so that it takes no closure per item.
var antsFunc = impl{"ants", func(j *job) error {
	var wg sync.WaitGroup
	p, err := ants.NewPoolWithFuncGeneric(procs(), func(i int) { j.do(i); wg.Done() }, ants.WithPreAlloc(true))
	if err != nil {
		return err
	}
	defer p.Release()
	return feedAndWait(j, &wg, p.Invoke)
}}

var antsClosures = impl{"ants", func(j *job) error {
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

// pools returns first and then every peer that takes items one at a time.
func pools(first ...impl) []impl {
	return append(first, channelPool, pondPool, goPool, antsFunc, workerPool, concPool(procs()), errGroup, goroutineEach)
}

// closurePools returns first and then every peer that takes a closure for each task.
func closurePools(first ...impl) []impl {
	return append(first, pondPool, goPool, antsClosures, workerPool, concPool(procs()), errGroup, goroutineEach)
}
