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

// A prefetch is the items that one call of Work has fetched and not yet answered.
//
// The pool is not given items but tokens, and a token takes whichever item has
// waited longest. An item cannot be taken out of a pool's queue, yet one that
// does not start soon must go back to the server, where another worker can get
// it. Its token stays queued, which tells a self-sizing pool that more workers
// are wanted, and tells Work, when it comes up, that there is room again.
type prefetch struct {
	room chan struct{} // signalled when it may be time to fetch

	mu       sync.Mutex
	held     map[uint64]*delivery // waiting or running, by sequence number
	waiting  []*delivery          // oldest first
	tokens   int                  // queued in the pool; never fewer than waiting
	stalled  bool                 // items went back unstarted, and no token has come up since
	refillAt int                  // fetch when no more than this many wait

	starts  float64 // recent ones, each fading over paceMemory
	fadedAt time.Time
}

func newPrefetch() *prefetch {
	return &prefetch{room: make(chan struct{}, 1), held: map[uint64]*delivery{}, fadedAt: time.Now()}
}

// add puts an item that is held last in line, and reports whether the pool needs another token.
func (p *prefetch) add(d *delivery) (needsToken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, d)
	needsToken = p.tokens < len(p.waiting)
	p.tokens = max(p.tokens, len(p.waiting))
	return needsToken
}

// hold keeps d alive without putting it in line. It reports false for an item
// that is here already, which an election or a long pause can cause.
func (p *prefetch) hold(d *delivery) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[d.meta.Sequence.Stream] != nil {
		return false
	}
	p.held[d.meta.Sequence.Stream] = d
	return true
}

// take uses up a token. It returns the next item, if any, and whether the
// worker had stalled.
func (p *prefetch) take() (d *delivery, stalled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tokens--
	if len(p.waiting) > 0 {
		d, p.waiting[0] = p.waiting[0], nil
		p.waiting = p.waiting[1:]
		p.starts++
	}
	stalled, p.stalled = p.stalled, false
	if len(p.waiting) <= p.refillAt {
		signal(p.room)
	}
	return d, stalled
}

// release stops keeping d alive. It must come before the answer to the server:
// a sign of life that arrived later would replace the backoff with AckWait.
func (p *prefetch) release(d *delivery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[d.meta.Sequence.Stream] == d {
		delete(p.held, d.meta.Sequence.Stream)
	}
}

// releaseWaiting gives up the items that have waited for at least age.
func (p *prefetch) releaseWaiting(age time.Duration) []*delivery {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for ; n < len(p.waiting) && time.Since(p.waiting[n].arrived) >= age; n++ {
		delete(p.held, p.waiting[n].meta.Sequence.Stream)
		p.stalled = true
	}
	released := slices.Clone(p.waiting[:n])
	p.waiting = slices.Delete(p.waiting, 0, n)
	return released
}

// keepAlive restarts AckWait for every item held.
func (p *prefetch) keepAlive() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.held {
		d.tell(inProgress)
	}
}

// wanted returns how many items to fetch now. If none, room is signalled when
// that may have changed.
//
// It goes by the pace at which items start, and not by the pool's limit alone,
// because under a Rate or a shared Limiter a free worker is no promise of a start.
func (p *prefetch) wanted(pool grain.Stats) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.starts *= math.Exp(-now.Sub(p.fadedAt).Seconds() / paceMemory.Seconds())
	p.fadedAt = now

	flow := p.starts * readAheadTime.Seconds() / paceMemory.Seconds()
	idle := min(float64(max(pool.Limit-pool.Running, 0)), p.starts)
	ahead := int(min(1+flow+idle, maxReadAhead))
	p.refillAt = ahead / 2
	if p.stalled || len(p.waiting) > p.refillAt {
		return 0
	}
	return ahead - len(p.waiting)
}
