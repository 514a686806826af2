package grainnats

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/grain/grain"
)

const (
	// A worker reads ahead what it starts in about this time, to hide the round trip.
	readAheadTime = 50 * time.Millisecond
	maxReadAhead  = 1024

	paceMemory = 250 * time.Millisecond // how soon a start is forgotten
)

// A hand is the items that one call of Work has fetched and not yet answered.
//
// The pool is not given items but turns, and a turn takes whichever item has
// waited longest. An item cannot be taken out of a pool's queue, yet one that
// does not start soon must go back to the server, where another worker can get
// it. Its turn stays queued, which tells a self-sizing pool that more workers
// are wanted, and tells Work, when it comes up, that there is room again.
type hand struct {
	room chan struct{} // signalled when it may be time to fetch

	mu       sync.Mutex
	held     map[uint64]*delivery // waiting or running, by sequence number
	waiting  []*delivery          // oldest first
	turns    int                  // queued in the pool; never fewer than waiting
	stalled  bool                 // items went back unstarted, and no turn has come up since
	refillAt int                  // fetch when no more than this many wait

	starts  float64 // recent ones, each fading over paceMemory
	fadedAt time.Time
}

func newHand() *hand {
	return &hand{room: make(chan struct{}, 1), held: map[uint64]*delivery{}, fadedAt: time.Now()}
}

// add puts d last in line, and reports whether the pool needs another turn.
func (h *hand) add(d *delivery) (needsTurn bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.holdLocked(d) {
		return false
	}
	h.waiting = append(h.waiting, d)
	if h.turns >= len(h.waiting) {
		return false
	}
	h.turns++
	return true
}

// hold keeps d alive without putting it in line. It reports false for an item
// that is here already, which an election or a long pause can cause.
func (h *hand) hold(d *delivery) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.holdLocked(d)
}

func (h *hand) holdLocked(d *delivery) bool {
	if h.held[d.meta.Sequence.Stream] != nil {
		return false
	}
	h.held[d.meta.Sequence.Stream] = d
	return true
}

// take uses up a turn. It returns the next item, if any, and whether the
// worker had stalled.
func (h *hand) take() (d *delivery, stalled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turns--
	if len(h.waiting) > 0 {
		d, h.waiting[0] = h.waiting[0], nil
		h.waiting = h.waiting[1:]
		h.starts++
	}
	stalled, h.stalled = h.stalled, false
	if len(h.waiting) <= h.refillAt {
		select {
		case h.room <- struct{}{}:
		default:
		}
	}
	return d, stalled
}

// release stops keeping d alive. It must come before the answer to the server:
// a sign of life that arrived later would replace the backoff with AckWait.
func (h *hand) release(d *delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held[d.meta.Sequence.Stream] == d {
		delete(h.held, d.meta.Sequence.Stream)
	}
}

// releaseWaiting gives up the items that have waited for at least age.
func (h *hand) releaseWaiting(age time.Duration) []*delivery {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := 0
	for ; n < len(h.waiting) && time.Since(h.waiting[n].arrived) >= age; n++ {
		delete(h.held, h.waiting[n].meta.Sequence.Stream)
		h.stalled = true
	}
	released := slices.Clone(h.waiting[:n])
	h.waiting = slices.Delete(h.waiting, 0, n)
	return released
}

// keepAlive restarts AckWait for every item held.
func (h *hand) keepAlive() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, d := range h.held {
		_ = d.msg.InProgress() // the next one may get through
	}
}

// wanted returns how many items to fetch now. If none, room is signalled when
// that may have changed.
//
// It goes by the pace at which items start, and not by the pool's limit alone,
// because under a Rate or a shared Limiter a free worker is no promise of a start.
func (h *hand) wanted(pool grain.Stats) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.starts *= math.Exp(-now.Sub(h.fadedAt).Seconds() / paceMemory.Seconds())
	h.fadedAt = now

	flow := h.starts * readAheadTime.Seconds() / paceMemory.Seconds()
	idle := min(float64(max(pool.Limit-pool.Running, 0)), h.starts)
	ahead := int(min(1+flow+idle, maxReadAhead))
	h.refillAt = ahead / 2
	if h.stalled || len(h.waiting) > h.refillAt {
		return 0
	}
	return ahead - len(h.waiting)
}
