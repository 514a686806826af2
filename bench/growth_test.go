package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/grain/grain"
)

// BenchmarkGrowth runs each shape at a size and at ten times that. Where cost is
// linear, cpu-ns/task is about the same for both.
func BenchmarkGrowth(b *testing.B) {
	type shape struct {
		name string
		size int
		run  func(ctx context.Context, n int) error
	}
	shapes := []shape{
		{"priorities", 2000, waitersWithPriorities},
		{"close", 2000, widePool(func(ctx context.Context, p *grain.Pool[int], _ int) error { return p.Close(ctx) })},
		{"flushes", 1000, widePool(func(ctx context.Context, p *grain.Pool[int], n int) error {
			return together(n, func(int) error { return p.Flush(ctx) })
		})},
		{"submitters", 2000, waitingSubmitters},
		{"stages", 300, chained(func(in numbers) numbers { return grain.Pipe(in, same) })},
		{"batches", 300, chained(func(in numbers) numbers { return grain.Flatten(grain.Batch(in, 2, time.Second)) })},
		{"merges", 300, chained(func(in numbers) numbers { return grain.Merge(in) })},
		{"merged", 1000, mergedStreams},
	}
	for _, n := range nestings {
		shapes = append(shapes, shape{"nested-" + n.name, 500, func(ctx context.Context, depth int) error {
			return n.nest(ctx, grain.NewLimiter(), depth)
		}})
	}
	for _, s := range shapes {
		for _, times := range []int{1, 10} {
			b.Run(fmt.Sprintf("shape=%s/size=%dx", s.name, times), func(b *testing.B) {
				n := times * scaled(s.size)
				warmGoroutines(3 * n)
				runtime.GC()
				start := cpuUsed(b)
				for b.Loop() {
					if err := s.run(b.Context(), n); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(cpuUsed(b)-start)/float64(b.N*n), "cpu-ns/task")
			})
		}
	}
}

type (
	numbers = grain.Stream[int]
	call    = func(context.Context) error
)

func same(_ context.Context, i int) (int, error) { return i, nil }

func together(n int, fn func(i int) error) error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = fn(i) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func waitersWithPriorities(ctx context.Context, n int) error {
	l, done := grain.NewLimiter(grain.Workers(1)), make(chan error)
	err := l.Do(ctx, func(context.Context) error {
		go func() {
			done <- together(n, func(i int) error {
				return l.Do(grain.WithPriority(ctx, i%7), func(context.Context) error { return nil })
			})
		}()
		for l.Stats().Queued < n {
			time.Sleep(ms)
		}
		return nil
	})
	return errors.Join(err, <-done)
}

// widePool has a worker for each item, and all of them end while wait waits.
func widePool(wait func(context.Context, *grain.Pool[int], int) error) func(context.Context, int) error {
	return func(ctx context.Context, n int) (err error) {
		var started sync.WaitGroup
		started.Add(n)
		release := make(chan struct{})
		p := grain.NewPool(func(context.Context, int) error { started.Done(); <-release; return nil }, func(int, error) {}, grain.Workers(n))
		for i := range n {
			err = errors.Join(err, p.Submit(ctx, i))
		}
		started.Wait()
		time.AfterFunc(time.Duration(n)*5*time.Microsecond, func() { close(release) })
		return errors.Join(err, wait(ctx, p, n), p.Close(ctx))
	}
}

func waitingSubmitters(ctx context.Context, n int) error {
	p := grain.NewKeyedPool(keyOf, func(context.Context, int) error { return nil }, func(int, error) {}, grain.Workers(2), grain.Queue(0))
	p.Pause()
	time.AfterFunc(time.Duration(n)*5*time.Microsecond, p.Resume)
	return errors.Join(together(n, func(i int) error { return p.Submit(ctx, i) }), p.Close(ctx))
}

func wantItems(ctx context.Context, s numbers, n int) error {
	items, err := s.Collect(ctx)
	if err == nil && len(items) != n {
		return fmt.Errorf("%d items arrived, want %d", len(items), n)
	}
	return err
}

func chained(stage func(numbers) numbers) func(context.Context, int) error {
	return func(ctx context.Context, n int) error {
		s := grain.FromSlice([]int{1, 2, 3})
		for range n {
			s = stage(s)
		}
		return wantItems(ctx, s, 3)
	}
}

func mergedStreams(ctx context.Context, n int) error {
	streams := make([]numbers, n)
	for i := range streams {
		streams[i] = grain.Pipe(grain.FromSlice([]int{1, 2, 3}), same)
	}
	return wantItems(ctx, grain.Merge(streams...), 3*n)
}

// A nesting is a call of one task, which makes the same call again.
type nesting struct {
	name string
	once func(ctx context.Context, l *grain.Limiter, task call) error
}

func (n nesting) nest(ctx context.Context, l *grain.Limiter, depth int) error {
	if depth == 0 {
		return nil
	}
	return n.once(ctx, l, func(ctx context.Context) error { return n.nest(ctx, l, depth-1) })
}

func indexed(task call) itemFunc { return func(ctx context.Context, _ int) error { return task(ctx) } }

var nestings = []nesting{
	{"For", func(ctx context.Context, _ *grain.Limiter, task call) error { return grain.For(ctx, 1, indexed(task)) }},
	{"Within", func(ctx context.Context, l *grain.Limiter, task call) error {
		return grain.For(ctx, 1, indexed(task), grain.Within(l))
	}},
	{"Retry", func(ctx context.Context, _ *grain.Limiter, task call) error {
		return grain.For(ctx, 1, indexed(task), grain.Retry(2, 0, 0))
	}},
	{"Run", func(ctx context.Context, _ *grain.Limiter, task call) error {
		return grain.Run(ctx, func(_ context.Context, g *grain.Group) error { g.Go(task); return nil })
	}},
	{"Pipe", func(ctx context.Context, _ *grain.Limiter, task call) error {
		return wantItems(ctx, grain.Pipe(grain.FromSlice([]int{1}), func(ctx context.Context, i int) (int, error) { return i, task(ctx) }), 1)
	}},
	{"ForEach", func(ctx context.Context, _ *grain.Limiter, task call) error {
		return grain.ForEach(ctx, grain.FromSlice([]int{1}), indexed(task))
	}},
	{"Do", func(ctx context.Context, l *grain.Limiter, task call) error { return l.Do(ctx, task) }},
}
