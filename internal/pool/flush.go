package pool

import (
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/task"
)

var errWaitsForItself = errors.New("grain: Flush or Idle was called from the pool's failed function, and would wait for itself")

// A flush waits for the items that were unfinished when it began.
type flush struct {
	issued, bypassed uint64        // the serials that it waits for are below these
	left             uint64        // unfinished items that no earlier flush waits for
	done             notify.Signal // nil once it has given up
	over             bool
}

// flushes are in the order begun, and so end in that order.
type flushes struct {
	all     []*flush
	left    uint64 // summed over all
	givenUp int
}

// Flush waits for the items accepted before it.
func (p *Pool[T]) Flush(ctx context.Context) error {
	if p.isReporting() {
		return errWaitsForItself
	}
	defer p.runner.Lend(ctx).End(ctx)
	f, fs := &flush{done: notify.NewSignal()}, &p.flushes
	p.group.Lock()
	defer p.group.Unlock()
	fs.all = append(fs.all, f)
	p.updateAwaited()
	// With the tail locked, no later item can be among those counted.
	f.issued, f.bypassed = p.queue.Lock(), p.bypassed
	p.recount()
	f.left = p.unfinished(f.issued) - fs.left
	fs.left += f.left
	p.queue.Unlock(f.issued)
	if fs.release(); !f.over {
		done := f.done
		p.group.Unlock()
		done.Park(ctx.Done(), notify.Forever)
		p.group.Lock()
	}
	defer p.updateAwaited()
	if f.over {
		return nil
	}
	fs.giveUp(f)
	return task.ContextError(ctx)
}

func (fs *flushes) finished(serial uint64) {
	first := sort.Search(len(fs.all), func(i int) bool {
		return serial < fs.all[i].issued || serial >= bypass && serial-bypass < fs.all[i].bypassed
	})
	if first < len(fs.all) {
		fs.all[first].left--
		fs.left--
		fs.release()
	}
}

func (fs *flushes) release() {
	for len(fs.all) > 0 && fs.all[0].left == 0 {
		f := queue.Take(&fs.all[0])
		if fs.all, f.over = fs.all[1:], true; f.done == nil {
			fs.givenUp--
		}
		f.done.Send()
	}
}

// giveUp leaves f's items to the flush after it, once there are enough such flushes to be worth a pass.
func (fs *flushes) giveUp(f *flush) {
	f.done = nil
	if fs.givenUp++; 2*fs.givenUp < len(fs.all) {
		return
	}
	var carried uint64
	fs.all = slices.DeleteFunc(fs.all, func(f *flush) bool {
		if f.left, carried = f.left+carried, 0; f.done == nil {
			carried = f.left
		}
		return f.done == nil
	})
	fs.left, fs.givenUp = fs.left-carried, 0
}

// An idler waits until no item is unfinished.
type idler struct {
	done notify.Signal
	node list.Node[idler]
}

// Idle waits until no item is unfinished.
func (p *Pool[T]) Idle(ctx context.Context) error {
	if p.isReporting() {
		return errWaitsForItself
	}
	defer p.runner.Lend(ctx).End(ctx)
	p.group.Lock()
	defer p.group.Unlock()
	return p.idle(ctx, &p.idlers)
}

func (p *Pool[T]) idle(ctx context.Context, among *list.List[idler]) error {
	i := &idler{done: notify.NewSignal()}
	among.PushBack(&i.node, i)
	if p.wakeIdlers(false); i.node.Listed() {
		p.group.Unlock()
		i.done.Park(ctx.Done(), notify.Forever)
		p.group.Lock()
		p.wakeIdlers(i.node.Listed())
	}
	if !i.node.Listed() {
		return nil
	}
	i.node.Remove()
	return task.ContextError(ctx)
}

// wakeIdlers follows each worker that leaves, and each report that begins. It
// adds up the workers' counts only after the last of them, unless told to.
func (p *Pool[T]) wakeIdlers(count bool) {
	if p.idlers.Len()+p.closers.Len() == 0 && !p.closed {
		return
	}
	// Read in this order, an item that races with the reads counts as unfinished.
	idle := (count || p.group.Active() == 0) && p.Backlog() == 0 && p.group.Tally().Finished() == p.queue.Issued()+p.bypassed
	if idle {
		wakeAll(&p.idlers)
	}
	if idle || p.reports.running >= p.group.Active() && !p.canStart() {
		wakeAll(&p.closers)
	}
	if idle && p.closed {
		p.cancel(task.ErrClosed)
	}
}

func wakeAll(idlers *list.List[idler]) {
	for i := range idlers.All() {
		i.node.Remove()
		i.done.Send()
	}
}

// canStart reports whether an item will get a worker although none of the present ones moves on.
func (p *Pool[T]) canStart() bool {
	return p.group.HasRoom() && !p.group.Halted() && p.Backlog()+p.group.Retrying() > 0
}
