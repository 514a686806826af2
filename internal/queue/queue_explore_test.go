//go:build explore

// A handful of items then cross several segments, and reuse their slots.
//explore:const smallSegment = 1
//explore:const largeSegment = 2

package queue

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/grain/grain/internal/explore"
)

// A numbered queue holds each ticket plus one, so that an empty slot is told from any item.
type numbered struct {
	Queue[uint64]
	claims []int // by ticket
}

func newNumbered(items int) *numbered {
	q := &numbered{claims: make([]int, items)}
	q.Init()
	return q
}

func (q *numbered) produce(items int) func() {
	return func() {
		for range items {
			ticket := q.Lock()
			slot := q.Slot(ticket)
			explore.Assert(*slot == 0, "ticket %d got a slot that holds %d", ticket, *slot)
			*slot = ticket + 1
			q.Publish(ticket)
		}
	}
}

// read claims items until it finds none, and gives each to use.
func (q *numbered) read(use func(slot *uint64) uint64) {
	var r Reader[uint64]
	claim := func() (*uint64, uint64) {
		if slot, ticket := q.TryClaim(&r); slot != nil {
			return slot, ticket
		}
		return q.Claim(&r)
	}
	for q.Refresh(&r) {
		explore.Assert(r.Batch() <= uint64(len(q.claims)), "a batch of %d", r.Batch())
		for slot, ticket := claim(); slot != nil; slot, ticket = claim() {
			item := use(slot)
			explore.Assert(item == ticket+1, "the slot of ticket %d holds %d", ticket, item)
			q.claims[ticket]++
		}
	}
	q.Leave(&r)
}

func (q *numbered) drain() { q.read(Take) }

func (q *numbered) check() {
	explore.Setup(q.drain)
	explore.Assert(!slices.ContainsFunc(q.claims, func(n int) bool { return n != 1 }), "claims by ticket: %v", q.claims)
}

func TestProducersExcludeEachOther(t *testing.T) {
	explore.All(t, func() {
		q := newNumbered(2)
		explore.Together(q.produce(1), func() {
			q.Unlock(q.Lock())
			q.produce(1)()
		})
		q.check()
	})
}

func TestReaderSeesOnlyFilledSlots(t *testing.T) {
	explore.All(t, func() {
		q := newNumbered(4)
		explore.Together(q.produce(4), q.drain)
		q.check()
	})
}

func TestTwoReadersShareSegments(t *testing.T) {
	body := func(items int) func() {
		return func() {
			q := newNumbered(items)
			explore.Setup(q.produce(items))
			first := q.first.Load()
			explore.Together(q.drain, q.drain)
			explore.Assert(first.next.Load() == nil, "a passed segment keeps later ones alive")
			q.check()
		}
	}
	t.Run("all", func(t *testing.T) { explore.All(t, body(2)) })
	t.Run("three preemptions", func(t *testing.T) { explore.Bounded(t, 3, body(5)) })
}

func TestSlotsAreReusedOnlyOnceEmptied(t *testing.T) {
	body := func(items int) func() {
		return func() {
			q := newNumbered(items)
			explore.Setup(q.produce(4))
			explore.Together(q.drain, q.drain, q.produce(items-4))
			q.check()
		}
	}
	t.Run("two preemptions", func(t *testing.T) { explore.Bounded(t, 2, body(7)) })
	t.Run("random", func(t *testing.T) { explore.Random(t, 5000, body(12)) })
}

func TestLenIsNeverMoreThanWasPushed(t *testing.T) {
	explore.All(t, func() {
		q := newNumbered(1)
		explore.Together(q.produce(1), q.drain, func() {
			waiting := q.Len()
			explore.Assert(waiting == 0 || waiting == 1, "%d of 1 items wait", waiting)
		})
	})
}

func TestFollowerRecyclesBehindTheReaders(t *testing.T) {
	body := func(items, readers int) func() {
		return func() {
			q := newNumbered(items)
			follower, first := q.Follow(), q.last
			used := make([]atomic.Bool, items)
			reader := func() {
				for q.Claimed() < uint64(items) {
					q.read(func(slot *uint64) uint64 {
						item := *slot
						explore.Assert(item > 0, "a claimed slot is empty")
						used[item-1].Store(true)
						return item
					})
					runtime.Gosched()
				}
			}
			follow := func() {
				for ticket := range uint64(items) {
					for follower.Peek(ticket) == nil || !used[ticket].Load() {
						runtime.Gosched()
					}
					slot := follower.TryPeek(ticket)
					if slot == nil {
						follower.Visit(ticket)
						slot = follower.Peek(ticket)
					}
					item := *slot
					explore.Assert(item == ticket+1, "the follower found %d for ticket %d", item, ticket)
				}
			}
			explore.Together(append(slices.Repeat([]func(){reader}, readers), q.produce(items), follow)...)
			explore.Assert(first.next.Load() == nil, "a passed segment keeps later ones alive")
			q.check()
		}
	}
	t.Run("two preemptions", func(t *testing.T) { explore.Bounded(t, 2, body(6, 1)) })
	t.Run("random", func(t *testing.T) { explore.Random(t, 5000, body(10, 2)) })
}

func TestSpentSegmentsAreUsedAgain(t *testing.T) {
	explore.All(t, func() {
		const items = 8 * largeSegment
		q, slots := newNumbered(items), map[*uint64]bool{}
		var r Reader[uint64]
		var follower Follower[uint64]
		if explore.OneOf(false, true) {
			follower = q.Follow()
		}
		for range items {
			q.produce(1)()
			q.Refresh(&r)
			slot, ticket := q.Claim(&r)
			if slots[slot] = true; q.followed {
				follower.Visit(ticket)
			} else {
				Take(slot)
			}
		}
		explore.Assert(len(slots) <= 3*largeSegment, "%d items, one at a time, took %d slots", items, len(slots))
	})
}
