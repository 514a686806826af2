package grainnats

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/task"
)

// Work runs fn on the queue's items until ctx ends. Any number of calls, in any
// number of processes, share the items. Each call runs them on a grain.Pool with
// opts, in which grain.Retry, Queue, MaxWait and KeepValues have no effect.
//
// An item is done when fn returns nil. If it fails, panics, cannot be decoded or
// kills its process, it is tried again as [Attempts] and [Backoff] say, and then
// kept for [Queue.Failures]. grain.Permanent, RetryAfter and Attempt work as in a
// pool. The context of fn has the values of ctx, and only grain.Timeout ends it.
//
// When ctx ends, Work returns unstarted items to the queue, waits for the running
// ones, and returns an error that matches ctx.Err(). Draining the connection
// does the same, and the error then matches nats.ErrConnectionDraining.
//
// Work goes on through a full store, and through an outage for as long as the
// connection tries to reconnect. It returns the cause if the connection is closed,
// the queue is deleted or damaged, or the server refuses a request for good.
func (q *Queue[T]) Work(ctx context.Context, fn func(context.Context, T) error, opts ...grain.Option) error {
	require(fn != nil, "Work: the function is nil")
	w := &worker{
		store:      q.store,
		prefetched: newPrefetch(),
		lasting:    context.WithoutCancel(ctx),
		task: func(ctx context.Context, data []byte) error {
			item, err := decode[T](data)
			if err != nil {
				return err
			}
			return fn(ctx, item)
		},
	}
	w.fetching, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	w.pool = grain.NewPool(w.runNext, w.failed, slices.Concat(opts, []grain.Option{grain.Queue(maxTokens)})...)

	err := w.work()
	return q.wrap("work on", cmp.Or(task.ContextError(ctx), err))
}

const (
	// staleAfter is how long a fetched item may wait before it is returned.
	staleAfter = time.Second

	// stopGrace is how long a worker that stops waits for items on their way to it.
	stopGrace = 3 * time.Second

	// maxTokens is more than the pool can come to hold, so it never refuses one.
	maxTokens = 1 << 24
)

// A worker is one call of Work.
type worker struct {
	*store
	task       func(context.Context, []byte) error
	pool       *grain.Pool[*token]
	prefetched *prefetch

	fetching context.Context // ends when no more items are to start
	stop     context.CancelCauseFunc
	pulling  context.Context // ends stopGrace later
	lasting  context.Context // never ends: what has started is seen through

	helpers    sync.WaitGroup
	lastDone   atomic.Pointer[delivery] // the latest whose acknowledgement was not confirmed
	warnedFull atomic.Bool

	// These belong to the goroutine that fetches.
	inspected time.Time
	consumer  jetstream.ConsumerConfig
	window    window
}

// A token is a place in the pool's queue. It has an item once it has come up.
type token struct {
	item    *delivery
	leave   func()        // releases what it holds of running
	timeout time.Duration // 0 for none
	err     error         // what the item returned
}

func (w *worker) work() error {
	draining := w.nc.StatusChanged(nats.DRAINING_SUBS)
	defer w.nc.RemoveStatusListener(draining)
	pulling, stopPulling := context.WithCancel(w.lasting)
	w.pulling = pulling
	defer w.helpers.Wait()
	defer stopPulling()
	w.helpers.Go(func() {
		select {
		case <-draining:
			w.stop(errDrained)
		case <-w.fetching.Done():
		}
		pause(w.pulling, stopGrace)
		stopPulling()
	})

	release, err := w.delayDrain(w.fetching)
	if err == nil {
		defer release()
		err = w.inspect()
	}
	if err != nil {
		w.stop(err)
		_ = w.pool.Close(w.lasting) // it is empty
		return context.Cause(w.fetching)
	}
	finished := make(chan struct{})
	ackWait, earlier := w.consumer.AckWait, w.nc.LastError()
	w.helpers.Go(func() { w.keep(ackWait, earlier, finished) })

	w.stop(w.fetchUntilStopped())
	w.requeue(w.prefetched.releaseWaiting(0)...)
	_ = w.pool.Close(w.fetching) // as that has ended, this drops the queued tokens and waits for the running
	close(finished)
	w.confirmDone()
	return context.Cause(w.fetching)
}

// keep tells the server that the items held are still in progress, and returns
// those that do not start. earlier is the connection's last error before it began.
func (w *worker) keep(ackWait time.Duration, earlier error, finished <-chan struct{}) {
	alive := time.NewTicker(ackWait / 4)
	defer alive.Stop()
	stale := time.NewTicker(staleAfter / 4)
	defer stale.Stop()
	for {
		select {
		case now := <-alive.C:
			w.prefetched.keepAlive()
			w.unsaved.expire(now)
		case <-stale.C:
			if items := w.prefetched.releaseWaiting(staleAfter); len(items) > 0 {
				w.helpers.Go(func() { w.requeue(items...) }) // waiting for the server here could starve keepAlive
			}
			if err := w.nc.LastError(); !errors.Is(err, earlier) && w.deniesAnswers(err) {
				w.stop(err)
			}
		case <-finished:
			return
		}
	}
}

// deniesAnswers reports whether err is the server's refusal of an answer to a
// delivery. Nothing waits for most of those, so the items would run for ever.
func (w *worker) deniesAnswers(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) &&
		strings.Contains(err.Error(), `"$JS.ACK.`) && strings.Contains(err.Error(), "."+w.name.itemStream()+".")
}

// confirmDone waits until the server has caught up with the acknowledgements,
// by repeating the latest.
func (w *worker) confirmDone() {
	if d := w.lastDone.Swap(nil); d != nil {
		w.answerBriefly(d, ack)
	}
}
