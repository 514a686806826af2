package bench

import (
	"context"
	"errors"

	"github.com/grain/grain"
)

var grainFor = impl{"grain", func(j *job) error {
	return grain.For(j.ctx, j.n, j.each)
}}

var grainMap = impl{"grain", func(j *job) (err error) {
	j.out, err = grain.Map(j.ctx, j.in, j.value)
	return err
}}

var grainChunks = impl{"grain", func(j *job) error {
	return grain.Chunks(j.ctx, j.n, j.fill)
}}

var grainReduce = impl{"grain", func(j *job) (err error) {
	j.total, err = grain.Reduce(j.ctx, j.n, j.sum, func(a, b uint64) uint64 { return a + b })
	return err
}}

var grainRun = impl{"grain", func(j *job) error {
	return grain.Run(j.ctx, func(_ context.Context, g *grain.Group) error {
		return j.feed(func(i int) error {
			g.Go(func(ctx context.Context) error { return j.each(ctx, i) })
			return nil
		})
	})
}}

var grainPool = impl{"grain", func(j *job) error { return throughPool(j) }}

var grainPipe = impl{"grain", func(j *job) error { return throughPipe(j) }}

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

// cancellable runs im under a context that can end, which grain has to watch.
func cancellable(im impl) impl {
	return impl{im.name + "-cancellable", func(j *job) error {
		parent := j.ctx
		ctx, cancel := context.WithCancel(parent)
		defer func() { cancel(); j.ctx = parent }()
		j.ctx = ctx
		return im.run(j)
	}}
}
