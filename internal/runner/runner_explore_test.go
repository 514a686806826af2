//go:build explore

// Two paused items then hold back the next.
//explore:const MostRetrying = 2

package runner_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/explore"
)

var (
	background = context.Background()
	errTask    = errors.New("the task failed")
)

// occupy takes a slot of l, and returns what gives it back.
func occupy(l *grain.Limiter) (release func()) {
	var released explore.Counter
	explore.Setup(func() {
		go func() {
			explore.NoError(l.Do(background, func(context.Context) error { released.Await(1); return nil }))
		}()
		explore.Settle()
	})
	return func() { released.Add(1) }
}

// The slot or the start never comes, so a worker that misses the end waits for ever.
func TestTasksAtTheGateAreDroppedAndCounted(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		l := grain.NewLimiter(grain.Workers(1))
		defer occupy(l)()
		var last grain.Stats
		err := grain.Run(background, func(_ context.Context, g *grain.Group) error {
			for range 2 {
				g.Go(func(context.Context) error { explore.Assert(false, "a task ran without a slot"); return nil })
			}
			return errTask
		}, grain.Within(l), grain.Watch(time.Hour, func(s grain.Stats) { last = s }))
		explore.Assert(errors.Is(err, errTask) && last.Accepted == 2 && last.Failed == 2, "Run returned %v with %+v", err, last)
	})
}

// The second task never has to wait for its slot, so the failure must not drop it.
func TestTaskThatNeedNotWaitIsNotDropped(t *testing.T) {
	explore.Run(t, 2, 1000, func() {
		var ran explore.Counter
		err := grain.Run(background, func(_ context.Context, g *grain.Group) error {
			g.Go(func(context.Context) error { ran.Add(1); return nil })
			return errTask
		}, grain.Within(grain.NewLimiter(grain.Workers(1))))
		explore.Assert(errors.Is(err, errTask) && ran.Load() == 1, "Run returned %v after %d tasks", err, ran.Load())
	})
}

func TestUrgentItemInterruptsTheWaitOfALesserOne(t *testing.T) {
	explore.Run(t, 1, 1000, func() {
		l := grain.NewLimiter(grain.Workers(1))
		release := occupy(l)
		var turns explore.Counter
		inTurn := func(_ context.Context, turn int) error {
			explore.Assert(turns.Add(1) == turn, "turn %d came out of order", turn)
			return nil
		}
		p := grain.NewPool(inTurn, func(int, error) {}, grain.Within(l))
		explore.Setup(func() {
			go func() { explore.NoError(l.Do(background, func(ctx context.Context) error { return inTurn(ctx, 2) })) }()
			explore.Settle()
		})
		explore.NoError(errors.Join(p.Submit(grain.WithPriority(background, -1), 3), p.Submit(grain.WithPriority(background, 1), 1)))
		explore.Settle()
		explore.Setup(func() {
			release()
			explore.NoError(p.Close(background))
		})
	})
}
