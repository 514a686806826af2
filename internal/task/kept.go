package task

import (
	"context"
	"sync/atomic"
)

// A task that submits with a context derived from its own makes a line of
// contexts, one for each hop, and nothing tells which of them hold values. So
// that a poller does not grow for ever, a long line keeps only this many of its
// first hops, and at least as many of its last.
const keptHops = 16

type mergedKey struct{}

// merged is a task's context with the values of its submitter's.
type merged struct {
	context.Context
	from atomic.Pointer[hop]
}

type hop struct {
	values  context.Context
	earlier *merged // the one that values derives from, or nil
	depth   int
}

// WithValues returns ctx with, where it has none, the values of from. Nothing
// else of from comes along: not its end, nor what it holds as a task.
func WithValues(ctx, from context.Context) context.Context {
	m := &merged{Context: ctx}
	if direct, ok := from.(*merged); ok {
		m.from.Store(direct.from.Load())
		return m
	}
	h := &hop{values: from}
	if h.earlier, _ = from.Value(mergedKey{}).(*merged); h.earlier != nil {
		h.depth = h.earlier.from.Load().depth + 1
	}
	if h.depth > 3*keptHops {
		h.shorten()
	}
	m.from.Store(h)
	return m
}

// shorten takes the middle out of the line that ends in h.
func (h *hop) shorten() {
	var line []*merged
	for m := h.earlier; m != nil; m = m.from.Load().earlier {
		line = append(line, m)
	}
	if len(line) > 2*keptHops {
		line[keptHops].from.Store(line[len(line)-keptHops].from.Load())
	}
	h.depth = 2 * keptHops
}

func (m *merged) Value(key any) any {
	if _, ok := key.(mergedKey); ok {
		return m
	}
	if IsKey(key) || IsCancelKey(key) {
		return m.Context.Value(key)
	}
	return m.from.Load().values.Value(key) // a pool's own context has no values of the user's
}
