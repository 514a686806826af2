package pool

import (
	"context"
	"math"
	"time"

	"github.com/grain/grain/internal/limiter"
	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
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
}

// A submitter is a call of Submit that waits for room. Whoever makes room
// accepts the item on its behalf, so submitters get in in order.
type submitter[T any] struct {
	offer    offer[T]
	place    int // higher goes first
	node     list.Node[submitter[T]]
	answered notify.Signal
	answer   error
	edge     edge // in use if it is called from a pool's failed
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
	return p.submitSlowly(ctx, offer[T]{entry[T]{item: item}, hash, priority}, mayWait)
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
	s := p.spare.Front()
	if s == nil {
		s = &submitter[T]{answered: notify.NewSignal()}
	}
	if s.offer, s.place = o, o.priority; from != nil {
		s.place = math.MaxInt // it holds a worker
	}
	p.submitters.Insert(&s.node, s, func(other *submitter[T]) bool { return s.place > other.place })
	// Workers count an item and then read awaited, so one that finishes now
	// is either seen here or announces itself.
	p.updateAwaited()
	p.closeFastPath()
	p.group.Refresh()
	p.admit()
	p.group.Staff()
	if s.node.Listed() && maxWait > 0 {
		if from != nil {
			s.edge.add(from.pool.waitsFor(), &p.reports.node, s.answered)
		}
		p.awaitAnswer(ctx, s, maxWait)
	}
	if s.node.Listed() {
		err := task.ContextError(ctx)
		if err == nil {
			err = task.ErrFull
		}
		p.answer(s, err)
	}
	s.answered.Clear()
	if p.group.Active() > 0 {
		p.spare.PushBack(&s.node, s)
	}
	return s.answer
}

func (p *Pool[T]) awaitAnswer(ctx context.Context, s *submitter[T], maxWait time.Duration) {
	var began time.Duration
	if maxWait != notify.Forever {
		began = notify.Now()
	}
	if l := p.group.Options().Within; l != nil {
		var watcher limiter.Watcher
		p.group.Unlock()
		l.Watch(&watcher, s.answered)
		p.group.Lock()
		defer func() {
			p.group.Unlock()
			l.Unwatch(&watcher)
			p.group.Lock()
		}()
		p.admit() // its limit may have grown just before
	}
	for left, woken := maxWait, true; woken && s.node.Listed() && !s.edge.refused(); p.admit() {
		p.group.Unlock()
		woken = s.answered.Park(ctx.Done(), left)
		p.group.Lock()
		if maxWait != notify.Forever {
			left = maxWait - (notify.Now() - began)
		}
	}
}

// answer ends a submitter's wait. A nil error says that its item has been accepted.
func (p *Pool[T]) answer(s *submitter[T], err error) {
	s.node.Remove()
	s.edge.remove()
	s.offer, s.answer = offer[T]{}, err
	if err != nil {
		p.rejected++
	}
	p.updateAwaited()
	s.answered.Send()
}

func (p *Pool[T]) updateAwaited() {
	if awaited := p.submitters.Len()+p.flushes.Len() > 0; awaited != p.awaited.Load() {
		p.awaited.Store(awaited)
	}
}

// admit accepts the items of waiting submitters for as long as there is room.
func (p *Pool[T]) admit() {
	for s := p.submitters.Front(); s != nil && p.enqueue(&s.offer, p.submitters.Len() == 1); s = p.submitters.Front() {
		p.answer(s, nil)
		p.group.Staff()
	}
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
	capacity := uint64(p.limit) + defaultQueue
	if n := p.group.Options().Queue; n >= 0 {
		capacity = min(uint64(p.limit)+uint64(n), bypass/2)
	}
	ticket := p.queue.Lock()
	if ticket+p.bypassed-p.finished >= capacity {
		p.finished = p.group.Tally().Finished()
	}
	unfinished := ticket + p.bypassed - p.finished
	if unfinished >= capacity {
		p.until, p.brisk = 0, false
		p.queue.Unlock(ticket)
		return false
	}
	room := capacity - unfinished - 1
	if o.details != nil {
		o.details.since = notify.Now()
	}
	if o.priority != 0 {
		p.until = 0
		p.queue.Unlock(ticket)
		p.heap.Push(rankOf(o.priority), job[T]{o.entry, bypass | p.bypassed})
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

// closeFastPath sends the next Submit to the mutex.
func (p *Pool[T]) closeFastPath() {
	ticket := p.queue.Lock()
	p.until, p.limit = 0, p.group.Limit()
	p.queue.Unlock(ticket)
}
