package pool

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/grain/grain/internal/sched"
	"github.com/grain/grain/internal/task"
)

func TestClosedPoolLeavesNothingBehind(t *testing.T) {
	for name, opts := range map[string]*sched.Options{"plain": {}, "with a runner": {KeepValues: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var (
					p     Pool[int]
					tasks context.Context
				)
				ended, cancel := context.WithCancel(t.Context())
				cancel()
				opts.Workers, opts.Fixed, opts.Queue = 1, true, 1
				p.Init(func(ctx context.Context, _ int) error {
					tasks = ctx
					return task.ErrFull
				}, func(int, error) {}, nil, opts)
				err := errors.Join(p.Submit(t.Context(), 0, true), p.Flush(t.Context()))
				synctest.Wait()
				if err := errors.Join(err, p.Close(ended)); err != nil {
					t.Fatal(err)
				}
				if tasks.Err() == nil {
					t.Error("the tasks' context lives on")
				}
				if p.flushes.Len()+p.idlers.Len() > 0 || p.awaited.Load() || insideFailed.Load() != 0 {
					t.Error("a call that has returned is still counted")
				}
				for goroutine := range reporters.Range {
					t.Errorf("%v is still known as a reporter", goroutine)
				}
			})
		})
	}
}
