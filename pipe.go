package grain

import (
	"context"
	"reflect"

	"github.com/grain/grain/internal/pipe"
)

// Pipe returns the stream of fn's results for the items of in, computed
// concurrently. A task that returns [ErrSkip] drops its item.
//
// It behaves as a plain loop would. Results come in input order, each as soon
// as it is ready, on the consumer's goroutine. Those before the first failed
// position, or before an error of the source, are delivered, and then the error
// is returned: a task's as an [*IndexError]. So a failure cancels only the
// source and later tasks. A consumer that stops early cancels everything, waits
// for it, and gets nil.
//
// A result may hold its task's context, as an *http.Response does. That stays
// live until the last stage of the stream has returned.
//
// Unless [Queue] says otherwise, Pipe reads ahead four items for each worker that
// it has a use for or, if that is more, what flows in about a millisecond, up to
// 4,096 items.
func Pipe[In, Out any](in Stream[In], fn func(context.Context, In) (Out, error), opts ...Option) Stream[Out] {
	needFunc("Pipe", "the stream", in == nil)
	needFunc("Pipe", "fn", fn == nil)
	cfg := configure("Pipe", formPipe, opts)
	discard, ok := cfg.discard.(func(Out))
	if !ok && cfg.discard != nil {
		misuse("Pipe", "Discard has a %T, but the results are of type %v", cfg.discard, reflect.TypeFor[Out]())
	}
	return pipe.New(in, fn, discard, &cfg.Options)
}

// ForEach calls fn for each item of in, concurrently and in no promised order.
// It is an [Unordered] [Pipe] with no results.
func ForEach[T any](ctx context.Context, in Stream[T], fn func(context.Context, T) error, opts ...Option) error {
	needFunc("ForEach", "the stream", in == nil)
	needFunc("ForEach", "fn", fn == nil)
	cfg := apply("ForEach", formForEach, opts)
	cfg.Unordered = true
	return pipe.ForEach(ctx, in, fn, &cfg.Options)
}
