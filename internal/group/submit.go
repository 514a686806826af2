package group

import (
	"context"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/task"
)

const defaultQueue = 1024

// A submitter is a call of Submit that waits for room. Whoever makes room queues
// its task for it, so submitters get in in order.
type submitter struct {
	fn       Func
	node     list.Node[submitter]
	admitted notify.Signal
}

// Submit is Go once there is room. It reports false if Run has returned.
func (g *Group) Submit(ctx context.Context, fn Func) (open bool, err error) {
	ticket := g.tasks.Lock()
	sealed := g.sealed
	g.tasks.Unlock(ticket)
	if err := g.ended(ctx); err != nil || sealed {
		return !sealed, err
	}
	if !g.awaited.Load() && g.offer(fn, false) {
		if g.call.NeedsStaff() {
			g.call.LockAndStaff()
		}
		return true, nil
	}
	if g.call.Owns(ctx) { // all workers could be waiting here
		return g.Go(fn), nil
	}
	return true, g.wait(ctx, fn)
}

func (g *Group) ended(ctx context.Context) error {
	if err := task.ContextError(ctx); err != nil {
		return err
	}
	return task.ContextError(&g.scope)
}

// offer queues fn if there is room. With no queue at all, there is room only
// for a task that finds a worker free.
func (g *Group) offer(fn Func, workerFree bool) bool {
	bound := uint64(defaultQueue)
	if n := g.call.Options().Queue; n >= 0 {
		bound = uint64(n)
	}
	if workerFree {
		bound = max(bound, 1)
	}
	ticket, retrying := g.tasks.Lock(), uint64(g.retrying.Load())
	if ticket-g.claimed+retrying >= bound {
		g.claimed = g.tasks.Claimed()
	}
	if g.sealed || ticket-g.claimed+retrying >= bound {
		g.tasks.Unlock(ticket)
		return false
	}
	g.push(ticket, fn)
	return true
}

func (g *Group) wait(ctx context.Context, fn Func) error {
	c, s := &g.call, &submitter{fn: fn, admitted: notify.NewSignal()}
	c.Lock()
	defer c.Unlock()
	g.submitters.PushBack(&s.node, s)
	// Workers claim and then read awaited, so a claim is either seen here or followed by admit.
	g.awaited.Store(true)
	g.admit()
	if s.node.Listed() {
		c.Staff()
		c.Unlock()
		s.admitted.ParkOn(ctx.Done(), g.scope.Done())
		c.Lock()
	}
	if !s.node.Listed() {
		return nil
	}
	s.node.Remove()
	g.admit()
	return g.ended(ctx)
}

func (g *Group) madeRoom() {
	if g.awaited.Load() {
		g.lockAndAdmit()
	}
}

func (g *Group) lockAndAdmit() {
	g.call.Lock()
	defer g.call.Unlock()
	g.admit()
}

func (g *Group) admit() {
	for s := g.submitters.Front(); s != nil; s = g.submitters.Front() {
		if g.scope.Err() != nil || !g.offer(s.fn, g.call.Active() < g.call.Limit()) {
			return
		}
		s.node.Remove()
		s.admitted.Send()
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
