package group

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/grain/grain/internal/sched"
)

func TestSubmittersGetInInOrderUntilTheGroupIsSealed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			g     Group
			opts  sched.Options
			order []int
		)
		opts.Workers, opts.Fixed, opts.Queue = 1, true, 1
		finish := make(chan struct{})
		numbered := func(i int) Func {
			return func(context.Context) error {
				<-finish
				order = append(order, i)
				return nil
			}
		}
		err := g.Run(t.Context(), &opts, func(ctx context.Context) error {
			defer close(finish)
			for i := range 5 {
				go func() {
					if open, err := g.Submit(ctx, numbered(i)); !open || err != nil {
						t.Errorf("Submit %d returned %t, %v", i, open, err)
					}
				}()
				synctest.Wait()
			}
			if g.Backlog() != 1 {
				t.Errorf("%d tasks are in a queue of 1", g.Backlog())
			}
			return nil
		})
		if err != nil || !slices.Equal(order, []int{0, 1, 2, 3, 4}) {
			t.Errorf("Run returned %v, and the tasks ran in the order %v", err, order)
		}
		if open, _ := g.Submit(t.Context(), numbered(5)); open || g.Go(numbered(6)) {
			t.Error("a group is still open after Run")
		}
	})
}
