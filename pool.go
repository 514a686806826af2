package grain

import (
	"context"
	"sync/atomic"
)

const (
	defaultPoolQueue = 1024

	// worthRefilling is the shortest queue that a worker yields for, to have it topped up.
	worthRefilling = 64
)

// A Pool runs items in the background of a long-lived service. Every item that
// it accepts either succeeds or is reported to its failed function, exactly
// once. An idle pool has no goroutines.
//
// Tasks get the pool's own context, not the submitter's: an item must carry
// what it needs of its request. A caller that needs the result should use
// [Limiter.Do] instead.
type Pool[T any] struct{ pool pool[T] }

// pool is the feed behind a Pool.
type pool[T any] struct {
	// Read for every task, and seldom written.
	fn      func(context.Context, T) error
	failed  func(T, error)
	laneOf  func(T) *lane[T] // nil unless keyed
	cfg     *config
	cancel  context.CancelCauseFunc
	awaited atomic.Bool // a submitter or a flush waits for items to finish; written under mu

	crew

	// Guarded by mu.
	closed          bool
	rejected        uint64
	inLanes         uint64 // items accepted but not yet in ready
	knownFinished   uint64 // a lower bound, refreshed only when the pool looks full
	submitters      line[submitter[T]]
	spareSubmitters []*submitter[T]
	flushes         line[flush]
	busyLanes       line[lane[T]]

	express express
	ready   queue[entry[T]] // pushed under mu, or by the express way
}

// An entry is an accepted item that is free to start.
type entry[T any] struct {
	item T
	lane *lane[T]
}

// NewPool returns a pool that calls fn for each item.
//
// An item that does not succeed goes to failed, with its error, a
// [*PanicError], [ErrGoexit], or [ErrClosed] if it never ran; the pool lives
// on. Calls of failed may overlap, and a panic in it crashes the program.
func NewPool[T any](fn func(context.Context, T) error, failed func(T, error), opts ...Option) *Pool[T] {
	return newPool("NewPool", fn, failed, opts)
}

func newPool[T any](call string, fn func(context.Context, T) error, failed func(T, error), opts []Option) *Pool[T] {
	needFunc(call, "fn", fn == nil)
	needFunc(call, "failed", failed == nil)
	cfg := configure(call, formPool, opts)
	ctx, cancel := context.WithCancelCause(context.Background())
	public := &Pool[T]{pool[T]{fn: fn, failed: failed, cfg: cfg, cancel: cancel}}
	public.pool.init(ctx, &public.pool, cfg)
	public.pool.ready.init()
	return public
}

// Submit hands an item to the pool. The pool is full when it has as many
// unfinished items as its limit plus its [Queue]; then Submit waits, and ctx
// governs that wait only. With the context of one of the pool's own tasks it
// returns [ErrFull] where it would wait.
//
// An error means that the item was not accepted: [ErrClosed], ErrFull after
// [MaxWait], or that of ctx, even if ctx had ended before the call.
func (p *Pool[T]) Submit(ctx context.Context, item T) error {
	return p.pool.submit(ctx, item, true)
}

// TrySubmit is Submit without the wait: a full pool gives [ErrFull].
func (p *Pool[T]) TrySubmit(item T) error {
	return p.pool.submit(context.Background(), item, false)
}

// Flush waits until the items accepted before it have succeeded or been
// reported, or until ctx ends. It panics on the context of one of the pool's
// own tasks, which would wait for itself.
func (p *Pool[T]) Flush(ctx context.Context) error {
	p.pool.refuseOwnTask(ctx, "Pool.Flush")
	return p.pool.flush(ctx)
}

// Resize fixes the limit, as [Workers] does. Growing starts queued items at
// once, and shrinking interrupts nothing.
func (p *Pool[T]) Resize(workers int) {
	needSize("Pool.Resize", workers)
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	p.pool.governor.fix(workers)
}

// Close refuses new items, releases waiting submitters with [ErrClosed], and
// runs what is queued. If ctx ends first, it cancels the tasks' context, hands
// the queued items to failed, waits for the running ones, and returns ctx's
// error. It may be called again, and concurrently. It panics on the context of
// one of the pool's own tasks, which would wait for itself.
func (p *Pool[T]) Close(ctx context.Context) error {
	p.pool.refuseOwnTask(ctx, "Pool.Close")
	return p.pool.close(ctx)
}

// Stats returns a snapshot of the pool.
func (p *Pool[T]) Stats() Stats { return p.pool.stats() }

func (p *pool[T]) ownsTask(ctx context.Context) bool {
	return ctx.Value(crewKey{&p.crew}) != nil
}

func (p *pool[T]) refuseOwnTask(ctx context.Context, call string) {
	if p.ownsTask(ctx) {
		misuse(call, "called from one of the pool's own tasks, it would wait for itself")
	}
}

func (p *pool[T]) work(w *worker) {
	var (
		e      entry[T]
		r      reader[entry[T]]
		ticket uint64
		err    error
	)
	// Reports are made outside the guard, so that a panic in failed is not caught.
	defer func() {
		if err != nil { // the task called runtime.Goexit
			p.report(w, e, ticket, err)
		}
	}()
	for {
		guard(func() {
			for {
				var slot *entry[T]
				if slot, ticket = p.ready.claim(w, &r); slot == nil {
					return
				}
				e = moveOut(slot)
				if p.draining.Load() {
					err = ErrClosed
					return
				}
				if err = p.fn(w.taskContext(), e.item); err != nil {
					return
				}
				w.finish(true)
				if e.lane != nil || p.awaited.Load() {
					p.announce(w, e.lane, ticket)
				}
				w.yieldIfDue(ticket)
			}
		}, func(how crash) { err = how })
		if err == nil {
			return
		}
		p.report(w, e, ticket, moveOut(&err))
	}
}

// report hands an item to failed. Only then does it count as finished.
func (p *pool[T]) report(w *worker, e entry[T], ticket uint64, err error) {
	w.releaseSlot(false)
	defer func() {
		w.finish(false)
		if e.lane != nil || p.awaited.Load() {
			p.announce(w, e.lane, ticket)
		}
	}()
	p.failed(e.item, err)
}

// announce tells those who wait that w has finished an item.
func (p *pool[T]) announce(w *worker, l *lane[T], ticket uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	serial := ticket // without keys, items become ready in the order accepted
	if l != nil {
		serial = l.serial
		p.advance(l)
	}
	p.countForFlushes(w, serial)
	waiting := p.submitters.len
	if p.admitSubmitters(); p.submitters.len < waiting && p.backlog() >= worthRefilling {
		// The woken submitter may get no processor while workers compute. If the
		// queue ran dry first, they would leave and their threads would sleep.
		w.yieldAt = ticket + uint64(p.backlog())/4*3
	}
}

func (p *pool[T]) updateAwaited() {
	if awaited := p.submitters.len+p.flushes.len > 0; awaited != p.awaited.Load() {
		p.awaited.Store(awaited)
	}
}

func (p *pool[T]) backlog() int { return p.ready.waiting() }

func (p *pool[T]) progress() load {
	l := p.ready.progress(&p.crew)
	l.Queued += int(p.inLanes)
	l.Accepted, l.Rejected = l.Accepted+p.inLanes, p.rejected
	if p.room.Load() <= 0 && p.submitters.len > 0 {
		// Each of them may have any number of items to come.
		l.held = max(l.held, p.limit())
	}
	return l
}

func (p *pool[T]) limitChanged() {
	p.shutExpress()
	if p.admitSubmitters(); p.submitters.len > 0 {
		p.heldBack()
		p.admitSubmitters() // a limiter may have grown just before it was followed
	}
}
