package task

import (
	"context"
	"runtime/pprof"
)

// The keys by which the standard library finds a context's cancellation and its
// profiler labels. Knowing them, a context can take these from one parent and
// its values from another, and need not search both for every key.
var (
	cancelKey = keyAskedBy(func(ctx context.Context) { _ = context.Cause(ctx) })
	labelsKey = keyAskedBy(func(ctx context.Context) { pprof.Label(ctx, "") })
)

// IsCancelKey reports whether a context's Value is being asked for its cancellation.
func IsCancelKey(key any) bool { return key == cancelKey }

// IsLabelsKey reports whether a context's Value is being asked for its profiler labels.
func IsLabelsKey(key any) bool { return key == labelsKey }

func keyAskedBy(ask func(context.Context)) any {
	r := &keyRecorder{Context: context.Background()}
	ask(r)
	return r.key
}

type keyRecorder struct {
	context.Context
	key any
}

func (*keyRecorder) Err() error { return context.Canceled }

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}
