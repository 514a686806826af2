package grainnats

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
)

// The lone item may be waiting for one of those that it keeps out.
func TestLoneItemLetsOthersInAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, lone := &worker{fetching: t.Context()}, &token{item: &delivery{meta: &nats.MsgMetadata{NumDelivered: 2}}}
		if !w.enter(lone) || !w.awaitAlone(lone) {
			t.Fatal("the item did not start")
		}
		defer lone.leave()
		start := time.Now()
		if err := running.Acquire(t.Context(), 1); err != nil || time.Since(start) != aloneAtMost {
			t.Fatalf("another item waited for %v, error %v", time.Since(start), err)
		}
		running.Release(1)
	})
}
