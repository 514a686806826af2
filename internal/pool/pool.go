// Package pool runs items in the background: NewPool and NewKeyedPool.
package pool

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/line"
	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// A Pool has two places for items that wait. Nearly all go through a lock-free
// queue in the order accepted. Those that must not are in a heap under the
// mutex: ones with a priority, and ones whose key has come free.
type Pool[T any] struct {
	// Read for every item, and seldom written.
	fn       func(context.Context, T) error
	failed   func(T, error)
	hash     func(T) uint64 // of the item's key; nil unless keyed
	detailed bool           // each item needs its details
	runner   *runner.Runner[job[T]]
	cancel   context.CancelCauseFunc
	awaited  atomic.Bool  // a submitter or a flush waits for items to finish; written under the mutex
	heapIs   atomic.Int32 // empty, behind or ahead of the queue; written under the mutex

	group     sched.Group
	scheduler sched.Scheduler

	// Guarded by the mutex.
	closed     bool
	rejected   uint64
	bypassed   uint64 // items accepted straight into the heap
	counts     counts
	limit      int // the one that until was worked out for
	heap       list.Heap[job[T]]
	lanes      map[*lane[T]]struct{} // those with parked items
	parked     int
	submitters line.Line[offer[T]]
	byKey      keyLines[T]
	flushes    flushes
	idlers     list.List[idler]
	closers    list.List[idler] // calls from failed, which wait only until all else waits for such calls
	dropped    list.Heap[dropped[T]]
	dropping   bool // a goroutine reports those
	reports    reports

	// Guarded by the tail's lock.
	until uint64 // the first ticket that Submit may not take without the mutex
	brisk bool   // there was much room the last time that was raised
	keys  keys[T]
	queue queue.Queue[entry[T]]
}

const (
	empty = iota
	behind
	ahead
)

// An entry is an accepted item.
type entry[T any] struct {
	item    T
	lane    *lane[T] // nil unless keyed
	turn    uint64   // in its lane
	details *details // nil for most
}

type details struct {
	since    time.Duration
	values   context.Context
	priority int
}

// A job is an entry that has left the queue, or was never in it.
type job[T any] struct {
	entry[T]
	serial uint64 // its ticket, or bypass and how many bypassed the queue before it
}

const bypass = 1 << 63

// Init must come before any other use. hash is nil unless the pool is keyed.
func (p *Pool[T]) Init(fn func(context.Context, T) error, failed func(T, error), hash func(T) uint64, opts *sched.Options) {
	p.fn, p.failed, p.hash, p.detailed = fn, failed, hash, opts.Done != nil || opts.KeepValues
	var ctx context.Context
	ctx, p.cancel = context.WithCancelCause(context.Background())
	p.queue.Init()
	p.scheduler.Init(ctx)
	p.scheduler.DropLabels()
	p.group.Init(&p.scheduler, opts, p, ctx, ctx)
	p.runner = runner.New[job[T]](&p.group)
}

// Owns reports whether ctx belongs to one of the pool's tasks.
func (p *Pool[T]) Owns(ctx context.Context) bool { return p.group.Owns(ctx) }

// Resize fixes the limit.
func (p *Pool[T]) Resize(workers int) {
	p.group.Lock()
	defer p.group.Unlock()
	p.group.Resize(workers)
	p.group.Announce()
}

// SetPaused stops or resumes the starting of items, in a pool that is open.
func (p *Pool[T]) SetPaused(paused bool) {
	p.group.Lock()
	defer p.group.Unlock()
	p.group.SetPaused(paused && !p.closed)
	if paused {
		p.runner.Interrupt() // it is not to take a slot meanwhile
	}
}

// Stats returns a snapshot.
func (p *Pool[T]) Stats() task.Stats {
	p.group.Lock()
	defer p.group.Unlock()
	s := p.group.Stats(func() (uint64, uint64) {
		claimed := p.queue.Claimed()
		issued := p.queue.Issued()
		return issued + p.bypassed, issued - claimed + uint64(p.heap.Len()+p.parked)
	})
	s.Rejected = p.rejected
	return s
}

// Backlog implements sched.Source.
func (p *Pool[T]) Backlog() int { return max(p.queue.Len(), p.heap.Len()) }

// Blocked implements sched.Source.
func (p *Pool[T]) Blocked() bool { return p.submitters.Len() > 0 }

// Changed implements sched.Source.
func (p *Pool[T]) Changed() {
	if p.limit != p.group.Limit() {
		p.closeFastPath()
	}
	p.admit()
	if p.group.Active() == 0 {
		p.rest()
	}
	p.wakeIdlers(false)
	p.checkDeadlock()
}

// rest gives back what a burst took.
func (p *Pool[T]) rest() {
	p.submitters.Rest()
	p.group.Shed()
	if len(p.lanes) == 0 {
		p.lanes = nil
	}
	if p.hash != nil && p.heap.Len()+p.parked+p.group.Retrying() == 0 {
		ticket := p.queue.Lock()
		if p.keys.len > leastSweep && ticket == p.queue.Claimed() {
			p.keys = keys[T]{}
		}
		p.queue.Unlock(ticket)
	}
}

func (p *Pool[T]) push(rank int64, j job[T]) {
	if p.group.Halted() {
		p.drop(j, task.ErrClosed)
		return
	}
	p.heap.Push(rank, j)
	p.heapChanged()
	p.group.Staff()
}

func (p *Pool[T]) heapChanged() {
	state := int32(behind)
	if p.heap.Len() == 0 {
		state = empty
	} else if p.heap.Lowest() < list.Rank(0) {
		state = ahead
	}
	if state != p.heapIs.Load() {
		p.heapIs.Store(state)
	}
}
