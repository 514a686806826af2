package grain

import (
	"context"
	"testing"
)

// A worker that the scheduler stops may hold any old segment for a long time.
func TestAPassedSegmentLeadsNowhere(t *testing.T) {
	p := NewPool(func(context.Context, int) error { return nil }, func(int, error) {})
	held := p.pool.ready.first.Load()
	for i := range smallSegment + 1 {
		if err := p.Submit(t.Context(), i); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if held.next.Load() != nil {
		t.Error("the first segment still keeps the later ones alive")
	}
}
