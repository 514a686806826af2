package pipe

import (
	"context"
	"sync/atomic"

	"github.com/grain/grain/internal/task"
)

// A message is an item of a merged stream, or its end.
type message[T any] struct {
	item   T
	origin origin[T]

	ended, crashed bool
	first          bool // to fail
	err            error
}

type merge[T any] struct {
	messages chan message[T] // unbuffered, so that a stream has one item on its way at most
	left     int             // streams that have not ended
	stop     context.CancelCauseFunc
	outcome  outcome
	failing  atomic.Bool
	crash    error
}

// Merge is one run of grain.Merge.
func Merge[T any](ctx context.Context, errs task.Errors, streams []Stream[T], yield func(T) bool) error {
	if ctx.Err() != nil {
		return task.ContextError(ctx)
	}
	r := new(run)
	r.join(ctx, true)
	defer r.release()
	out := newOutput(r.later, yield)
	defer out.from(origin[T]{})
	m := &merge[T]{messages: make(chan message[T]), left: len(streams)}
	var ends context.Context
	ends, m.stop = context.WithCancelCause(ctx)
	r.scopes.hold(len(streams))
	for _, in := range streams {
		go m.read(ends, r, errs, in)
	}
	func() {
		defer func() { task.Rethrow(m.crash) }()
		defer m.drain(&out)
		for m.left > 0 && !out.stopped {
			switch msg := <-m.messages; {
			case msg.ended:
				m.ended(msg)
			case msg.origin.expendable && (m.outcome.failed || m.crash != nil || ctx.Err() != nil):
				out.leave(msg.item, msg.origin)
			default:
				out.send(msg.item, msg.origin)
			}
		}
	}()
	return r.passOn(ctx, errs, out.stopped, m.outcome.err())
}

func (m *merge[T]) read(ends context.Context, r *run, errs task.Errors, in Stream[T]) {
	from, end := new(link[T]), message[T]{ended: true}
	take := func(item T) bool {
		m.messages <- message[T]{item: item, origin: from.origin}
		return ends.Err() == nil
	}
	from.yield = codeOf(take)
	defer func() {
		if end.err != nil && !onlySaved(end.err) {
			end.first = (ends.Err() == nil || !task.IsEcho(ends, end.err)) && m.failing.CompareAndSwap(false, true)
			m.stop(end.err) // here, as the consumer may be stuck in yield
		}
		m.messages <- end
	}()
	task.Guard(errs, func() { end.err = in(new(r.upstream(ends, from)), take) }, func(crash error) { end.err, end.crashed = crash, true })
}

// drain waits for the streams to end, and settles the items that they had on their way.
func (m *merge[T]) drain(out *output[T]) {
	m.stop(nil)
	defer func() {
		if m.left > 0 { // Discard has crashed
			m.drain(out)
		}
	}()
	for m.left > 0 {
		if msg := <-m.messages; msg.ended {
			m.ended(msg)
		} else {
			out.leave(msg.item, msg.origin)
		}
	}
}

func (m *merge[T]) ended(end message[T]) {
	switch m.left--; {
	case end.crashed:
		if m.crash == nil || task.IsGoexit(m.crash) {
			m.crash = end.err
		}
	case end.first:
		others := m.outcome
		m.outcome = outcome{}
		m.outcome.add(end.err)
		m.outcome.add(others.err())
	default:
		m.outcome.addSaved(end.err)
	}
}
