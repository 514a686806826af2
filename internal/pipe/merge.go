package pipe

import (
	"context"
	"sync"

	"github.com/grain/grain/internal/task"
)

// Merge is one run of grain.Merge.
func Merge[T any](ctx context.Context, errs task.Errors, streams []Stream[T], yield func(T) bool) error {
	if ctx.Err() != nil {
		return task.ContextError(ctx)
	}
	chain, release := joinChain(ctx)
	defer release()
	upstream, stop := chain.upstream(ctx)
	var (
		items   = make(chan T) // unbuffered, so that no stream is told of a delivery that may never be
		sources sync.WaitGroup

		mu           sync.Mutex
		left         = len(streams)
		first, crash error
	)
	ended := func(err error, crashed bool) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case crashed && (crash == nil || task.IsGoexit(crash)):
			crash = err
		case !crashed && first == nil:
			first = err
		}
		if left--; err != nil || left == 0 {
			stop(err)
		}
	}
	send := func(item T) bool {
		select {
		case items <- item:
		case <-upstream.Done():
		}
		return upstream.Err() == nil
	}
	for _, in := range streams {
		sources.Go(func() {
			task.Guard(errs, func() { ended(SourceError(ctx, in(upstream, send)), false) }, func(how error) { ended(how, true) })
		})
	}
	wanted := true
	func() {
		defer func() {
			stop(nil)
			sources.Wait()
			task.Rethrow(crash)
		}()
		for wanted && len(streams) > 0 && upstream.Err() == nil {
			select {
			case item := <-items:
				wanted = yield(item)
			case <-upstream.Done():
			}
		}
	}()
	if !wanted {
		return nil
	}
	return task.Failure(errs, first)
}
