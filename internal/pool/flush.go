package pool

import (
	"context"
	"errors"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

var errWaitsForItself = errors.New("grain: Flush or Idle was called from the pool's failed function, and would wait for itself")

// A flush waits for the items that were unfinished when it began.
type flush struct {
	issued, bypassed uint64   // the serials that it waits for are below these
	left             uint64   // items still to finish
	counted          []uint64 // by worker ID: how many that worker had finished at the start
	done             notify.Signal
	node             list.Node[flush]
}

// Flush waits for the items accepted before it.
func (p *Pool[T]) Flush(ctx context.Context) error {
	if p.isReporting() {
		return errWaitsForItself
	}
	f := &flush{done: notify.NewSignal()}
	p.group.Lock()
	defer p.group.Unlock()
	p.flushes.PushBack(&f.node, f)
	// From here on workers announce what they finish. An item may be both
	// counted below and announced; counted tells the two apart.
	p.updateAwaited()
	// With the tail locked, no later item can be among those counted.
	f.issued, f.bypassed = p.queue.Lock(), p.bypassed
	f.left = f.issued + f.bypassed
	for _, w := range p.group.Workers() {
		finished := w.Finished()
		f.counted = append(f.counted, finished)
		f.left -= finished
	}
	p.queue.Unlock(f.issued)
	if f.left > 0 {
		p.group.Unlock()
		f.done.Park(ctx.Done(), notify.Forever)
		p.group.Lock()
	}
	f.node.Remove()
	p.updateAwaited()
	if f.left == 0 {
		return nil
	}
	return task.ContextError(ctx)
}

func (p *Pool[T]) countForFlushes(w *sched.Worker, serial uint64) {
	for f := range p.flushes.All() {
		earlier := serial < f.issued || serial >= bypass && serial-bypass < f.bypassed
		if !earlier || w.ID() < len(f.counted) && w.Finished() == f.counted[w.ID()] {
			continue
		}
		if f.left--; f.left == 0 {
			f.done.Send()
		}
	}
}

// An idler waits until no item is unfinished.
type idler struct {
	reporter bool // it is a call from failed, and waits only until all else waits for such calls
	done     notify.Signal
	node     list.Node[idler]
}

// Idle waits until no item is unfinished.
func (p *Pool[T]) Idle(ctx context.Context) error {
	if p.isReporting() {
		return errWaitsForItself
	}
	p.group.Lock()
	defer p.group.Unlock()
	return p.idle(ctx, false)
}

func (p *Pool[T]) idle(ctx context.Context, reporter bool) error {
	i := &idler{reporter: reporter, done: notify.NewSignal()}
	p.idlers.PushBack(&i.node, i)
	if p.wakeIdlers(); i.node.Listed() {
		p.group.Unlock()
		i.done.Park(ctx.Done(), notify.Forever)
		p.group.Lock()
		p.wakeIdlers()
	}
	if !i.node.Listed() {
		return nil
	}
	i.node.Remove()
	return task.ContextError(ctx)
}

// wakeIdlers follows each worker that leaves, as the last item's does, and each report that begins.
func (p *Pool[T]) wakeIdlers() {
	if p.idlers.Len() == 0 && !p.closed {
		return
	}
	// Read in this order, an item that races with the reads counts as unfinished.
	idle := p.Backlog() == 0 && p.group.Tally().Finished() == p.queue.Issued()+p.bypassed
	stalled := p.reports.running >= p.group.Active() && !p.canStart()
	for i := range p.idlers.All() {
		if idle || i.reporter && stalled {
			i.node.Remove()
			i.done.Send()
		}
	}
	if idle && p.closed {
		p.cancel(task.ErrClosed)
	}
}

// canStart reports whether an item will get a worker although none of the present ones moves on.
func (p *Pool[T]) canStart() bool {
	return p.group.HasRoom() && !p.group.Halted() && p.Backlog()+p.group.Retrying() > 0
}
