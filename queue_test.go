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

// A worker may be stopped between its claim and its read of the slot.
func TestSlotsAreNotReusedWhileAWorkerHoldsOne(t *testing.T) {
	p := &NewPool(func(context.Context, int) error { return nil }, func(int, error) {}, Workers(1)).pool
	var (
		q          queue[uint64]
		fast, slow reader[uint64]
		w          = newWorker(&p.crew, 0)
		held       = map[uint64]*uint64{}
	)
	q.init()
	for ticket := range uint64(40 * largeSegment) {
		q.push(ticket)
		if ticket%(3*largeSegment) == 0 {
			slow = reader[uint64]{}
			held[ticket], _ = q.claim(w, &slow)
		} else if slot, _ := q.claim(w, &fast); moveOut(slot) != ticket {
			t.Fatalf("ticket %d has another's item", ticket)
		}
	}
	for ticket, slot := range held {
		if *slot != ticket {
			t.Errorf("the slot of ticket %d holds %d", ticket, *slot)
		}
	}
}
