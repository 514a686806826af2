package pipe

import (
	"context"
	"math"
	"sync"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// aheadPerWorker is how many results for each worker may wait for an earlier one.
const aheadPerWorker = 4

// forDelivery in wakeAt says that the source waits for the consumer.
const forDelivery = math.MaxUint64

// A reader is the source's part of a pipe.
type reader[In, Out any] struct {
	*pipe[In, Out]
	running       sync.WaitGroup
	ends          task.Scope // the source's context
	upstream      stage
	link          link[In]
	read, allowed uint64
	deliveries    sched.Flow
	lookahead     sched.Lookahead
}

// read runs the source, and keeps it from getting too far ahead.
// An item that the source has yielded is run, however late that was.
func (p *pipe[In, Out]) read(caller context.Context) {
	r := &p.reader
	defer r.running.Done()
	r.pipe = p
	cancellable, detailed := caller.Done() != nil, p.opts.Done != nil || p.opts.Gated()
	take := func(item In) bool {
		j := p.jobs.Slot(r.read)
		if j.in = item; detailed && (p.opts.Done != nil || r.link.origin.discard != nil) {
			j.extra = &extra[In]{notify.Now(), r.link.origin.discard}
		}
		p.jobs.Publish(r.read)
		if p.call.NeedsStaff() {
			p.call.LockAndStaff()
		}
		if r.read++; r.read >= r.allowed && !r.hasRoom() {
			r.waitForRoom()
		}
		return !p.stopped.Load() && (!cancellable || caller.Err() == nil || r.ends.Err() == nil)
	}
	r.link.yield = codeOf(take)
	r.upstream = p.run.upstream(&r.ends, &r.link)
	r.upstream.sized = &p.call.Group
	returned := false
	defer func() {
		if !returned {
			p.call.Crashed(task.Crash(p.opts.Errors, recover()))
			p.abandon()
		}
	}()
	p.sourceErr, returned = SourceError(caller, p.in(&r.upstream, take)), true
	p.sourceEnded.Store(true)
	p.call.ExpectNoMore()
	p.consumer.Unpark()
}

// hasRoom also says in wakeAt what the source is to be woken for, and then looks once more.
func (r *reader[In, Out]) hasRoom() bool {
	for {
		wakeAt := uint64(forDelivery)
		if r.allowed = r.window(); r.read < r.allowed && r.opts.Queue < 0 {
			claimed := r.jobs.Claimed()
			ahead := r.lookahead.Size(&r.call.Group, claimed)
			r.allowed, wakeAt = min(r.allowed, claimed+ahead), r.read-min(ahead/2, r.read)
		}
		if r.read < r.allowed {
			return true
		}
		if r.wakeAt.Swap(wakeAt) == wakeAt {
			return false
		}
	}
}

// window is the first position that must wait until more has been delivered.
func (r *reader[In, Out]) window() uint64 {
	delivered, width, retrying := r.delivered.Load(), uint64(r.width.Load()), uint64(r.retrying.Load())
	if r.opts.Fixed {
		width = min(uint64(r.call.Limit()), 1<<40) // keeps the sums from overflowing
	}
	switch {
	case retrying >= runner.MostRetrying:
		return 0
	case r.opts.Queue >= 0:
		return delivered + retrying + width + uint64(r.opts.Queue)
	}
	size := retrying + max(aheadPerWorker*width, r.deliveries.Recent(delivered))
	if r.opts.Unordered && r.opts.Retry.Attempts > 0 { // every item that it has read may come to pause
		size = min(size, runner.MostRetrying+width-1)
	}
	return delivered + size
}

// claimed follows the claim of a job.
func (p *pipe[In, Out]) claimed(position uint64) {
	if position+1 >= p.wakeAt.Load() {
		p.source.Unpark()
	}
}

func (r *reader[In, Out]) waitForRoom() {
	if l := r.opts.Within; l != nil {
		var watcher limiter.Watcher
		l.Watch(&watcher, r.source.Signal())
		defer l.Unwatch(&watcher)
	}
	r.source.ParkUntil(nil, func() bool {
		if r.stopped.Load() || r.hasRoom() {
			return true
		}
		r.feedIfStarved()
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
