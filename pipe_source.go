package grain

import (
	"context"
	"time"
)

const (
	aheadPerWorker = 4

	// Tiny tasks need a longer lead than that, or the three parts of a pipe
	// would spend their time waking each other.
	aheadTime = time.Millisecond
	aheadMost = 4096
)

// read runs the source, and keeps it from getting too far ahead of the consumer.
func (p *pipe[In, Out]) read(ctx context.Context, in Stream[In]) {
	var (
		read, allowed uint64
		flow          = flowMeter{since: time.Now()}
		refused       bool
	)
	hasRoom := func() bool {
		delivered := p.delivered.Load()
		allowed = delivered + p.readAhead(&flow, delivered)
		return read < allowed
	}
	err := in(ctx, func(item In) bool {
		if refused = refused || ctx.Err() != nil; refused {
			return false
		}
		p.jobs.reserve(read).in = item
		p.jobs.tail.Add(1)
		if p.needsSearcher() {
			p.lockAndStaff()
		}
		if read++; read >= allowed && !hasRoom() {
			refused = !p.source.waitFor(ctx, func() bool {
				p.noteHeldBack()
				return hasRoom()
			})
		}
		return !refused
	})
	p.sourceErr = sourceError(p.parent, err)
	p.sourceEnded.Store(true)
	p.consumer.ring()
}

// noteHeldBack tells the sizing, as the lead that stops the source depends on the limit.
func (p *pipe[In, Out]) noteHeldBack() {
	if p.governor.asleep.Load() || p.within() != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.heldBack()
	}
}

// readAhead is how many items may be read but not yet delivered.
func (p *pipe[In, Out]) readAhead(flow *flowMeter, delivered uint64) uint64 {
	limit := min(uint64(p.limit()), 1<<40) // keeps the sums from overflowing
	if p.cfg.queue != unset {
		return limit + uint64(p.cfg.queue)
	}
	return max(aheadPerWorker*limit, min(flow.recent(delivered), aheadMost))
}

// A flowMeter estimates how many items are delivered in aheadTime.
type flowMeter struct {
	since  time.Time
	before uint64 // delivered by then
	rate   uint64 // in the period that ended then
}

func (f *flowMeter) recent(delivered uint64) uint64 {
	if elapsed := time.Since(f.since); elapsed >= aheadTime {
		f.rate = (delivered - f.before) * uint64(aheadTime) / uint64(elapsed)
		f.since, f.before = f.since.Add(elapsed), delivered
	}
	return max(f.rate, delivered-f.before)
}
