package grain

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
)

// Pipe returns the stream of fn's results for the items of in, computed
// concurrently. A task that returns [ErrSkip] drops its item.
//
// It behaves as a plain loop would. Results come in input order, each as soon
// as it is ready, on the consumer's goroutine. Those before the first failed
// position, or before an error of the source, are delivered, and then the error
// is returned: a task's as an [*IndexError]. So a failure cancels only the
// source and later tasks. A consumer that stops early cancels everything, waits
// for it, and gets nil.
//
// Unless [Queue] says otherwise, Pipe reads ahead four times its current limit
// or, if that is more, what flows in about a millisecond, up to 4,096 items.
func Pipe[In, Out any](in Stream[In], fn func(context.Context, In) (Out, error), opts ...Option) Stream[Out] {
	needFunc("Pipe", "the stream", in == nil)
	needFunc("Pipe", "fn", fn == nil)
	cfg := configure("Pipe", formPipe, opts)
	return func(ctx context.Context, yield func(Out) bool) error {
		p := &pipe[In, Out]{fn: fn}
		return p.run(ctx, cfg, in, yield)
	}
}

// A pipe has three parts. The source's goroutine fills the queue of jobs,
// workers run them, and the caller's goroutine delivers the results.
type pipe[In, Out any] struct {
	call
	fn         func(context.Context, In) (Out, error)
	stopSource context.CancelCauseFunc

	jobs     queue[job[In, Out]]
	finished queue[*job[In, Out]] // if unordered, jobs as they finish; pushed under mu

	failedAt    atomic.Uint64 // the lowest position that has failed
	sourceEnded atomic.Bool
	sourceErr   error // written before sourceEnded
	consumer    bell
	source      bell

	_         cacheLine
	delivered atomic.Uint64 // jobs that the consumer is done with
	_         cacheLine
}

// A job is one item on its way through a pipe. With a state of its own, each
// result can be delivered the moment it is ready.
type job[In, Out any] struct {
	in    In
	out   Out
	state atomic.Uint32
}

const (
	jobPending = iota
	jobDone
	jobSkipped
	jobFailed
)

func (p *pipe[In, Out]) run(ctx context.Context, cfg *config, in Stream[In], yield func(Out) bool) error {
	p.cancelEach = !cfg.unordered
	p.init(ctx, p, cfg)
	p.jobs.init()
	p.jobs.followed = !cfg.unordered
	p.finished.init()
	p.consumer.init()
	p.source.init()
	p.failedAt.Store(math.MaxUint64)
	p.startWatcher()

	var end ending
	func() {
		defer p.finish()
		defer p.abandon()
		end = p.start(in, yield)
	}()
	switch end {
	case consumerStopped:
		return nil
	case inputExhausted:
		return p.sourceErr
	case contextEnded:
		p.interrupted = ctx.Err() != nil
	}
	return p.err(true)
}

func (p *pipe[In, Out]) start(in Stream[In], yield func(Out) bool) ending {
	if p.parent.Err() != nil {
		return contextEnded
	}
	ctx, stop := context.WithCancelCause(p.ctx)
	p.stopSource = stop
	// Taken before any worker can move first on.
	jobs, finished := p.jobs.first.Load(), p.finished.first.Load()
	p.companions.Add(1)
	go p.accompany(func() { p.read(p.scope(ctx), in) })
	if p.cfg.unordered {
		return p.deliverAsFinished(finished, yield)
	}
	return p.deliverInOrder(jobs, yield)
}

// abandon cancels whatever still runs when the consumer is done.
func (p *pipe[In, Out]) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop(nil)
}

func (p *pipe[In, Out]) work(w *worker) {
	guard(func() {
		r := reader[job[In, Out]]{keeps: true}
		for {
			j, position := p.jobs.claim(w, &r)
			if j == nil {
				return
			}
			p.runJob(w, j, position)
		}
	}, func(how crash) {
		p.crashed(how)
		w.finish(false)
	})
}

func (p *pipe[In, Out]) runJob(w *worker, j *job[In, Out], position uint64) {
	// A failure writes failedAt and then reads positions, so a later job is
	// either cancelled by it or dropped here.
	w.position.Store(position)
	if position > p.failedAt.Load() {
		w.finish(false)
		return
	}
	out, err := p.fn(w.taskContext(), moveOut(&j.in))
	state := uint32(jobDone)
	switch {
	case err == nil:
		j.out = out
	case errors.Is(err, ErrSkip):
		state = jobSkipped
	default:
		state = jobFailed
		p.failAt(position, &IndexError{Index: int(position), Err: err})
	}
	w.finish(state != jobFailed)
	j.state.Store(state)
	if p.cfg.unordered {
		p.mu.Lock()
		p.finished.push(j)
		p.mu.Unlock()
		p.consumer.ring()
	} else if p.consumer.listening.Load() && p.delivered.Load() == position {
		p.consumer.wake()
	}
}

func (p *pipe[In, Out]) failAt(position uint64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if position > p.failedAt.Load() || p.cfg.unordered && len(p.failures) > 0 {
		return
	}
	p.failures = []failure{{position, err}}
	p.interrupted = p.parent.Err() != nil
	if p.cfg.unordered {
		p.stop(err)
		return
	}
	// Jobs are claimed in order, so all earlier ones have their workers already.
	p.halt()
	p.failedAt.Store(position)
	p.stopSource(err)
	for _, w := range p.workers {
		if w.position.Load() >= position {
			w.cancel(err)
		}
	}
}

func (p *pipe[In, Out]) backlog() int { return p.jobs.waiting() }

func (p *pipe[In, Out]) progress() load {
	l := p.jobs.progress(&p.crew)
	if p.source.listening.Load() && p.consumer.listening.Load() {
		// Both ends wait for a slow job, and a higher limit would read further ahead.
		l.held = max(l.held, p.limit())
	}
	return l
}

func (p *pipe[In, Out]) limitChanged() { p.source.ring() }
