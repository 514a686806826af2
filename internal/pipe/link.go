package pipe

import (
	"context"
	"reflect"

	"github.com/grain/grain/internal/task"
)

// An origin says what is to become of an item that a stage holds when it stops.
type origin[T any] struct {
	discard func(T) // or nil
	// The item is a result, or is still where it came from. Any other, such as a
	// job from a channel, would be lost, and so is passed on to be run.
	expendable bool
	parts      any // the origins of a batch's items, or nil
}

// origins are those of the items of a slice.
type origins[T any] []origin[T]

func (o origins[T]) discard(items []T) {
	for i, item := range items {
		if o[i].discard != nil {
			o[i].discard(item)
		}
	}
}

// A link joins two stages with no function of the user's between them. The
// later one makes it, and the earlier one says there where each item is from.
type link[T any] struct {
	yield  uintptr
	origin origin[T] // of the item being yielded
}

// anyLink is a link of any type of item.
type anyLink interface{ joins(yield uintptr) bool }

func (l *link[T]) joins(yield uintptr) bool { return l.yield == yield }

// codeOf tells grain's own yield functions from those of the user.
func codeOf[T any](yield func(T) bool) uintptr { return reflect.ValueOf(yield).Pointer() }

// An output is where a stage's items go.
type output[T any] struct {
	yield   func(T) bool
	link    *link[T] // nil if yield is the user's
	stopped bool     // yield has returned false
}

func newOutput[T any](later *stage, yield func(T) bool) output[T] {
	out := output[T]{yield: yield}
	if later != nil && later.link.joins(codeOf(yield)) {
		out.link, _ = later.link.(*link[T])
	}
	return out
}

// from says where the next items are from. A stage ends with the zero origin,
// as a stream of the user's may pass the same yield to another.
func (o *output[T]) from(origin origin[T]) {
	if o.link != nil {
		o.link.origin = origin
	}
}

// send yields an item if that is still wanted, and reports whether the next is.
func (o *output[T]) send(item T, from origin[T]) bool {
	if o.stopped {
		o.leave(item, from)
		return false
	}
	o.from(from)
	o.stopped = true // should yield crash
	o.stopped = !o.yield(item)
	return !o.stopped
}

// leave settles an item that is not wanted. Every stage of grain's takes items
// after it has returned false, but the user's loop cannot.
func (o *output[T]) leave(item T, from origin[T]) {
	if !from.expendable && o.link != nil {
		o.from(from)
		o.yield(item)
	} else if from.discard != nil {
		from.discard(item)
	}
}

// Slice is one run of grain.FromSlice.
func Slice[T any](ctx context.Context, items []T, yield func(T) bool) error {
	if ctx.Err() != nil {
		return task.ContextError(ctx)
	}
	later, _ := ctx.(*stage)
	out := newOutput(later, yield)
	out.from(origin[T]{expendable: true})
	defer out.from(origin[T]{})
	for i, item := range items {
		if i > 0 && out.link == nil && ctx.Err() != nil { // a stage looks for itself
			return task.ContextError(ctx)
		}
		if !yield(item) {
			break
		}
	}
	return nil
}
