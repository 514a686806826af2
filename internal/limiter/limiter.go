// Package limiter is one limit shared by many callers. It knows nothing of
// workers: they call it, and it calls nobody.
package limiter

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/pace"
	"github.com/grain/grain/internal/sizing"
	"github.com/grain/grain/internal/task"
)

// Options is what a user has said about a limiter.
type Options struct {
	sizing.Options
	Rate    pace.Rate
	Queue   int           // below 0 for no bound
	MaxWait time.Duration // or notify.Forever
	Timeout time.Duration // or 0
	Done    func(waited, ran time.Duration, err error)
	Errors  task.Errors
}

// A Limiter hands out slots.
//
// While nobody waits, some free slots are put out as tokens, which a caller
// takes and returns with one atomic write each. Whoever takes the mutex first
// collects the tokens, so that the counts stand still, and puts them out again last.
type Limiter struct {
	opts   *Options
	owner  owner
	tokens atomic.Uint64

	mu     sync.Mutex
	limit  sizing.Limit
	used   int // slots taken or out as tokens
	skew   int // unfinished tasks, less used: a task may have many slots, or a lent one
	counts task.Stats

	// A waiter is in one of three lines, which are served in this order.
	paced   list.Queue[waiter] // need no slot, and wait only for the pace
	growing list.Queue[waiter] // have borrowed slots, and need more
	waiters list.Queue[waiter] // need free slots, or lent ones if those come first
	idle    int                // slots whose holders wait for the growing

	callers  int                // how many waiters are calls of Do
	victims  list.Queue[waiter] // those that a full queue may turn away, lowest and newest first
	spare    list.List[waiter]  // dropped when idle, as their channels may belong to a synctest bubble
	watchers list.List[Watcher]

	pace      pace.Pace
	paceTimer *time.Timer // set while a waiter waits only for the pace
	evidence  evidence
}

// The bits of Limiter.tokens.
const (
	freeTokens = 1<<24 - 1 // how many are out and not taken
	closed     = 1 << 24   // none may be taken, and one that comes back must be collected
	oneSuccess = 1 << 25   // the rest count the tasks that returned one
	manyBack   = 1 << 35   // time to collect that count, and to read GOMAXPROCS again
)

// Init must come before any other use.
func (l *Limiter) Init(opts *Options) {
	l.opts, l.pace.Rate = opts, opts.Rate
	l.owner.limiter = l
	l.initLimit()
	l.lock()
	l.unlock()
}

// Limit is how many slots there are.
func (l *Limiter) Limit() int { return l.limit.N() }

// Timeout is how long a task that holds a slot may take, or 0.
func (l *Limiter) Timeout() time.Duration { return l.opts.Timeout }

func (l *Limiter) lock() {
	l.mu.Lock()
	if l.tokens.Load() != closed {
		tokens := l.tokens.Swap(closed)
		l.used -= int(tokens & freeTokens)
		l.counts.Succeeded += tokens / oneSuccess
	}
}

func (l *Limiter) unlock() {
	l.dispatch()
	if out := l.tokenLimit() - l.used; out > 0 && l.lined()+l.watchers.Len() == 0 {
		l.used += out
		l.tokens.Add(uint64(out) - closed) // not Store: a token may have come back meanwhile
	}
	if l.limit.NeedsAnnouncer() {
		go func() {
			l.lock()
			l.announceAndUnlock()
		}()
	}
	l.mu.Unlock()
}

// announceAndUnlock tells the observer of changes of the limit, on a goroutine that its panic can do no harm to.
func (l *Limiter) announceAndUnlock() {
	defer l.unlock()
	if l.limit.Unannounced() {
		l.limit.Announce(l.lock, l.unlock)
	}
}

// tokenLimit is up to how many slots in use a task needs nothing but a slot.
func (l *Limiter) tokenLimit() int {
	switch {
	case l.opts.Rate.On() || l.opts.Done != nil:
		return 0
	case l.limit.Fixed():
		return min(l.limit.N(), freeTokens)
	}
	return min(l.evidence.untimed(&l.limit), freeTokens)
}

// Do runs fn on n slots.
func (l *Limiter) Do(ctx context.Context, n int, fn func(context.Context) error) (err error) {
	var s *Slot
	if outer := l.slotOf(ctx); n == 1 && outer == nil && ctx.Err() == nil && l.takeToken() {
		s = &Slot{Context: ctx, owner: &l.owner}
	} else if s, err = l.acquireSlowly(ctx, ctx, outer, request{slots: n, priority: task.Priority(ctx), patient: true}); err != nil {
		return err
	}
	if l.opts.Timeout > 0 || l.opts.Done != nil {
		return l.doWithOptions(s, fn)
	}
	err = task.ErrGoexit // or a panic, which is not ours to stop
	defer func() { s.Release(err) }()
	err = fn(s)
	return err
}

func (l *Limiter) doWithOptions(s *Slot, fn func(context.Context) error) (err error) {
	returned := false
	defer func() {
		if !returned {
			value := recover() // only to show it to the observer
			err = task.Crash(l.opts.Errors, value)
			if value != nil {
				defer panic(value)
			}
		}
		s.Release(err)
	}()
	var ctx context.Context = s
	if l.opts.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(s, l.opts.Timeout)
		defer cancel()
	}
	err = fn(ctx)
	returned = true
	return err
}

// Acquire takes a slot for a worker, which Queue and MaxWait do not bind. The
// slot's context derives from parent. The wait ends with ctx or the client's
// signal, and unless the worker is patient there is none.
func (l *Limiter) Acquire(ctx, parent context.Context, client *Client, priority int, patient bool) (*Slot, error) {
	outer := l.slotOf(parent)
	if outer != nil || !l.takeToken() {
		return l.acquireSlowly(ctx, parent, outer, request{slots: 1, priority: priority, client: client, patient: patient})
	}
	if client.owner.limiter == nil {
		client.owner = owner{l, client}
	}
	return &Slot{Context: parent, owner: &client.owner}, nil
}

func (l *Limiter) takeToken() bool {
	for tokens := l.tokens.Load(); tokens&closed == 0 && tokens&freeTokens > 0; tokens = l.tokens.Load() {
		if l.tokens.CompareAndSwap(tokens, tokens-1) {
			return true
		}
		notify.Spin()
	}
	return false
}

// Resize fixes the limit.
func (l *Limiter) Resize(n int) {
	l.lock()
	defer l.announceAndUnlock()
	l.changed(l.limit.Fix(n))
}

// Stats returns a snapshot.
func (l *Limiter) Stats() task.Stats {
	l.lock()
	defer l.unlock()
	l.refresh()
	l.dispatch()
	s := l.counts
	s.Limit, s.Running, s.Queued = l.limit.N(), l.used, l.lined()+l.paced.Len()
	s.Accepted = s.Finished() + uint64(l.used+l.skew)
	return s
}

// A Watcher is a producer whose room depends on the limit, and has run out.
type Watcher struct {
	signal notify.Signal
	node   list.Node[Watcher]
}

// Watch counts w as demand until Unwatch, and sends signal whenever the limit changes.
func (l *Limiter) Watch(w *Watcher, signal notify.Signal) {
	l.lock()
	defer l.unlock()
	w.signal = signal
	l.watchers.PushBack(&w.node, w)
	l.refresh()
}

// Unwatch ends Watch.
func (l *Limiter) Unwatch(w *Watcher) {
	l.lock()
	defer l.unlock()
	w.node.Remove()
}

func (l *Limiter) changed(changed bool) {
	if changed {
		for w := range l.watchers.All() {
			w.signal.Send()
		}
	}
}
