package pipe

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// scopeBatch is how many scopes a busy worker allocates at once.
const scopeBatch = 256

// A claim is a job that a worker has taken.
type claim[In, Out any] struct {
	in       In
	position uint64
	result   *result[Out] // nil if unordered
}

// A worker is a pipe's side of a sched.Worker.
type worker[In, Out any] struct {
	*pipe[In, Out]
	w       *sched.Worker
	running atomic.Pointer[scope] // read under the mutex by whoever cancels

	shared scope   // of all its tasks, unless each has one
	scopes []scope // not yet used
	batch  int
	out    Out    // of the latest attempt,
	state  uint32 // and what is to become of it if that succeeded
}

// Work implements sched.Source.
func (p *pipe[In, Out]) Work(w *sched.Worker) {
	me := p.workerOf(w)
	if p.runner != nil {
		fed := &feed[In, Out]{worker: me}
		defer p.jobs.Leave(&fed.reader)
		p.call.Guard(func() { p.runner.Work(w, fed) })
	} else {
		me.work()
	}
}

func (p *pipe[In, Out]) workerOf(w *sched.Worker) *worker[In, Out] {
	p.call.Lock()
	defer p.call.Unlock()
	for _, known := range p.call.Workers()[len(p.workers):] {
		added := p.newWorker(known.ID())
		added.pipe, added.w = p, known
		p.workers = sched.Append(p.workers, added)
	}
	return p.workers[w.ID()]
}

// newWorker allocates the first few apart, as they may all be busy at once. The rest mostly wait.
func (p *pipe[In, Out]) newWorker(id int) *worker[In, Out] {
	if len(p.unused) == 0 {
		if id < runtime.NumCPU() {
			return sched.NewPadded[worker[In, Out]](&p.call.Group, id)
		}
		p.unused = make([]worker[In, Out], min(max(id/2, 4), scopeBatch))
	}
	w := &p.unused[0]
	p.unused = p.unused[1:]
	return w
}

func (me *worker[In, Out]) work() {
	var r queue.Reader[job[In, Out]]
	running := false
	defer func() {
		if me.jobs.Leave(&r); running {
			crash := task.Crash(me.opts.Errors, recover())
			me.Fail(claim[In, Out]{}, crash, true)
			me.w.Finish(crash)
		}
	}()
	for frame := me.w.Frame(); ; {
		var (
			j        *job[In, Out]
			position uint64
		)
		if me.w.Steady() {
			j, position = me.jobs.TryClaim(&r)
		}
		if j == nil {
			j, position = sched.Claim(me.w, &me.jobs, &r)
		}
		if running = j != nil; !running {
			return
		}
		c := me.claim(j, position)
		if me.source.Parked() {
			me.claimed(position)
		}
		if me.opts.Queue == 0 {
			me.feedIfStarved()
		}
		if err := me.Run(frame, c); err != nil {
			me.Fail(c, err, false)
			me.w.Finish(err)
			me.w.RanBadly()
		} else {
			if me.opts.Watch != nil { // nothing else reads the counts
				me.w.Count(1, 0)
			}
			me.publish(c, me.state)
			me.w.Ran(1)
		}
	}
}

func (p *pipe[In, Out]) claim(j *job[In, Out], position uint64) claim[In, Out] {
	c := claim[In, Out]{in: queue.Take(&j.in), position: position}
	if !p.opts.Unordered {
		c.result = &j.result
	}
	return c
}

// A feed is the runner.Feed for a worker.
type feed[In, Out any] struct {
	*worker[In, Out]
	reader queue.Reader[job[In, Out]]
	extra  extra[In] // of the job last taken
}

func (me *feed[In, Out]) Peek() (int, bool) { return me.priority, me.Backlog() > 0 }

func (me *feed[In, Out]) Take() (runner.Job[claim[In, Out]], bool) {
	j, position := sched.Claim(me.w, &me.jobs, &me.reader)
	if j == nil {
		return runner.Job[claim[In, Out]]{}, false
	}
	if me.extra = (extra[In]{}); j.extra != nil {
		me.extra = *queue.Take(&j.extra)
	}
	if me.claimed(position); me.opts.Queue == 0 {
		me.feedIfStarved()
	}
	return runner.Job[claim[In, Out]]{Item: me.claim(j, position), Since: me.extra.since, Priority: me.priority}, true
}

func (me *feed[In, Out]) Ended() bool { return me.jobs.Claimed() >= me.cutoff.Load() }

func (me *feed[In, Out]) Cancelled(c claim[In, Out]) bool { return c.position >= me.cutoff.Load() }

func (me *feed[In, Out]) Drop(c claim[In, Out]) {
	me.w.Count(0, 1)
	if me.extra.discard != nil {
		me.extra.discard(c.in)
	}
}

// Run lets the Timeout of a result run on, as a later stage may use its context.
func (me *feed[In, Out]) Run(ctx context.Context, c claim[In, Out]) error {
	me.state = leftOut
	if me.runner.Timeout == 0 {
		return me.worker.Run(ctx, c)
	}
	if !me.runner.OwnTimeout {
		me.newScope(ctx, nil, c.position)
		return me.worker.Run(ctx, c)
	}
	ctx, cancel := context.WithTimeout(ctx, me.runner.Timeout)
	s := me.newScope(ctx, nil, c.position)
	defer func() {
		if me.state == done {
			me.run.scopes.keep(s, cancel)
		} else {
			cancel()
		}
	}()
	return me.worker.Run(ctx, c)
}

func (me *feed[In, Out]) Finish(c claim[In, Out], err error) {
	if me.w.Finish(err); err == nil {
		me.publish(c, me.state)
	}
}

func (me *worker[In, Out]) Run(ctx context.Context, c claim[In, Out]) (err error) {
	s := me.running.Load()
	switch {
	case s == nil && me.scopeEach:
		s = me.newScope(ctx, me.run.chain, c.position)
	case s == nil:
		s = &me.shared
		if s.Init(ctx); me.run.chain != &me.run.own { // an endless source may run one pipe after another
			s.chain = me.run.chain
		}
		s.position.Store(c.position)
		me.running.Store(s)
	case c.result != nil: // if unordered, all are cancelled or none
		s.position.Store(c.position)
	}
	if c.position >= me.cutoff.Load() {
		s.Cancel(*me.cause.Load())
	}
	me.out, err = me.fn(s, c.in)
	me.state = done
	if err != nil {
		me.state = leftOut
		queue.Take(&me.out)
		if me.opts.Errors.Skips(err) {
			err = nil
		}
	}
	if me.scopeEach {
		me.running.Store(nil)
		if me.state != done {
			s.Cancel(err)
		}
	}
	return err
}

func (me *worker[In, Out]) newScope(parent context.Context, chain *chain, position uint64) *scope {
	if len(me.scopes) == 0 {
		me.batch = min(max(2*me.batch, 1), scopeBatch)
		me.scopes = make([]scope, me.batch)
	}
	s := &me.scopes[0]
	me.scopes = me.scopes[1:]
	s.Init(parent)
	s.chain = chain
	s.position.Store(position)
	me.running.Store(s)
	return s
}

func (me *worker[In, Out]) Fail(c claim[In, Out], err error, crashed bool) {
	if crashed {
		if me.opts.Unordered {
			me.publish(c, failed) // so that no result of a cancelled task is delivered
		}
		me.call.Crashed(err)
		if me.abandon(); me.scopeEach {
			me.running.Store(nil)
		}
		return
	}
	err = me.opts.Errors.Item(int(c.position), err)
	me.call.Lock()
	defer me.call.Unlock()
	switch {
	case c.position >= me.cutoff.Load():
	case me.opts.KeepGoing && me.run.later != nil && task.IsEcho(me.scope.Parent(), err):
		me.publish(c, leftOut) // a later stage has stopped it, and knows why
	case me.opts.KeepGoing:
		me.call.Record(c.position, err)
		me.publish(c, leftOut)
	case me.opts.Unordered:
		me.call.Record(c.position, err)
		me.publish(c, failed) // first, so that no result of a cancelled task gets ahead of it
		me.call.Stop(err)
		me.cancelFrom(0, err)
	default:
		// The group goes on, for earlier items that have attempts left.
		me.call.Record(c.position, err)
		me.cancelFrom(c.position, err)
		me.publish(c, failed)
	}
}

func (me *worker[In, Out]) publish(c claim[In, Out], state uint32) {
	if c.result == nil {
		ticket := me.finished.Lock()
		r := me.finished.Slot(ticket)
		r.out = queue.Take(&me.out)
		r.state.Store(state)
		me.finished.Publish(ticket)
		me.consumer.Unpark()
		return
	}
	c.result.out = queue.Take(&me.out)
	c.result.state.Store(state)
	if me.consumer.Parked() && me.delivered.Load() == c.position {
		me.consumer.Unpark()
	}
}
