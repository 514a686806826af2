package pipe

import (
	"context"

	"github.com/grain/grain/internal/task"
)

// A chain is the stages of one run of a stream.
//
// A result may hold its task's context, as an *http.Response does, and be used
// by a later stage after its own has failed, been stopped or ended. So stopping
// a stage is one thing, and ending the contexts of its results another, which
// the last stage does for all when it returns.
type chain struct {
	results context.Context // what the tasks' contexts derive from
	caller  context.Context // its parent
	scopes  liveScopes
	scope   task.Scope // results, unless that is the caller's
}

type chainKey struct{ task.Key }

// A run is one stage's part in a chain.
type run struct {
	*chain
	later  *stage          // the one that reads this one, perhaps through a stage of the user's; or nil
	values context.Context // the stage's context, without what later stages have added
	own    chain           // in use if it is the last stage
}

// join begins the run of a stage that is called with ctx. One that yields nothing is the last of its chain.
func (r *run) join(ctx context.Context, yields bool) {
	r.values = ctx
	if direct, ok := ctx.(*stage); ok {
		r.values = direct.values
	}
	if yields {
		r.later, _ = ctx.Value(chainKey{}).(*stage)
	}
	switch {
	case r.later == nil:
		r.beginChain(ctx, ctx)
	case ctx == context.Context(r.later) || r.later.Done() == ctx.Done():
		r.chain = r.later.chain
	default: // a stage of the user's has a cancellation of its own, which binds the results too
		r.chain, r.own.results, r.own.caller = &r.own, ctx, ctx
	}
}

// beginChain makes r the stage that ends the contexts of the results.
func (r *run) beginChain(caller, parent context.Context) {
	r.chain, r.own.caller, r.own.results = &r.own, caller, &r.own.scope
	r.own.scope.Init(parent)
}

// release follows the stage.
func (r *run) release() { r.own.scope.Cancel(nil) }

// A stage is the context with which one stage of a chain reads the one before.
// It takes its values from past the later stages, so a lookup costs no more in a long chain.
type stage struct {
	context.Context
	values context.Context
	chain  *chain
	sized  task.Sized // or nil
	link   anyLink
}

func (s *stage) Value(key any) any {
	switch key.(type) {
	case chainKey:
		return s
	case task.SizedKey:
		if s.sized != nil {
			return s.sized
		}
	}
	if task.IsCancelKey(key) {
		return s.Context.Value(key)
	}
	return s.values.Value(key)
}

// upstream returns the context in which to read the stage's input. It ends with ends.
func (r *run) upstream(ends context.Context, link anyLink) stage {
	s := stage{Context: ends, values: r.values, chain: r.chain, link: link}
	if r.later != nil {
		s.sized = r.later.sized
	}
	return s
}

// forTasks has the values of a stage's context, and the life of its chain's results.
type forTasks struct {
	context.Context
	values context.Context
}

func (t *forTasks) Value(key any) any {
	if _, ok := key.(chainKey); ok {
		return nil // a stream that a task runs is a chain of its own
	}
	if task.IsCancelKey(key) {
		return t.Context.Value(key)
	}
	return t.values.Value(key)
}
