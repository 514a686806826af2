package pipe

import (
	"context"
	"time"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/notify"
)

const (
	aheadPerWorker = 4

	// Tiny tasks need a longer lead than that, or the three parts of a pipe
	// would spend their time waking each other.
	aheadTime = time.Millisecond
	aheadMost = 4096
)

// read runs the source in upstream, and keeps it from getting too far ahead of the consumer.
func (p *pipe[In, Out]) read(caller, upstream context.Context) {
	var (
		read, allowed uint64
		flow          = flowMeter{since: notify.Now()}
		refused       bool
		observed      = p.opts.Done != nil
	)
	hasRoom := func() bool {
		delivered := p.delivered.Load()
		allowed = delivered + p.readAhead(&flow, delivered)
		return read < allowed
	}
	err := p.in(upstream, func(item In) bool {
		if refused = refused || upstream.Err() != nil; refused {
			return false
		}
		j := p.jobs.Slot(read)
		if j.in = item; observed {
			j.since = notify.Now()
		}
		p.jobs.Publish(read)
		if p.call.NeedsStaff() {
			p.call.LockAndStaff()
		}
		if read++; read >= allowed && !hasRoom() {
			refused = !p.waitForRoom(upstream, hasRoom)
		}
		return !refused
	})
	p.sourceErr = SourceError(caller, err)
	p.sourceEnded.Store(true)
	p.call.ExpectNoMore()
	p.consumer.Unpark()
}

func (p *pipe[In, Out]) waitForRoom(ctx context.Context, hasRoom func() bool) bool {
	if l := p.opts.Within; l != nil {
		var watcher limiter.Watcher
		l.Watch(&watcher, p.source.Signal())
		defer l.Unwatch(&watcher)
	}
	return p.source.ParkUntil(ctx.Done(), func() bool {
		if hasRoom() {
			return true
		}
		p.feedIfStarved()
		return false
	})
}

// feedIfStarved is called by each end of the pipe as it parks. With no queue, no
// job is left over to bring a further worker, so whoever claims one calls it too.
func (p *pipe[In, Out]) feedIfStarved() {
	if p.stalled() && !p.opts.Fixed {
		p.call.Lock()
		defer p.call.Unlock()
		p.Changed()
		p.call.Staff()
	}
}

// readAhead is how many items may be read but not yet delivered.
func (p *pipe[In, Out]) readAhead(flow *flowMeter, delivered uint64) uint64 {
	width := uint64(p.width.Load())
	if p.opts.Fixed {
		width = min(uint64(p.call.Limit()), 1<<40) // keeps the sums from overflowing
	}
	if p.opts.Queue >= 0 {
		return width + uint64(p.opts.Queue)
	}
	return max(aheadPerWorker*width, min(flow.recent(delivered), aheadMost))
}

// A flowMeter estimates how many items are delivered in aheadTime.
type flowMeter struct {
	since  time.Duration
	before uint64 // delivered by then
	rate   uint64 // in the period that ended then
}

func (f *flowMeter) recent(delivered uint64) uint64 {
	if elapsed := notify.Now() - f.since; elapsed >= aheadTime {
		f.rate = (delivered - f.before) * uint64(aheadTime) / uint64(elapsed)
		f.since, f.before = f.since+elapsed, delivered
	}
	return max(f.rate, delivered-f.before)
}
