package pool

import (
	"context"
	"math"

	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/task"
)

// Close refuses new items and runs what is queued, unless ctx ends first.
func (p *Pool[T]) Close(ctx context.Context) error {
	idlers := &p.idlers
	if p.isReporting() {
		idlers = &p.closers
	}
	defer p.runner.Lend(ctx).End(ctx)
	p.group.Lock()
	defer p.group.Unlock()
	p.closed = true
	p.closeFastPath()
	for p.submitters.Len() > 0 {
		p.answer(p.submitters.Front(), task.ErrClosed)
	}
	p.group.SetPaused(false)
	p.group.ExpectNoMore()
	err := p.idle(ctx, idlers)
	if err != nil && !p.group.Halted() {
		p.abort(err)
	}
	if idlers == &p.closers {
		_ = p.idle(context.Background(), idlers) // cannot fail
	} else {
		p.group.Wait()
	}
	return err
}

// abort cancels the running tasks, and drops all other items. One that is
// parked in its lane is dropped when its turn comes, so a key keeps its order.
func (p *Pool[T]) abort(cause error) {
	p.group.Halt() // first, so that no worker that the cancellation frees starts another item
	p.cancel(cause)
	for _, j := range p.runner.Drain() {
		p.drop(j.Item, j.Err)
	}
	for p.heap.Len() > 0 {
		p.drop(p.heap.Pop(), task.ErrClosed)
	}
	p.heapChanged()
	p.sortQueue(new(queue.Reader[entry[T]]), math.MaxInt)
}

// A dropped job is on its way to failed.
type dropped[T any] struct {
	job job[T]
	err error
}

// drop has a goroutine report j. The caller's will not do: it holds the mutex, and may be guarding a task.
func (p *Pool[T]) drop(j job[T], err error) {
	p.dropped.Push(int64(j.serial^bypass), dropped[T]{j, err})
	p.startDropping()
}

func (p *Pool[T]) startDropping() {
	if p.dropping || p.dropped.Len() == 0 {
		return
	}
	p.dropping = true
	me := &worker[T]{Pool: p, w: p.group.Join()}
	go func() {
		defer me.w.Leave()
		defer me.leave()
		defer func() { // failed may have called Goexit
			p.group.Lock()
			defer p.group.Unlock()
			p.dropping = false
			p.startDropping()
		}()
		p.group.Label()
		for d, ok := p.nextDropped(); ok; d, ok = p.nextDropped() {
			me.Finish(d.job, d.err)
		}
	}()
}

func (p *Pool[T]) nextDropped() (d dropped[T], ok bool) {
	p.group.Lock()
	defer p.group.Unlock()
	if ok = p.dropped.Len() > 0; ok {
		d = p.dropped.Pop()
	}
	return d, ok
}
