package pool

import (
	"cmp"
	"context"
	"slices"

	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// Close refuses new items and runs what is queued, unless ctx ends first.
func (p *Pool[T]) Close(ctx context.Context) error {
	reporter := p.isReporting()
	p.group.Lock()
	defer p.group.Unlock()
	p.closed = true
	p.closeFastPath()
	for s := range p.submitters.All() {
		p.answer(s, task.ErrClosed)
	}
	p.group.SetPaused(false)
	p.group.ExpectNoMore()
	err := p.idle(ctx, reporter)
	if err != nil && !p.group.Halted() {
		p.abort(err)
	}
	if reporter {
		_ = p.idle(context.Background(), true) // cannot fail
	} else {
		p.group.Wait()
	}
	return err
}

// abort cancels the running tasks, and has a goroutine report all other items.
func (p *Pool[T]) abort(cause error) {
	p.group.Halt() // first, so that no worker that the cancellation frees starts another item
	p.cancel(cause)
	dropped := p.runner.Drain()
	add := func(j job[T]) { dropped = append(dropped, sched.Job[job[T]]{Item: j, Err: task.ErrClosed}) }
	for p.heap.Len() > 0 {
		add(p.heap.Pop())
	}
	p.heapChanged()
	for l := range p.lanes {
		for ; l.parked.Len() > 0; p.parked-- {
			add(l.parked.Pop())
		}
		p.tidy(l)
	}
	var r queue.Reader[entry[T]]
	for p.queue.Refresh(&r) {
		if slot, ticket := p.queue.Claim(&r); slot != nil {
			add(job[T]{queue.Take(slot), ticket})
		}
	}
	slices.SortFunc(dropped, func(a, b sched.Job[job[T]]) int { return cmp.Compare(a.Item.serial, b.Item.serial) })
	p.dropAll(dropped)
}

// dropAll is called with the mutex held.
func (p *Pool[T]) dropAll(jobs []sched.Job[job[T]]) {
	me := &worker[T]{Pool: p, w: p.group.Join()}
	go func() {
		defer me.w.Leave()
		defer me.leave()
		defer func() {
			if len(jobs) > 0 { // failed has called Goexit
				p.group.Lock()
				defer p.group.Unlock()
				p.dropAll(jobs)
			}
		}()
		p.group.Label()
		for len(jobs) > 0 {
			j := queue.Take(&jobs[0])
			jobs = jobs[1:]
			me.drop(j.Item, j.Err)
		}
	}()
}
