package pipe

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"weak"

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

	mu   sync.Mutex
	live []liveScope
	next int // the one to look at
}

type chainKey struct{ task.Key }

// A stage is the context with which one stage of a chain reads the one before.
type stage struct {
	context.Context
	chain *chain
}

func (s *stage) Value(key any) any {
	if _, ok := key.(chainKey); ok {
		return s
	}
	return s.Context.Value(key)
}

// joinChain returns the chain of a stage that is called with ctx, and what the stage must call when it returns.
func joinChain(ctx context.Context) (*chain, context.CancelFunc) {
	switch later, _ := ctx.Value(chainKey{}).(*stage); {
	case later == nil:
		results, release := context.WithCancel(ctx)
		return &chain{results: results, caller: ctx}, release
	case later.Done() == ctx.Done():
		return later.chain, func() {}
	default: // a stage of the user's has a cancellation of its own, which binds the results too
		return &chain{results: ctx, caller: ctx}, func() {}
	}
}

// upstream returns the context in which to read a stage's input, and the function that stops that.
func (c *chain) upstream(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(ctx)
	return &stage{ctx, c}, stop
}

// forTasks has the values of a stage's context, and the life of its chain's results.
type forTasks struct {
	context.Context
	values context.Context
}

func (c *chain) forTasks(ctx context.Context) context.Context {
	return &forTasks{c.results, context.WithoutCancel(ctx)}
}

func (t *forTasks) Value(key any) any {
	if _, ok := key.(chainKey); ok {
		return nil // a stream that a task runs is a chain of its own
	}
	if v := t.values.Value(key); v != nil {
		return v
	}
	return t.Context.Value(key)
}

// A scope is the context of one task, or of all of one worker's if their results cannot hold it.
type scope struct {
	task.Scope
	chain    *chain
	position atomic.Uint64 // of its latest item
	tracked  atomic.Bool
}

// Done ties the scope to its parent, where an endless stream would pile them up.
// Nothing says when a result's last use is, so the collector has to.
func (s *scope) Done() <-chan struct{} {
	done := s.Scope.Done()
	if !s.tracked.Load() && !s.tracked.Swap(true) {
		s.chain.track(liveScope{weak.Make(s), s.Canceller()})
	}
	return done
}

type liveScope struct {
	scope  weak.Pointer[scope]
	cancel context.CancelCauseFunc
}

// sweepLooks is how many older scopes are looked at for each new one.
const sweepLooks = 4

func (c *chain) track(s liveScope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for looks := 0; looks < sweepLooks && len(c.live) > 0; c.next++ {
		if c.next >= len(c.live) {
			c.next = 0
		}
		if old := c.live[c.next]; old.scope.Value() != nil {
			looks++
		} else {
			old.cancel(nil)
			last := len(c.live) - 1
			c.live[c.next], c.live[last] = c.live[last], liveScope{}
			c.live = c.live[:last]
		}
	}
	c.live = append(c.live, s)
}

// mayHoldContext reports whether a value of type t could lead to a context.
func mayHoldContext(t reflect.Type, seen map[reflect.Type]bool) bool {
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		if seen[t] {
			return false
		}
		if seen == nil {
			seen = map[reflect.Type]bool{}
		}
		seen[t] = true
		return t.Kind() == reflect.Map && mayHoldContext(t.Key(), seen) || mayHoldContext(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			if mayHoldContext(t.Field(i).Type, seen) {
				return true
			}
		}
	}
	return false
}
