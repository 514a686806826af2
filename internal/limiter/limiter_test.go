package limiter

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/internal/notify"
	"github.com/grain/grain/internal/sizing"
	"github.com/grain/grain/internal/task"
)

func TestWaitersGoByPriorityAndThenByAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limiter
		l.Init(&Options{Options: sizing.Options{Workers: 1, Fixed: true}, Queue: -1, MaxWait: notify.Forever})
		held, err := l.Acquire(t.Context(), t.Context(), new(Client), 0, true)
		if err != nil {
			t.Fatal(err)
		}
		var order []int
		for i, priority := range []int{0, 1, 0, 1} {
			go func() {
				_ = l.Do(task.WithPriority(t.Context(), priority), 1, func(context.Context) error {
					order = append(order, i)
					return nil
				})
			}()
			synctest.Wait()
		}
		if got, want := l.Stats(), (task.Stats{Limit: 1, Running: 1, Queued: 4, Accepted: 1}); got != want {
			t.Errorf("while they wait: %+v, want %+v", got, want)
		}
		held.Release(task.ErrFull)
		synctest.Wait()
		if want := []int{1, 3, 0, 2}; !slices.Equal(order, want) {
			t.Errorf("they ran in the order %v, want %v", order, want)
		}
		if got, want := l.Stats(), (task.Stats{Limit: 1, Accepted: 5, Succeeded: 4, Failed: 1}); got != want {
			t.Errorf("at rest: %+v, want %+v", got, want)
		}
	})
}

func TestInnerCallBorrowsAlthoughASlotIsFree(t *testing.T) {
	var l Limiter
	l.Init(&Options{Options: sizing.Options{Workers: 2, Fixed: true}, Queue: -1, MaxWait: notify.Forever})
	var running int
	err := l.Do(t.Context(), 1, func(ctx context.Context) error {
		return l.Do(ctx, 1, func(context.Context) error {
			running = l.Stats().Running
			return nil
		})
	})
	if err != nil || running != 1 {
		t.Errorf("got %v with %d slots in use, want 1", err, running)
	}
}

func TestCallerThatOvertakesAndFitsNeedNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limiter
		l.Init(&Options{Options: sizing.Options{Workers: 2, Fixed: true}, Queue: 1, MaxWait: notify.Forever})
		do := func(priority, slots int, d time.Duration) {
			if err := l.Do(task.WithPriority(t.Context(), priority), slots, func(context.Context) error {
				time.Sleep(d)
				return nil
			}); err != nil {
				t.Errorf("a call for %d slots got %v", slots, err)
			}
		}
		for _, slots := range []int{1, 2} {
			go do(0, slots, time.Second)
			synctest.Wait()
		}
		do(1, 1, time.Minute) // must not take the place of the one that waits
		time.Sleep(time.Minute)
	})
}

func TestRefusedCallersRaiseALimitWhoseTasksHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limiter
		l.Init(&Options{Options: sizing.Options{Workers: 2}})
		hung, err := l.Acquire(t.Context(), t.Context(), new(Client), 0, true)
		if err != nil {
			t.Fatal(err)
		}
		defer hung.Release(nil)
		hung.Overloaded()
		for _, want := range []error{task.ErrFull, nil} {
			if err := l.Do(t.Context(), 1, func(context.Context) error { return nil }); !errors.Is(err, want) {
				t.Fatalf("Do returned %v, want %v", err, want)
			}
			time.Sleep(3 * time.Second)
		}
	})
}

func TestTasksThatNeedOnlyATokenStillFollowGOMAXPROCS(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	var l Limiter
	l.Init(&Options{Queue: -1, MaxWait: notify.Forever})
	runtime.GOMAXPROCS(2)
	for range manyBack / oneSuccess {
		if err := l.Do(t.Context(), 1, func(context.Context) error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if procs := l.evidence.gate.Procs(); procs != 2 {
		t.Errorf("the limiter counts on %d processors", procs)
	}
}
