package grain

import (
	"context"
	"math"
	"math/bits"

	"github.com/grain/grain/internal/loop"
)

// For calls fn concurrently for each i from 0 to n-1. It adds only a few
// nanoseconds to each item, so you do not need to batch items yourself. Items
// that take 50 µs or more start in index order, and quicker items may start in
// any order. If n is 0 or less, For returns nil.
//
// After the first error, For cancels the tasks' context and starts no more
// items. It returns the error as an [*IndexError].
//
// A task may call For again with its own context. The inner loop then shares
// the goroutines of the outer call, so a recursion needs no cut-off.
func For(ctx context.Context, n int, fn func(ctx context.Context, i int) error, opts ...Option) error {
	needFunc("For", "fn", fn == nil)
	return loop.Run(ctx, n, loop.Items(fn), true, &configure("For", formItems, opts).Options)
}

// Map is like [For], but it calls fn for each element of in and collects the
// results. The slice that it returns is always as long as in. After an error,
// the results that succeeded are in their places, and the others are zero.
func Map[In, Out any](ctx context.Context, in []In, fn func(context.Context, In) (Out, error), opts ...Option) ([]Out, error) {
	needFunc("Map", "fn", fn == nil)
	cfg := configure("Map", formItems, opts)
	out := make([]Out, len(in))
	return out, loop.Run(ctx, len(in), &loop.Mapping[In, Out]{In: in, Out: out, Fn: fn}, true, &cfg.Options)
}

// Chunks splits the indexes from 0 to n-1 into ranges, and calls fn for each
// range from lo to hi-1. The compiler can then inline the loop in fn, and the
// items of a range can share their set-up. Each range is one task. Chunks
// returns the first error unchanged.
func Chunks(ctx context.Context, n int, fn func(ctx context.Context, lo, hi int) error, opts ...Option) error {
	needFunc("Chunks", "fn", fn == nil)
	cfg := configure("Chunks", formChunks, opts)
	pieces := max(piecesOf(n), cfg.MinWorkers)
	if cfg.Workers != math.MaxInt { // which only says that there is no ceiling
		pieces = max(pieces, cfg.Workers)
	}
	pieces = min(pieces, n)
	return loop.Run(ctx, pieces, loop.Items(func(ctx context.Context, i int) error {
		return fn(ctx, cut(n, pieces, i), cut(n, pieces, i+1))
	}), false, &cfg.Options)
}

// Reduce is like [Chunks], but each range has a result. It merges the results
// in index order on the calling goroutine, so merge must be associative. The
// ranges depend only on n, so a floating-point sum is exactly the same on every
// run and for any number of workers. If n is 0 or less, or a task fails, the
// result is the zero value.
func Reduce[T any](ctx context.Context, n int, fn func(ctx context.Context, lo, hi int) (T, error), merge func(a, b T) T, opts ...Option) (T, error) {
	needFunc("Reduce", "fn", fn == nil)
	needFunc("Reduce", "merge", merge == nil)
	cfg := configure("Reduce", formReduce, opts)
	parts := make([]T, piecesOf(n))
	err := loop.Run(ctx, len(parts), loop.Items(func(ctx context.Context, i int) (err error) {
		parts[i], err = fn(ctx, cut(n, len(parts), i), cut(n, len(parts), i+1))
		return err
	}), false, &cfg.Options)
	if err != nil || len(parts) == 0 {
		var zero T
		return zero, err
	}
	total := parts[0]
	for _, part := range parts[1:] {
		total = merge(total, part)
	}
	return total, nil
}

// piecesOf gives enough ranges to balance 64 cores, and few enough that their
// results are cheap to hold and merge. Changing it changes users' float sums.
func piecesOf(n int) int {
	return max(0, min(n, max(256, min(n/4096, 1024))))
}

// cut returns where piece i of [0, n) begins.
func cut(n, pieces, i int) int {
	hi, lo := bits.Mul64(uint64(n), uint64(i))
	at, _ := bits.Div64(hi, lo, uint64(pieces))
	return int(at)
}
