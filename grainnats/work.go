package grainnats

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
)

// Work runs fn on the queue's items until ctx ends. Any number of calls, in any
// number of processes, share the items among them.
//
// The items run on a grain.Pool with opts, so by default it sizes itself.
// grain.Queue and grain.MaxWait have no effect: Work fetches only what it
// expects to start soon, and hands back what does not.
//
// An item is done when fn returns nil. One that fails, panics, cannot be decoded
// or kills its worker is tried again, and after its last attempt kept for
// [Queue.Failures].
//
// When ctx ends, Work stops fetching, hands back the items that have not
// started, waits for those that have, and returns an error that matches
// ctx.Err(). The context that fn gets has ctx's values but is never cancelled.
// Work rides out an outage for as long as the connection tries to reconnect. It
// ends in the same way, with the cause, if the connection is closed, the queue
// is deleted, or the server refuses to store a failure.
func (q *Queue[T]) Work(ctx context.Context, fn func(context.Context, T) error, opts ...grain.Option) error {
	require(fn != nil, "Work: the function is nil")
	w := &worker{
		store:   q.store,
		hand:    newHand(),
		suspect: make(chan struct{}, 1),
		lasting: context.WithoutCancel(ctx),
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
	w.pool = grain.NewPool(w.takeTurn, w.turnFailed, slices.Concat(opts, []grain.Option{grain.Queue(maxTurns)})...)

	err := w.work()
	if ctx.Err() != nil {
		err = ended(ctx)
	}
	return q.wrap("work on", err)
}

const (
	// staleAfter is how long a fetched item may wait before it is handed back.
	staleAfter = time.Second

	// maxTurns is more than the pool can come to hold, so it never refuses a turn.
	maxTurns = 1 << 24
)

// A worker is one call of Work.
type worker struct {
	*store
	task     func(context.Context, []byte) error
	pool     *grain.Pool[*turn]
	consumer jetstream.Consumer
	hand     *hand

	fetching context.Context // ends when no more items are to start
	stop     context.CancelCauseFunc
	lasting  context.Context // never ends: what has started is seen through

	suspect  chan struct{}            // held by the one item that runs alone
	lastDone atomic.Pointer[delivery] // the latest whose acknowledgement was not confirmed

	// These belong to the goroutine that fetches.
	doubtUntil time.Time // see inDoubt
	itemSize   int       // about the largest of late
}

// A turn is a place in the pool. It has an item once it has come up.
type turn struct{ item *delivery }

func (w *worker) work() (err error) {
	if w.consumer, err = w.findConsumer(); err != nil {
		_ = w.pool.Close(w.lasting) // it is empty
		return err
	}
	var keeper sync.WaitGroup
	finished := make(chan struct{})
	keeper.Go(func() { w.keep(finished) })

	w.stop(w.fetchUntilStopped())
	w.handBack(w.hand.releaseWaiting(0)...)
	_ = w.pool.Close(w.fetching) // as that has ended, this drops the queued turns and waits for the running
	close(finished)
	keeper.Wait()
	w.confirmDone()
	return context.Cause(w.fetching)
}

// keep tells the server that the items held are still in hand, and hands back
// those that do not start.
func (w *worker) keep(finished <-chan struct{}) {
	alive := time.NewTicker(w.consumer.CachedInfo().Config.AckWait / 4)
	defer alive.Stop()
	stale := time.NewTicker(staleAfter / 4)
	defer stale.Stop()
	for {
		select {
		case <-alive.C:
			w.hand.keepAlive()
		case <-stale.C:
			for _, d := range w.hand.releaseWaiting(staleAfter) {
				_ = d.msg.Nak() // waiting for the server here could starve keepAlive
			}
		case <-finished:
			return
		}
	}
}

// confirmDone waits until the server has caught up with the acknowledgements,
// by repeating the latest.
func (w *worker) confirmDone() {
	if d := w.lastDone.Swap(nil); d != nil {
		w.answerOnce(d, answerDone)
	}
}
