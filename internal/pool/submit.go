package pool

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/grain/grain/internal/line"
	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/task"
)

const (
	defaultQueue = 1024

	// briskRoom is the room, made during one spin, that shows tasks to be tiny.
	briskRoom = 16
)

// An offer is an item that has not been accepted yet.
type offer[T any] struct {
	entry[T]
	hash     uint64
	priority int

	// While it waits.
	edge    *edge // if it comes from a pool's failed
	keyNode list.Node[line.Submitter[offer[T]]]
}

// Submit hands an item to the pool. While there is known to be room and nobody
// waits, that takes two atomic writes and no mutex.
func (p *Pool[T]) Submit(ctx context.Context, item T, mayWait bool) error {
	var (
		hash     uint64
		priority int
	)
	if p.hash != nil {
		hash = p.hash(item)
	} else if task.Prioritized() {
		priority = task.Priority(ctx)
	}
	if !p.detailed && priority == 0 && ctx.Err() == nil {
		ticket, ok := p.queue.TryLock()
		if !ok {
			ticket = p.queue.Lock()
		}
		if ticket < p.until {
			slot := p.queue.Slot(ticket)
			if slot.item = item; p.hash != nil {
				slot.lane, slot.turn = p.keys.issue(hash)
			}
			p.queue.Publish(ticket)
			if p.runner != nil {
				p.runner.Arrived(0)
			}
			if p.group.NeedsStaff() {
				p.group.LockAndStaff()
			}
			return nil
		}
		brisk := p.brisk
		p.queue.Unlock(ticket)
		if brisk && mayWait {
			notify.Spin() // tiny tasks make room in less time than it takes to park and wake
		}
	}
	return p.submitSlowly(ctx, offer[T]{entry: entry[T]{item: item}, hash: hash, priority: priority}, mayWait)
}

func (p *Pool[T]) submitSlowly(ctx context.Context, o offer[T], mayWait bool) error {
	opts := p.group.Options()
	if p.detailed || o.priority != 0 {
		o.details = &details{priority: o.priority}
		if opts.KeepValues {
			o.details.values = ctx
		}
	}
	err := task.ContextError(ctx)
	p.group.Lock()
	if err == nil && !p.closed && p.submitters.Len() == 0 && p.accept(&o) {
		p.group.Unlock()
		return nil
	}
	p.group.Unlock()

	maxWait := opts.MaxWait
	if !mayWait || err != nil || p.Owns(ctx) {
		maxWait = 0
	}
	var from *reporter
	if maxWait > 0 {
		defer p.runner.Lend(ctx).End(ctx)
		if from = reporting(); from != nil {
			from.pool.blockReport(1)
			defer from.pool.blockReport(-1)
		}
	}
	p.group.Lock()
	defer p.group.Unlock()
	if p.closed {
		err = task.ErrClosed
	}
	if err != nil {
		p.rejected++
		return err
	}
	return p.wait(ctx, o, maxWait, from)
}

// wait lines the offer up, and gives up the mutex until it is accepted or turned away.
func (p *Pool[T]) wait(ctx context.Context, o offer[T], maxWait time.Duration, from *reporter) error {
	place := o.priority
	if from != nil {
		place, o.edge = math.MaxInt, new(edge) // it holds a worker
	}
	first := p.submitters.Front()
	s := p.submitters.Join(o, place)
	if p.hash != nil && first != nil {
		p.byKey.add(first)
		p.byKey.add(s)
	}
	// Workers count an item and then read awaited, so one that finishes now
	// is either seen here or announces itself.
	p.updateAwaited()
	p.closeFastPath()
	p.group.Refresh()
	p.admit()
	p.group.Staff()
	if s.Waiting() && maxWait > 0 {
		if from != nil {
			o.edge.add(from.pool.waitsFor(), &p.reports.node, s.Signal)
		}
		s.Await(&p.group, ctx.Done(), nil, maxWait, func() bool {
			p.admit()
			return !o.edge.refused()
		})
	}
	if s.Waiting() && p.keyIsFree(o.hash) { // other keys may only seem to need the workers
		var r queue.Reader[entry[T]]
		p.sortQueue(&r, p.group.Limit())
		p.queue.Leave(&r)
		p.admit()
	}
	if s.Waiting() {
		p.answer(s, cmp.Or(task.ContextError(ctx), task.ErrFull))
		p.admit()
	}
	err := p.submitters.Leave(s)
	if p.group.Active() == 0 {
		p.submitters.Rest()
	}
	return err
}

// answer ends a submitter's wait. A nil error says that its item has been accepted.
func (p *Pool[T]) answer(s *line.Submitter[offer[T]], err error) {
	s.Offer.edge.remove()
	p.byKey.remove(s)
	p.submitters.Answer(s, err)
	if err != nil {
		p.rejected++
	}
	p.updateAwaited()
}

// admit accepts the items of waiting submitters for as long as there is room.
func (p *Pool[T]) admit() {
	for s := p.submitters.Front(); s != nil && p.enqueue(&s.Offer, p.submitters.Len() == 1); s = p.submitters.Front() {
		p.answer(s, nil)
		p.group.Staff()
	}
	p.admitFreeKeys()
}

func (p *Pool[T]) accept(o *offer[T]) bool {
	if !p.enqueue(o, true) {
		return false
	}
	p.group.Staff()
	return true
}

// enqueue accepts the offer if there is room. If it is the last that waits, it opens the fast path.
func (p *Pool[T]) enqueue(o *offer[T], last bool) bool {
	p.limit = p.group.Limit()
	capacity, ticket := p.capacity(), p.queue.Lock()
	if p.unfinished(ticket) >= capacity {
		p.recount()
	}
	unfinished := p.unfinished(ticket)
	if unfinished >= capacity && (!p.workerIsFree(ticket) || !p.keys.free(o.hash)) {
		p.until, p.brisk = 0, false
		p.queue.Unlock(ticket)
		return false
	}
	room := capacity - min(unfinished+1, capacity)
	defer p.runner.Arrived(o.priority)
	if o.details != nil {
		o.details.since = notify.Now()
	}
	if o.priority != 0 {
		p.until = 0
		p.queue.Unlock(ticket)
		p.heap.Push(list.Rank(o.priority), job[T]{o.entry, bypass | p.bypassed})
		p.bypassed++
		p.heapChanged()
		return true
	}
	if last {
		p.until, p.brisk = ticket+1+room, room > briskRoom
	}
	if p.hash != nil {
		o.lane, o.turn = p.keys.issue(o.hash)
	}
	*p.queue.Slot(ticket) = o.entry
	p.queue.Publish(ticket)
	return true
}

func (p *Pool[T]) capacity() uint64 {
	if n := p.group.Options().Queue; n >= 0 {
		return min(uint64(p.limit)+uint64(n), bypass/2)
	}
	return uint64(p.limit) + defaultQueue
}

// closeFastPath sends the next Submit to the mutex.
func (p *Pool[T]) closeFastPath() {
	ticket := p.queue.Lock()
	p.until, p.limit = 0, p.group.Limit()
	p.queue.Unlock(ticket)
}
