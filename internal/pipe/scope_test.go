package pipe

import (
	"context"
	"runtime"
	"testing"
	"time"
)

func realized(c *chain) (*scope, <-chan struct{}) {
	s := &scope{chain: c}
	s.Init(c.results)
	return s, s.Done()
}

func TestChannelIsReusedOnlyWhenItsContextIsLongGone(t *testing.T) {
	c := &chain{results: t.Context()}
	const held = 100
	c.scopes.hold(held)
	kept, keptDone := realized(c)
	madeAt, reused := map[<-chan struct{}]int{}, 0
	for i := range 5 * leastLag {
		if i%1000 == 0 {
			runtime.GC()
		}
		_, done := realized(c)
		if before, ok := madeAt[done]; ok {
			if reused++; i-before < leastLag+held {
				t.Fatalf("task %d has the channel of task %d", i, before)
			}
		}
		if madeAt[done] = i; done == keptDone {
			t.Fatalf("task %d has the channel of a context that is still in use", i)
		}
	}
	if reused == 0 || len(c.scopes.live) > 2*leastLag || kept.Err() != nil {
		t.Errorf("%d channels were reused, %d are kept, and a context in use says %v", reused, len(c.scopes.live), kept.Err())
	}
	for done := range madeAt {
		select {
		case <-done:
			t.Fatal("a collection has ended a context")
		default:
		}
	}
}

func TestTimeoutsOfResultsDoNotPileUp(t *testing.T) {
	var l liveScopes
	timed := func() *scope {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		s := new(scope)
		s.Init(ctx)
		l.keep(s, cancel)
		return s
	}
	kept := timed()
	for i := range 5 * leastLag {
		if timed(); i%1000 == 0 {
			runtime.GC()
		}
	}
	if len(l.live) > 2*leastLag || kept.Err() != nil {
		t.Errorf("%d timers are kept, and a context in use says %v", len(l.live), kept.Err())
	}
}
