package sim

import (
	"context"
	"errors"
	"slices"
	"time"
)

// cancellable is a real context whose Err is a step.
type cancellable struct{ context.Context }

func (c *cancellable) Err() error {
	step("Context.Err", nil)
	if c.Context.Err() == nil {
		see(0)
		return nil
	}
	active.contexts.read()
	return c.Context.Err()
}

// WithCancelCause stands in for context.WithCancelCause.
func WithCancelCause(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	return &cancellable{ctx}, func(cause error) {
		step("cancel", nil)
		if r := active; r == nil {
			cancel(cause)
		} else if ctx.Err() != nil {
			r.contexts.read()
		} else {
			r.contexts.write()
			cancel(cause)
			r.startWatchers()
			step("", nil)
		}
	}
}

// WithCancel stands in for context.WithCancel.
func WithCancel(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := WithCancelCause(parent)
	return ctx, func() { cancel(nil) }
}

// WithTimeout stands in for context.WithTimeout. The contexts derived from it
// have DeadlineExceeded as their cause only.
func WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := WithCancelCause(parent)
	timer := AfterFunc(d, func() { cancel(context.DeadlineExceeded) })
	return &expiring{ctx, timer.due}, func() {
		timer.Stop()
		cancel(nil)
	}
}

type expiring struct {
	context.Context
	deadline time.Time
}

func (c *expiring) Deadline() (time.Time, bool) { return c.deadline, true }

func (c *expiring) Err() error {
	err := c.Context.Err()
	if err != nil && errors.Is(context.Cause(c.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}

// A watcher is a function to start when a context ends.
type watcher struct {
	object
	done *Receiver[struct{}]
	fn   func()
}

// AfterContext stands in for context.AfterFunc.
func AfterContext(ctx context.Context, fn func()) (stop func() bool) {
	r, w := active, &watcher{done: From(ctx.Done()), fn: fn}
	step("AfterFunc", nil)
	w.write()
	r.watchers = append(r.watchers, w)
	r.startWatchers()
	return func() bool {
		step("stop AfterFunc", nil)
		w.write()
		before := len(r.watchers)
		r.watchers = slices.DeleteFunc(r.watchers, func(other *watcher) bool { return other == w })
		return len(r.watchers) < before
	}
}

func (r *run) startWatchers() {
	r.watchers = slices.DeleteFunc(r.watchers, func(w *watcher) bool {
		ended := w.done.ready()
		if ended {
			w.write()
			r.start(w.fn, mix(w.version, 2))
		}
		return ended
	})
}
