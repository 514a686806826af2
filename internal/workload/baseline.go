package workload

import (
	"context"
	"sync"
)

// The baselines are what a Go programmer writes without a library. They owe
// nothing to grain, and leave errors and panics to the function they are given.

// QueueLength is the room in a baseline's channel where nothing asks for another.
const QueueLength = 1024

// Split is the hand split: it cuts [0,n) into equal shares, runs each on a
// goroutine of its own, and waits. No share is empty.
func Split(parts, n int, share func(lo, hi int)) {
	var wg sync.WaitGroup
	for lo := 0; lo < n; parts-- {
		from, to := lo, lo+(n-lo-1)/parts+1
		wg.Add(1) // wg.Go would cost a second closure.
		go func() {
			defer wg.Done()
			share(from, to)
		}()
		lo = to
	}
	wg.Wait()
}

// A ChannelPool is workers that range over one channel.
type ChannelPool[T any] struct {
	queue   chan T
	workers sync.WaitGroup
}

// NewChannelPool starts workers that call do, on a channel with that much room.
func NewChannelPool[T any](workers, room int, do func(T)) *ChannelPool[T] {
	p := &ChannelPool[T]{queue: make(chan T, room)}
	work := func() {
		defer p.workers.Done()
		for item := range p.queue {
			do(item)
		}
	}
	p.workers.Add(workers)
	for range workers {
		go work()
	}
	return p
}

// Submit waits for room.
func (p *ChannelPool[T]) Submit(item T) { p.queue <- item }

// TrySubmit reports whether there was room.
func (p *ChannelPool[T]) TrySubmit(item T) bool {
	select {
	case p.queue <- item:
		return true
	default:
		return false
	}
}

// SubmitContext waits for room, or reports false if ctx ends first. While there
// is room it costs no more than Submit.
func (p *ChannelPool[T]) SubmitContext(ctx context.Context, item T) bool {
	if p.TrySubmit(item) {
		return true
	}
	select {
	case p.queue <- item:
		return true
	case <-ctx.Done():
		return false
	}
}

// Close waits for the workers to do what is queued. Nothing may be submitted
// during or after it.
func (p *ChannelPool[T]) Close() {
	close(p.queue)
	p.workers.Wait()
}

// A ShardedPool is workers with a channel each, so items with one key run in order.
type ShardedPool[T any] []*ChannelPool[T]

// NewShardedPool starts workers that call do, each on a channel with that much room.
func NewShardedPool[T any](workers, room int, do func(T)) ShardedPool[T] {
	p := make(ShardedPool[T], workers)
	for i := range p {
		p[i] = NewChannelPool(1, room, do)
	}
	return p
}

// Submit waits for room with the worker that serves key, which is not negative.
func (p ShardedPool[T]) Submit(key int, item T) { p[key%len(p)].Submit(item) }

// Close is as [ChannelPool.Close].
func (p ShardedPool[T]) Close() {
	for _, shard := range p {
		shard.Close()
	}
}

// A SemaphorePool starts a goroutine for each item, once a channel has room for its token.
type SemaphorePool[T any] struct {
	slots chan struct{}
	do    func(T)
}

// NewSemaphorePool calls do for at most limit items at once.
func NewSemaphorePool[T any](limit int, do func(T)) *SemaphorePool[T] {
	return &SemaphorePool[T]{make(chan struct{}, limit), do}
}

// Submit waits for a slot.
func (p *SemaphorePool[T]) Submit(item T) {
	p.slots <- struct{}{}
	go func() {
		p.do(item)
		<-p.slots
	}()
}

// Close is as [ChannelPool.Close].
func (p *SemaphorePool[T]) Close() {
	for range cap(p.slots) {
		p.slots <- struct{}{}
	}
}
