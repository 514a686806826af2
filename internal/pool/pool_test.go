package pool

import (
	"context"
	"errors"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
				if len(p.flushes.all)+p.idlers.Len() > 0 || p.awaited.Load() || insideFailed.Load() != 0 {
					t.Error("a call that has returned is still counted")
				}
				for goroutine := range reporters.Range {
					t.Errorf("%v is still known as a reporter", goroutine)
				}
			})
		})
	}
}

func TestWorkerDoesNotInheritTheLabelsOfWhoeverStartedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			p       Pool[int]
			profile strings.Builder
		)
		p.Init(func(context.Context, int) error {
			time.Sleep(time.Second) // until the submitter has put its labels away
			return pprof.Lookup("goroutine").WriteTo(&profile, 1)
		}, func(_ int, err error) { t.Error(err) }, nil, new(sched.Options))
		var err error
		pprof.Do(t.Context(), pprof.Labels("tenant", "first"), func(ctx context.Context) { err = p.Submit(ctx, 0, true) })
		if err = errors.Join(err, p.Close(t.Context())); err != nil || profile.Len() == 0 || strings.Contains(profile.String(), "tenant") {
			t.Errorf("got the error %v and the profile\n%s", err, &profile)
		}
	})
}
