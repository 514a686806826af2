package main

import (
	"context"
	"errors"

	"github.com/grain/grain"
)

var grainFor = runner{name: "grain For", run: func(j *job) error {
	return grain.For(j.ctx, j.n, j.each)
}}

var grainMap = runner{name: "grain Map", run: func(j *job) (err error) {
	j.out, err = grain.Map(j.ctx, j.in, j.value)
	return err
}}

var grainChunks = runner{name: "grain Chunks", run: func(j *job) error {
	return grain.Chunks(j.ctx, j.n, j.fill)
}}

var grainReduce = runner{name: "grain Reduce", run: func(j *job) (err error) {
	j.total, err = grain.Reduce(j.ctx, j.n, j.sum, func(a, b uint64) uint64 { return a + b })
	return err
}}

var grainRun = runner{name: "grain Run", run: func(j *job) error {
	return grain.Run(j.ctx, func(_ context.Context, g *grain.Group) error {
		return j.feed(func(i int) error {
			g.Go(func(ctx context.Context) error { return j.each(ctx, i) })
			return nil
		})
	})
}}

var grainPool = runner{name: "grain Pool", run: func(j *job) error { return throughPool(j) }}

var grainPipe = runner{name: "grain Pipe", run: func(j *job) error { return throughPipe(j) }}

var grainLimiter = runner{name: "grain Limiter", run: func(j *job) error {
	l := grain.NewLimiter()
	var item int // One closure serves every call, so only Do's own allocations count.
	fn := func(ctx context.Context) error { return j.each(ctx, item) }
	return j.feed(func(i int) error { item = i; return l.Do(j.ctx, fn) })
}}

func throughPool(j *job, opts ...grain.Option) error {
	// A failed item leaves no result, which the job's own check reports.
	p := grain.NewPool(j.each, func(int, error) {}, opts...)
	err := j.feed(func(i int) error { return p.Submit(j.ctx, i) })
	return errors.Join(err, p.Close(j.ctx))
}

func throughPipe(j *job, opts ...grain.Option) error {
	source := grain.FromSlice(j.in)
	if j.in == nil {
		source = grain.FromSeq(func(yield func(int) bool) {
			for i := range j.n {
				if !yield(i) {
					return
				}
			}
		})
	}
	next := 0
	return grain.Pipe(source, j.value, opts...)(j.ctx, func(v uint64) bool {
		j.store(next, v)
		next++
		return true
	})
}

// cancellable runs r under a context that can end, which grain has to watch.
func cancellable(r runner) runner {
	return runner{name: r.name + ", cancellable", run: func(j *job) error {
		parent := j.ctx
		ctx, cancel := context.WithCancel(parent)
		defer func() { cancel(); j.ctx = parent }()
		j.ctx = ctx
		return r.run(j)
	}}
}
