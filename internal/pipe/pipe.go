// Package pipe runs the stages of a stream that need goroutines: Pipe, Batch and Merge.
package pipe

import (
	"context"
	"errors"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// A Stream is a grain.Stream.
type Stream[T any] = func(ctx context.Context, yield func(T) bool) error

// A spec is what does not change from one run of a pipe to the next.
type spec[In, Out any] struct {
	in        Stream[In]
	fn        func(context.Context, In) (Out, error)
	opts      *sched.Options
	onDiscard func(Out) // or nil

	// scopeEach gives each task a context of its own, so that cancelling one
	// spares the results before it.
	scopeEach bool
}

// A pipe has three parts. The source's goroutine fills the queue of jobs,
// workers run them, and the caller's goroutine delivers the results.
type pipe[In, Out any] struct {
	// Read for every item, and seldom written.
	spec[In, Out]
	chain      *chain
	runner     *sched.Runner[claim[In, Out]]
	priority   int
	stopSource context.CancelCauseFunc
	cutoff     atomic.Uint64 // results from this position on will never be delivered
	width      atomic.Int64  // the workers that the source reads ahead for; written under the mutex

	sourceEnded atomic.Bool
	sourceErr   error // written before sourceEnded

	call      sched.Call
	scope     task.Scope
	scheduler sched.Scheduler
	workers   []*worker[In, Out] // by ID; guarded by the mutex

	consumer notify.Parker
	source   notify.Parker
	_        notify.Pad

	jobs      queue.Queue[job[In, Out]]
	finished  queue.Queue[result[Out]] // if unordered, results as they come
	delivered atomic.Uint64            // jobs that the consumer is done with
	_         notify.Pad
}

// A job is one item on its way through a pipe.
type job[In, Out any] struct {
	in     In
	since  time.Duration // if there is an observer
	result result[Out]   // if ordered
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
	scopeEach := opts.NeedsRunner() || mayHoldContext(reflect.TypeFor[Out](), nil)
	return (&spec[In, Out]{in: in, fn: fn, onDiscard: discard, opts: opts, scopeEach: scopeEach}).run
}

func (s *spec[In, Out]) run(ctx context.Context, yield func(Out) bool) error {
	p := &pipe[In, Out]{spec: *s, priority: task.Priority(ctx)}
	c := &p.call
	var release context.CancelFunc
	p.chain, release = joinChain(ctx)
	defer release()
	p.scope.Init(ctx)
	p.scheduler.Init(ctx)
	c.Init(&p.scheduler, p.opts, p, &p.scope, ctx, p.chain.forTasks(ctx))
	c.Begin(&p.scope)
	p.runner = sched.NewRunner[claim[In, Out]](&c.Group)
	p.cutoff.Store(math.MaxUint64)
	p.width.Store(int64(c.Width(c.Limit() / aheadPerWorker))) // one round at the limit, as tasks may well wait
	p.consumer.Init()
	p.source.Init()
	results := p.newConsumer(ctx)
	if p.opts.Watch != nil {
		c.StartWatch(p.stats)
	}

	end := p.flow(ctx, &results, yield)
	c.Lock()
	abandoned := p.runner.Drain()
	c.Unlock()
	for _, job := range abandoned {
		c.Fail(job.Item.position, p.opts.Errors.Item(int(job.Item.position), job.Err))
	}
	c.Lock()
	defer c.Unlock()
	switch end {
	case consumerStopped:
		return nil
	case inputExhausted:
		if c.Err(false) == nil { // no item was left out
			return task.Failure(p.opts.Errors, p.sourceErr)
		}
		if p.sourceErr != nil {
			c.Record(math.MaxUint64, p.sourceErr)
		}
		return c.Err(false)
	case contextEnded:
		c.Interrupt()
	}
	return c.Err(true)
}

// flow delivers results until the pipe ends, and then waits for all its parts.
func (p *pipe[In, Out]) flow(ctx context.Context, results *consumer[In, Out], yield func(Out) bool) ending {
	c := &p.call
	var source sync.WaitGroup
	defer results.discard()
	defer c.Finish(nil)
	defer source.Wait()
	if ctx.Err() != nil {
		return contextEnded
	}
	var upstream context.Context
	upstream, p.stopSource = p.chain.upstream(c.Scoped(&p.scope))
	unhook := context.AfterFunc(&p.scope, p.abandon) // the consumer may be stuck in yield
	defer p.abandon()
	defer unhook()
	source.Go(func() { c.Guard(func() { p.read(ctx, upstream) }) })
	return results.deliver(yield)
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
	if p.chain.caller.Err() == nil { // or else they are ending by themselves, and with the right error
		p.cancelFrom(from, context.Cause(&p.scope))
	}
}

// cancelFrom cancels the running tasks from a position on. It writes cutoff and
// then reads positions, and a worker does the reverse, so a task that races with
// it is either cancelled here or dropped there.
func (p *pipe[In, Out]) cancelFrom(position uint64, cause error) {
	p.cutoff.Store(min(position, p.cutoff.Load()))
	for _, w := range p.workers {
		if s := w.running.Load(); s != nil && s.position.Load() >= position {
			s.Cancel(cause)
		}
	}
}

// Backlog implements sched.Source.
func (p *pipe[In, Out]) Backlog() int {
	if p.cutoff.Load() != math.MaxUint64 {
		return 0 // jobs are claimed in order, so all earlier ones have been
	}
	return p.jobs.Len()
}

// Blocked implements sched.Source.
func (p *pipe[In, Out]) Blocked() bool { return p.source.Parked() && p.consumer.Parked() }

// Changed implements sched.Source.
func (p *pipe[In, Out]) Changed() {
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
func (p *pipe[In, Out]) stalled() bool { return p.Blocked() && p.jobs.Len() <= 1 }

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

// SourceError is the error with which a source ended under the caller's ctx.
// A source may answer the end of ctx with nil or with half of the story.
func SourceError(ctx context.Context, err error) error {
	switch {
	case ctx.Err() == nil:
		return err
	case err == nil || task.IsEcho(ctx, err):
		return task.ContextError(ctx)
	}
	return errors.Join(task.ContextError(ctx), err)
}
