// Package pipe runs the stages of a stream: Pipe, Batch, Flatten and Merge.
package pipe

import (
	"context"
	"math"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// A Stream is a grain.Stream.
type Stream[T any] = func(ctx context.Context, yield func(T) bool) error

// A spec is what does not change from one run of a pipe to the next.
type spec[In, Out any] struct {
	in           Stream[In]
	fn           func(context.Context, In) (Out, error)
	opts         *sched.Options
	onDiscard    func(Out) // or nil
	yields       bool      // it is no ForEach
	holdsContext bool      // a result may

	// scopeEach gives each task a context of its own, so that cancelling one
	// spares the results before it.
	scopeEach bool
}

// A pipe has three parts. The source's goroutine fills the queue of jobs,
// workers run them, and the caller's goroutine delivers the results.
type pipe[In, Out any] struct {
	// Read for every item, and seldom written.
	spec[In, Out]
	run      run
	runner   *runner.Runner[claim[In, Out]]
	priority int
	stopped  atomic.Bool           // the source is to yield no more; written after its context has been cancelled
	cutoff   atomic.Uint64         // results from this position on will never be delivered
	cause    atomic.Pointer[error] // and why; written before cutoff
	wakeAt   atomic.Uint64         // how many claims the parked source waits for, or forDelivery
	retrying atomic.Int64          // if unordered, the items between attempts; written under the mutex
	width    atomic.Int64          // the workers that the source reads ahead for; written under the mutex

	sourceEnded atomic.Bool
	sourceErr   error // written before sourceEnded

	call      sched.Call
	scope     task.Scope
	tasks     forTasks
	scheduler sched.Scheduler
	workers   []*worker[In, Out] // by ID; guarded by the mutex
	unused    []worker[In, Out]  // likewise

	consumer notify.Parker
	source   notify.Parker
	_        notify.Pad

	reader    reader[In, Out]
	jobs      queue.Queue[job[In, Out]]
	finished  queue.Queue[result[Out]] // if unordered, results as they come
	delivered atomic.Uint64            // jobs that the consumer is done with
	_         notify.Pad
}

// A job is one item on its way through a pipe.
type job[In, Out any] struct {
	in     In
	extra  *extra[In]  // nil for most
	result result[Out] // if ordered
}

type extra[In any] struct {
	since   time.Duration // if there is an observer
	discard func(In)      // if the item may be dropped at the gate
}

// A result has a state of its own, so that it can be delivered the moment it is ready.
type result[Out any] struct {
	out   Out
	state atomic.Uint32
}

const (
	pending = iota
	done
	leftOut
	failed
)

// New returns the stream of a pipe. discard may be nil.
func New[In, Out any](in Stream[In], fn func(context.Context, In) (Out, error), discard func(Out), opts *sched.Options) Stream[Out] {
	// Under a Runner each attempt has a parent of its own.
	s := &spec[In, Out]{in: in, fn: fn, onDiscard: discard, opts: opts, yields: true, holdsContext: mayHoldContext(reflect.TypeFor[Out](), nil)}
	s.scopeEach = s.holdsContext || opts.NeedsRunner()
	return s.stream
}

// ForEach runs a pipe that has no results. The options say Unordered.
func ForEach[T any](ctx context.Context, in Stream[T], fn func(context.Context, T) error, opts *sched.Options) error {
	each := func(ctx context.Context, item T) (struct{}, error) { return struct{}{}, fn(ctx, item) }
	s := spec[T, struct{}]{in: in, fn: each, opts: opts, scopeEach: opts.NeedsRunner()}
	return s.stream(ctx, func(struct{}) bool { return true })
}

func (s *spec[In, Out]) stream(ctx context.Context, yield func(Out) bool) error {
	p := &pipe[In, Out]{spec: *s}
	p.run.join(ctx, s.yields)
	c, out := &p.call, newOutput(p.run.later, yield)
	if p.run.later != nil && out.link == nil && !s.holdsContext { // a source's own call, say
		p.run.beginChain(p.run.caller, p.run.results)
	}
	defer p.run.release()
	p.scope.Init(ctx)
	p.scheduler.Init(ctx)
	p.reader.ends.Init(&p.scope)
	p.tasks = forTasks{p.run.results, p.run.values}
	c.Init(&p.scheduler, p.opts, p, &p.scope, &p.tasks)
	c.Begin(&p.scope)
	if p.runner = runner.New[claim[In, Out]](&c.Group); p.runner != nil {
		p.runner.OwnTimeout, p.priority = p.yields, task.Priority(ctx)
	}
	if p.opts.Queue > 0 {
		p.run.scopes.hold(p.opts.Queue)
	}
	p.cutoff.Store(math.MaxUint64)
	p.width.Store(int64(c.Width(c.Limit() / aheadPerWorker))) // one round at the limit, as tasks may well wait
	p.consumer.Init()
	p.source.Init()
	results := p.newConsumer(ctx, out)
	if p.opts.Watch != nil {
		c.StartWatch(p.stats)
	}

	end := p.flow(ctx, &results)
	c.Lock()
	abandoned := p.runner.Drain()
	c.Unlock()
	for _, job := range abandoned {
		if end == contextEnded {
			c.Fail(job.Item.position, p.opts.Errors.Item(int(job.Item.position), job.Err))
		}
	}
	return p.run.result(p.opts.Errors, p.outcome(ctx, end))
}

func (p *pipe[In, Out]) outcome(ctx context.Context, end ending) (o outcome) {
	c := &p.call
	c.Lock()
	defer c.Unlock()
	switch end {
	case consumerStopped:
		if !p.run.stoppedByFailure(ctx) {
			return o
		}
	case contextEnded:
		if c.Interrupt(); p.opts.KeepGoing {
			o.fail(task.ContextError(ctx))
			break
		}
		fallthrough
	case taskFailed:
		o.fail(c.Err(true))
	}
	if p.opts.KeepGoing {
		o.save(c.Failures()...)
	}
	if end == inputExhausted {
		o.add(p.sourceErr)
	} else {
		o.addSaved(p.sourceErr)
	}
	return o
}

// flow delivers results until the pipe ends, and then waits for all its parts.
func (p *pipe[In, Out]) flow(ctx context.Context, results *consumer[In, Out]) (end ending) {
	defer results.discard()
	defer p.call.Finish(nil)
	defer p.reader.running.Wait()
	if ctx.Err() != nil {
		return contextEnded
	}
	defer func() {
		if end != inputExhausted {
			p.abandon()
		}
	}()
	// The consumer may be stuck in yield. Only a callback's crash ends the scope without a call of abandon.
	if p.runner != nil || p.opts.Watch != nil || p.opts.Resized != nil {
		defer context.AfterFunc(&p.scope, p.abandon)()
	} else if results.poll != nil {
		defer context.AfterFunc(ctx, p.abandon)()
	}
	p.reader.running.Add(1)
	go p.read(ctx)
	return results.deliver()
}

// abandon stops the source, and cancels the tasks whose results have not been delivered.
func (p *pipe[In, Out]) abandon() {
	p.call.Lock()
	defer p.call.Unlock()
	p.call.Stop(nil)
	from := p.delivered.Load()
	if p.opts.Unordered {
		from = 0
	}
	if p.run.caller.Err() == nil { // or else they are ending by themselves, and with the right error
		cause := context.Cause(&p.scope)
		if failure := p.cause.Load(); failure != nil { // for a task that is only just starting
			cause = *failure
		}
		p.cancelFrom(from, cause)
	}
	p.stopped.Store(true)
	p.source.Unpark()
	p.consumer.Unpark()
}

// cancelFrom stops the source, and cancels the running tasks from a position on. It writes cutoff and
// then reads positions, and a worker does the reverse, so a task that races with
// it is either cancelled here or starts cancelled.
func (p *pipe[In, Out]) cancelFrom(position uint64, cause error) {
	if position < p.cutoff.Load() {
		p.cause.Store(new(cause))
	}
	p.cutoff.Store(min(position, p.cutoff.Load()))
	p.reader.ends.Cancel(cause)
	p.stopped.Store(true)
	p.source.Unpark()
	p.runner.Interrupt()
	for _, w := range p.workers {
		if s := w.running.Load(); s != nil && s.position.Load() >= position {
			s.Cancel(cause)
		}
	}
}

// Backlog implements sched.Source.
func (p *pipe[In, Out]) Backlog() int { return p.jobs.Len() }

// Blocked implements sched.Source.
func (p *pipe[In, Out]) Blocked() bool { return p.source.Parked() && p.consumer.Parked() }

// Changed implements sched.Source.
func (p *pipe[In, Out]) Changed() {
	if n := int64(p.call.Retrying()); p.opts.Unordered && n != p.retrying.Load() {
		p.retrying.Store(n)
		p.source.Unpark()
	}
	width := int(p.width.Load())
	if p.starved() {
		width *= 2
	}
	if width = p.call.Width(width); int64(width) != p.width.Swap(int64(width)) {
		p.source.Unpark()
	}
}

// stalled reports whether both ends wait for a slow job while workers have nothing
// to do, but for the job that the source read before it parked.
func (p *pipe[In, Out]) stalled() bool {
	return p.Blocked() && p.wakeAt.Load() == forDelivery && p.jobs.Len() <= 1
}

// starved reports whether a wider pipe could end a stall.
func (p *pipe[In, Out]) starved() bool {
	return p.stalled() && p.width.Load() < int64(p.call.Limit())
}

func (p *pipe[In, Out]) stats() task.Stats {
	return p.call.Stats(func() (uint64, uint64) {
		claimed := p.jobs.Claimed()
		issued := p.jobs.Issued()
		return issued, issued - claimed
	})
}
