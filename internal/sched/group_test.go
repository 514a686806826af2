package sched_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/grain/grain/internal/queue"
	"github.com/grain/grain/internal/sched"
)

// blocking is the least Source: a queue of tasks, each of which ends when told to.
type blocking struct {
	sched.Group
	tasks   queue.Queue[struct{}]
	finish  chan struct{}
	running atomic.Int32
}

func newBlocking(workers, tasks int) *blocking {
	b, ctx := &blocking{finish: make(chan struct{})}, context.Background()
	opts, scheduler := new(sched.Options), new(sched.Scheduler)
	opts.Workers, opts.Fixed = workers, true
	scheduler.Init(ctx)
	b.tasks.Init()
	b.Init(scheduler, opts, b, ctx, ctx)
	for ticket := range uint64(tasks) {
		b.tasks.Slot(ticket)
		b.tasks.Publish(ticket)
	}
	return b
}

func (b *blocking) Work(w *sched.Worker) {
	var r queue.Reader[struct{}]
	for {
		if slot, _ := sched.Claim(w, &b.tasks, &r); slot == nil {
			return
		}
		b.running.Add(1)
		<-b.finish
		b.running.Add(-1)
		w.Succeeded()
	}
}

func (b *blocking) Backlog() int  { return b.tasks.Len() }
func (b *blocking) Blocked() bool { return false }
func (b *blocking) Changed()      {}

func TestWorkersFollowTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBlocking(2, 10)
		for _, step := range []struct {
			name            string
			do              func()
			finish, running int
		}{
			{"Staff", b.Staff, 0, 2},
			{"a higher limit", func() { b.Resize(4) }, 0, 4},
			{"a lower limit", func() { b.Resize(2) }, 1, 3},
			{"the surplus has left", func() {}, 2, 2},
			{"a pause", func() { b.SetPaused(true) }, 2, 0},
			{"its end", func() { b.SetPaused(false) }, 0, 2},
			{"Halt", b.Halt, 2, 0},
		} {
			b.Lock()
			step.do()
			b.Unlock()
			for range step.finish {
				synctest.Wait()
				b.finish <- struct{}{}
			}
			if synctest.Wait(); int(b.running.Load()) != step.running {
				t.Fatalf("%s: %d tasks run, want %d", step.name, b.running.Load(), step.running)
			}
		}
		b.Lock()
		defer b.Unlock()
		b.Wait()
		if ran := b.Tally().Succeeded; ran != 7 || b.Backlog() != 3 || len(b.Workers()) != 4 {
			t.Errorf("%d tasks ran on %d workers and %d are left; want 7, 4 and 3", ran, len(b.Workers()), b.Backlog())
		}
	})
}
