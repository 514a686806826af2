package pipe

import (
	"context"

	"github.com/grain/grain/internal/queue"
)

// An ending is why a pipe stopped delivering.
type ending int

const (
	notEnded ending = iota
	consumerStopped
	inputExhausted
	taskFailed
	contextEnded // the caller's, or the pipe's own after a crash
)

// reportEvery is how many results in a row may be delivered before a source that is busy hears of it.
const reportEvery = 16

// A consumer is the caller's part of a pipe. It follows the jobs or, if unordered, the finished results.
type consumer[In, Out any] struct {
	*pipe[In, Out]
	poll    context.Context // the caller's, or nil if that never ends
	ordered queue.Follower[job[In, Out]]
	asReady queue.Follower[result[Out]]
	next    uint64
	out     output[Out]
	origin  origin[Out]
}

func (p *pipe[In, Out]) newConsumer(ctx context.Context, out output[Out]) consumer[In, Out] {
	c := consumer[In, Out]{pipe: p, out: out, origin: origin[Out]{expendable: true}}
	if discard := p.onDiscard; discard != nil {
		busy := make(chan struct{}, 1) // no mutex, as synctest's clock would stop while Discard sleeps
		c.origin.discard = func(result Out) {
			busy <- struct{}{}
			defer func() { <-busy }()
			discard(result)
		}
	}
	if ctx.Done() != nil {
		c.poll = ctx
	}
	p.jobs.Init()
	if p.opts.Unordered {
		p.finished.Init()
		c.asReady = p.finished.Follow()
	} else {
		c.ordered = p.jobs.Follow()
	}
	return c
}

// peek returns the next result, ready or not, or nil if there is none yet.
func (c *consumer[In, Out]) peek() *result[Out] {
	if c.opts.Unordered {
		return c.asReady.Peek(c.next)
	}
	if j := c.ordered.Peek(c.next); j != nil {
		return &j.result
	}
	return nil
}

func (c *consumer[In, Out]) advance() {
	if c.opts.Unordered {
		c.asReady.Visit(c.next)
	} else {
		c.ordered.Visit(c.next)
	}
	c.next++
}

func (c *consumer[In, Out]) deliver() ending {
	c.out.from(c.origin)
	defer c.out.from(origin[Out]{})
	for yield := c.out.yield; ; {
		var r *result[Out]
		if j := c.ordered.TryPeek(c.next); j != nil {
			r = &j.result
		} else {
			r = c.peek()
		}
		if r == nil || r.state.Load() == pending {
			if end := c.wait(); end != notEnded {
				return end
			}
			continue
		}
		state := r.state.Load()
		switch {
		case state == failed:
			return taskFailed
		case c.poll != nil && c.poll.Err() != nil:
			return contextEnded
		}
		if c.ordered.TryPeek(c.next) != nil {
			c.next++
		} else {
			c.advance()
		}
		wanted := state != done || yield(queue.Take(&r.out))
		if !wanted {
			c.delivered.Store(c.next)
			return consumerStopped
		}
		if c.next%reportEvery == 0 || c.opts.Queue >= 0 || c.source.Parked() {
			c.report()
		}
	}
}

// wait returns when the next result is ready, or there will be none.
func (c *consumer[In, Out]) wait() (end ending) {
	c.report()
	c.consumer.ParkUntil(nil, func() bool {
		ended := c.scope.Err() != nil // first, as a failure is published before it ends the scope
		exhausted := c.sourceEnded.Load() && c.jobs.Issued() == c.next
		switch r := c.peek(); {
		case exhausted:
			end = inputExhausted
		case r != nil && r.state.Load() != pending:
		case ended:
			end = contextEnded
		default:
			c.feedIfStarved()
			return false
		}
		return true
	})
	return end
}

// report tells the source and the workers how much has been delivered.
func (c *consumer[In, Out]) report() {
	if c.delivered.Load() != c.next {
		c.delivered.Store(c.next)
		if c.source.Parked() && c.wakeAt.Load() == forDelivery {
			c.source.Unpark()
		}
	}
}

// discard hands over the results that were made and not delivered, once the workers have left.
func (c *consumer[In, Out]) discard() {
	if c.onDiscard == nil {
		return
	}
	for r := c.peek(); r != nil; r = c.peek() {
		if c.advance(); r.state.Load() == done {
			c.origin.discard(queue.Take(&r.out))
		}
	}
}
