package pipe

import (
	"context"

	"github.com/grain/grain/internal/task"
)

// Flatten is one run of grain.Flatten.
func Flatten[T any](ctx context.Context, errs task.Errors, in Stream[[]T], yield func(T) bool) error {
	if ctx.Err() != nil {
		return task.ContextError(ctx)
	}
	r := new(run)
	r.join(ctx, true)
	defer r.release()
	out, from := newOutput(r.later, yield), new(link[[]T])
	defer out.from(origin[T]{})
	take := func(items []T) bool {
		flatten(ctx, items, from.origin, &out)
		return !out.stopped && ctx.Err() == nil
	}
	from.yield = codeOf(take)
	err := in(new(r.upstream(ctx, from)), take)
	return r.passOn(ctx, errs, out.stopped, err)
}

func flatten[T any](ctx context.Context, items []T, whole origin[[]T], out *output[T]) {
	parts, _ := whole.parts.(origins[T])
	part, next := origin[T]{expendable: whole.expendable}, 0
	if discard := whole.discard; discard != nil {
		part.discard = func(item T) { discard([]T{item}) }
		defer func() {
			if parts != nil {
				parts[next:].discard(items[next:])
			} else if next < len(items) {
				discard(items[next:])
			}
		}()
	}
	for _, item := range items {
		if out.stopped && out.link == nil || whole.expendable && (out.stopped || ctx.Err() != nil) {
			return
		}
		if parts != nil {
			part = parts[next]
		}
		next++
		out.send(item, part)
	}
}
