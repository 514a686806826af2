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
	r := join(ctx, true)
	defer r.release()
	out, from := newOutput(r.later, yield), new(link[[]T])
	defer out.from(origin[T]{})
	take := func(items []T) bool {
		whole, next := from.origin, 0
		defer func() {
			if next < len(items) && whole.discard != nil {
				whole.discard(items[next:])
			}
		}()
		for next < len(items) {
			if (out.stopped || ctx.Err() != nil) && (whole.expendable || out.link == nil) {
				return false
			}
			part, one := origin[T]{expendable: whole.expendable}, items[next:next+1]
			if whole.discard != nil && out.link != nil {
				part.discard = func(T) { whole.discard(one) }
			}
			next++
			out.send(one[0], part)
		}
		return !out.stopped
	}
	from.yield = codeOf(take)
	err := in(r.upstream(ctx, from), take)
	return r.passOn(ctx, errs, out.stopped, err)
}
