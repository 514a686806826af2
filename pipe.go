package grain

import (
	"context"
	"reflect"

	"github.com/grain/grain/internal/pipe"
)

// Pipe calls fn concurrently for each item of in, and returns the stream of the
// results. A task that returns [ErrSkip] leaves its item out.
//
// The stream behaves as a plain loop would. Results arrive in input order, on
// the consumer's goroutine, each as soon as it is ready. If a task fails, Pipe
// cancels the source and the tasks of later items. It delivers the results of
// earlier items, and then returns the error as an [*IndexError]. If the source
// fails, Pipe delivers the results of what it has read and then returns that
// error. If the consumer stops early, Pipe cancels the source and the tasks,
// waits for them, and returns nil.
//
// Every item that Pipe has read is passed to fn, even after a failure or a
// cancellation. The task's context has then ended. Only an item that is still
// waiting for [Rate] or [Within] is dropped.
//
// A result may hold its task's context, as an *http.Response does. That context
// stays live until the last stage of the stream returns, or until its
// [Timeout].
//
// By default Pipe reads one item ahead of its workers, and holds up to four
// undelivered items for each worker. When items flow fast, both numbers grow to
// what flows in about a millisecond, up to 4,096. [Queue] replaces these rules
// with a fixed number.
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

// ForEach calls fn concurrently for each item of in, in no particular order. It
// behaves like an [Unordered] [Pipe] with no results. In particular, every item
// that it has read is passed to fn, even after a failure or a cancellation.
func ForEach[T any](ctx context.Context, in Stream[T], fn func(context.Context, T) error, opts ...Option) error {
	needFunc("ForEach", "the stream", in == nil)
	needFunc("ForEach", "fn", fn == nil)
	cfg := apply("ForEach", formForEach, opts)
	cfg.Unordered = true
	return pipe.ForEach(ctx, in, fn, &cfg.Options)
}
