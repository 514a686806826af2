package loop

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/runner"
	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

// ordered feeds a Runner with a loop's indexes, one by one.
type ordered struct {
	*shared
	runner   *runner.Runner[uint64]
	called   time.Duration
	priority int
	choked   atomic.Bool // too many items are between attempts; written under the mutex
	next     atomic.Uint64
}

func newOrdered(s *shared, r *runner.Runner[uint64]) *ordered {
	return &ordered{shared: s, runner: r, called: notify.Now(), priority: task.Priority(&s.loop.scope)}
}

func (o *ordered) work(w *sched.Worker) {
	o.Guard(func() { o.runner.Work(w, feed{o, w}) })
}

func (o *ordered) backlog() int {
	if o.choked.Load() {
		return 0
	}
	return int(min(o.n-o.next.Load(), math.MaxInt32))
}

func (o *ordered) changed() {
	if choked := o.Retrying() >= runner.MostRetrying; choked != o.choked.Load() {
		o.choked.Store(choked)
	}
}

type feed struct {
	*ordered
	w *sched.Worker
}

func (f feed) Peek() (int, bool) { return f.priority, f.backlog() > 0 }

func (f feed) Take() (runner.Job[uint64], bool) {
	for i := f.next.Load(); i < f.n && !f.choked.Load(); i = f.next.Load() {
		if f.next.CompareAndSwap(i, i+1) {
			return runner.Job[uint64]{Item: i, Since: f.called, Priority: f.priority}, true
		}
	}
	return runner.Job[uint64]{}, false
}

func (f feed) Run(ctx context.Context, i uint64) error { return f.loop.body.run(ctx, int(i)) }

func (f feed) Fail(i uint64, err error, crashed bool) {
	if crashed {
		f.Crashed(err)
	} else {
		f.fail(i, err)
	}
}

func (f feed) Finish(_ uint64, err error) { f.w.Finish(err) }
