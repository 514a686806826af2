package grain

import (
	"context"
	"math"
	"math/bits"

	"github.com/grain/grain/internal/loop"
)

// For calls fn for each i in [0, n), concurrently and in no promised order. It
// costs a few nanoseconds an item, so there is no need to batch by hand.
//
// The first error cancels the tasks' context, stops new items, and is returned
// as an [*IndexError]. An n of 0 or less is an empty loop.
//
// A loop that a task calls with its own context shares the goroutines of the call
// around it, so a recursion needs no cut-off.
func For(ctx context.Context, n int, fn func(ctx context.Context, i int) error, opts ...Option) error {
	needFunc("For", "fn", fn == nil)
	return loop.Run(ctx, n, loop.Items(fn), true, &configure("For", formItems, opts).Options)
}

// Map is [For] over a slice, and collects the results. The slice it returns is
// always as long as in, with the results that succeeded in their places.
func Map[In, Out any](ctx context.Context, in []In, fn func(context.Context, In) (Out, error), opts ...Option) ([]Out, error) {
	needFunc("Map", "fn", fn == nil)
	cfg := configure("Map", formItems, opts)
	out := make([]Out, len(in))
	return out, loop.Run(ctx, len(in), &loop.Mapping[In, Out]{In: in, Out: out, Fn: fn}, true, &cfg.Options)
}

// Chunks cuts [0, n) into ranges and calls fn for each, so that fn's own loop
// can be inlined or can share set-up among items. Each range is one task. The
// first error is returned as it is.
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

// Reduce is [Chunks] with a result for each range, merged in index order on the
// caller's goroutine. The cuts depend on n alone, so a floating-point sum has
// the same bits on every run and for every number of workers. An empty loop, or
// one that fails, gives the zero value.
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
