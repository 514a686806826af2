package group

import (
	"context"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/task"
)

// Submit is Go once there is room. It reports false if Run has returned.
func (g *Group) Submit(ctx context.Context, fn Func) (open bool, err error) {
	if err := g.ended(ctx); err != nil { // as it has once Run has returned
		ticket := g.tasks.Lock()
		defer g.tasks.Unlock(ticket)
		return !g.sealed, err
	}
	if !g.awaited.Load() && g.offer(fn, false) {
		if g.call.NeedsStaff() {
			g.call.LockAndStaff()
		}
		return true, nil
	}
	if ctx != g.body && g.call.Owns(ctx) { // all workers could be waiting here
		return g.Go(fn), nil
	}
	return true, g.wait(ctx, fn)
}

func (g *Group) ended(ctx context.Context) error {
	if ctx != g.body && ctx.Err() != nil { // the body's ends with the scope
		return task.ContextError(ctx)
	}
	return task.ContextError(&g.scope)
}

// offer queues fn if there is room.
func (g *Group) offer(fn Func, workerFree bool) bool {
	ticket := g.tasks.Lock()
	if ticket >= g.until || g.runner != nil {
		g.until = g.firstWithoutRoom(workerFree)
	}
	if g.sealed || ticket >= g.until {
		g.tasks.Unlock(ticket)
		return false
	}
	g.push(ticket, fn)
	return true
}

// firstWithoutRoom returns the ticket at which the queue is full. With no queue at
// all, there is room only for a task that finds a worker free.
func (g *Group) firstWithoutRoom(workerFree bool) uint64 {
	claimed, retrying := g.tasks.Claimed(), uint64(g.retrying.Load())
	switch n := g.call.Options().Queue; {
	case n >= 0:
		if workerFree {
			n = max(n, 1)
		}
		return claimed + uint64(n) - min(retrying, uint64(n))
	case retrying >= runner.MostRetrying:
		return 0
	}
	return claimed + g.ahead.Size(&g.call.Group, claimed)
}

func (g *Group) wait(ctx context.Context, fn Func) error {
	defer g.runner.Lend(ctx).End(ctx)
	c := &g.call
	c.Lock()
	defer c.Unlock()
	s := g.submitters.Join(fn, 0)
	// Workers claim and then read awaited, so a claim is either seen here or followed by admit.
	g.awaited.Store(true)
	g.admit()
	if s.Waiting() {
		c.Staff()
		s.Await(&c.Group, ctx.Done(), g.scope.Done(), notify.Forever, func() bool {
			g.admit()
			return true
		})
	}
	if s.Waiting() {
		g.submitters.Answer(s, g.ended(ctx))
		g.admit()
	}
	return g.submitters.Leave(s)
}

func (g *Group) admit() {
	for s := g.submitters.Front(); s != nil; s = g.submitters.Front() {
		if g.scope.Err() != nil || !g.offer(s.Offer, g.call.Active() < g.call.Limit()) {
			return
		}
		g.submitters.Answer(s, nil)
		g.call.Staff()
	}
	g.awaited.Store(false)
}

// Blocked implements sched.Source.
func (g *Group) Blocked() bool { return g.submitters.Len() > 0 }

// Changed implements sched.Source.
func (g *Group) Changed() {
	if g.runner != nil {
		g.retrying.Store(int64(g.call.Retrying()))
	}
	if g.Blocked() {
		g.admit()
	}
}
