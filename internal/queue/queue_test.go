package queue

import "testing"

func push(q *Queue[uint64]) {
	ticket := q.Lock()
	*q.Slot(ticket) = ticket
	q.Publish(ticket)
}

func claim(q *Queue[uint64], r *Reader[uint64]) *uint64 {
	q.Refresh(r)
	slot, _ := q.Claim(r)
	return slot
}

func TestItemsLeaveInOrder(t *testing.T) {
	const items = 3 * largeSegment
	var q Queue[uint64]
	var r Reader[uint64]
	q.Init()
	for range items {
		push(&q)
	}
	for want := range uint64(items) {
		if got := q.Len(); got != int(items-want) {
			t.Fatalf("Len is %d after %d of %d items", got, want, items)
		}
		slot := claim(&q, &r)
		if got := Take(slot); got != want || *slot != 0 {
			t.Fatalf("took %d and left %d, want %d and 0", got, *slot, want)
		}
	}
	if claim(&q, &r) != nil {
		t.Error("claimed from an empty queue")
	}
}

// A worker may be stopped between its claim and its read of the slot.
func TestSlotsAreNotReusedWhileAReaderHoldsOne(t *testing.T) {
	var q Queue[uint64]
	var fast Reader[uint64]
	held := map[uint64]*uint64{}
	q.Init()
	first := q.last
	for ticket := range uint64(40 * largeSegment) {
		push(&q)
		if ticket%(3*largeSegment) == 0 {
			held[ticket] = claim(&q, new(Reader[uint64]))
		} else if Take(claim(&q, &fast)) != ticket {
			t.Fatalf("ticket %d has another's item", ticket)
		}
	}
	for ticket, slot := range held {
		if *slot != ticket {
			t.Errorf("the slot of ticket %d holds %d", ticket, *slot)
		}
	}
	if first.next.Load() != nil {
		t.Error("the first segment still keeps the later ones alive")
	}
}
