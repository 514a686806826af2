package pipe

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/grain/grain/internal/task"
)

// A scope is the context of one task, or of all of one worker's if their results cannot hold it.
type scope struct {
	task.Scope
	chain    *chain        // nil if it cannot pile up there
	position atomic.Uint64 // of its latest item
}

// Done implements context.Context.
func (s *scope) Done() <-chan struct{} {
	if !s.Realized() && s.chain != nil {
		s.chain.scopes.realize(s)
	}
	return s.Scope.Done()
}

// liveScopes keeps an endless stream from piling up its results' contexts.
//
// Nothing says when a result's last use is. That its context is unreachable is
// no proof either, as a goroutine may still wait on the Done channel. So such a
// context is not ended: its channel is passed on to a new task, once more results
// have been made since than the stages can hold.
type liveScopes struct {
	mu   sync.Mutex
	live []liveScope // oldest first
	held int         // how many results the stages can hold, beyond leastLag
}

type liveScope struct {
	scope        weak.Pointer[scope]
	cancellation *task.Cancellation
	timeout      bool // it cannot be passed on, and so is ended
}

const (
	leastLag = 4096
	// sweepLooks is how many older scopes are looked at for each new one.
	sweepLooks = 4
)

// hold notes that a stage may keep n results.
func (l *liveScopes) hold(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = min(l.held+min(n, 1<<30), 1<<30-1)
}

func (l *liveScopes) realize(s *scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.sweep(true)
	if c == nil {
		c = task.NewCancellation(s.chain.results)
	}
	added := liveScope{cancellation: c}
	if s.Adopt(c) {
		added.scope = weak.Make(s)
	}
	l.live = append(l.live, added)
}

// keep lets the Timeout of a result run on.
func (l *liveScopes) keep(s *scope, cancel context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(false)
	l.live = append(l.live, liveScope{weak.Make(s), &task.Cancellation{Context: s.Parent(), Cancel: func(error) { cancel() }}, true})
}

// sweep returns a cancellation for reuse, if one is wanted and found.
func (l *liveScopes) sweep(wanted bool) *task.Cancellation {
	for looks := 0; looks < sweepLooks && len(l.live)-leastLag > l.held; looks++ {
		old := l.live[0]
		l.live[0], l.live = liveScope{}, l.live[1:]
		switch {
		case old.cancellation.Err() != nil:
		case old.scope.Value() != nil || !old.timeout && !wanted:
			l.live = append(l.live, old)
		case old.timeout:
			old.cancellation.Cancel(nil)
		default:
			return old.cancellation
		}
	}
	return nil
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
