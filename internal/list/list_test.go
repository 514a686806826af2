package list

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

type member struct {
	node Node[member]
	rank int64
}

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	members := make([]member, 6)
	var l List[member]
	var want []*member
	for step := range 2000 {
		m := &members[random.IntN(len(members))]
		want = slices.DeleteFunc(want, func(other *member) bool { return other == m })
		switch random.IntN(3) {
		case 0:
			m.node.Remove()
		case 1:
			l.PushBack(&m.node, m)
			want = append(want, m)
		case 2:
			l.PushFront(&m.node, m)
			want = slices.Insert(want, 0, m)
		}
		if !slices.Equal(slices.Collect(l.All()), want) || l.Len() != len(want) || m.node.Listed() != slices.Contains(want, m) {
			t.Fatalf("step %d: the list holds %v, want %v", step, slices.Collect(l.All()), want)
		}
		if len(want) > 0 && (l.Front() != want[0] || l.Back() != want[len(want)-1]) {
			t.Fatalf("step %d: the wrong front or back", step)
		}
	}
}

func TestMembersCanLeaveDuringAll(t *testing.T) {
	members := make([]member, 3)
	var from, to List[member]
	for i := range members {
		from.PushBack(&members[i].node, &members[i])
	}
	for m := range from.All() {
		to.PushBack(&m.node, m)
	}
	if from.Len() != 0 || from.Front() != nil || from.Back() != nil || to.Len() != len(members) {
		t.Errorf("%d members stayed and %d moved, want 0 and %d", from.Len(), to.Len(), len(members))
	}
}

func TestHeapPopsByRankAndThenInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var h Heap[*member]
	var want []*member
	for step := range 2000 {
		if h.Len() == 0 || random.IntN(5) < 3 {
			m := &member{rank: random.Int64N(8) - 4}
			h.Push(m.rank, m)
			want = append(want, m)
			slices.SortStableFunc(want, func(a, b *member) int { return cmp.Compare(a.rank, b.rank) })
			continue
		}
		if h.Lowest() != want[0].rank || h.Pop() != want[0] {
			t.Fatalf("step %d: did not pop the oldest member of rank %d", step, want[0].rank)
		}
		want = want[1:]
	}
}

type queued struct {
	place Place[queued]
	rank  int64
}

func TestQueueAgreesWithASortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	members := make([]queued, 40)
	var q Queue[queued]
	var want []*queued
	for step := range 10_000 {
		m := &members[random.IntN(len(members))]
		if step%3 == 0 && len(want) > 0 {
			m = want[0]
		}
		want = slices.DeleteFunc(want, func(other *queued) bool { return other == m })
		switch m.rank = random.Int64N(5) - 2; random.IntN(4) {
		case 0:
			m.place.Remove()
		case 1:
			q.PushAhead(&m.place, m, m.rank)
			want = slices.Insert(want, 0, m)
		default:
			q.Push(&m.place, m, m.rank)
			want = append(want, m)
		}
		slices.SortStableFunc(want, func(a, b *queued) int { return cmp.Compare(a.rank, b.rank) })
		if q.Len() != len(want) || len(slices.Collect(q.All())) != len(want) || m.place.Queued() != slices.Contains(want, m) {
			t.Fatalf("step %d: the queue has %d members, want %d", step, q.Len(), len(want))
		}
		if front := q.Front(); len(want) == 0 && front != nil || len(want) > 0 && front != want[0] {
			t.Fatalf("step %d: the wrong front", step)
		}
	}
}

func TestHeapGivesBackTheRoomOfABurst(t *testing.T) {
	var h Heap[int]
	for i := range 100 * keptRoom {
		h.Push(0, i)
	}
	for h.Len() > 0 {
		h.Pop()
	}
	if cap(h.entries) > keptRoom {
		t.Errorf("an empty heap has room for %d", cap(h.entries))
	}
}
