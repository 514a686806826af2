package pool

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/internal/sched"
)

func TestOnlyKeysWithNoItemsAreForgotten(t *testing.T) {
	var k keys[int]
	busy, _ := k.issue(0)
	for hash := range uint64(10 * leastSweep) {
		lane, _ := k.issue(1 + hash)
		lane.state.Add(oneTurn)
	}
	if k.len > leastSweep {
		t.Errorf("%d keys are remembered, want %d at most", k.len, leastSweep)
	}
	if lane, turn := k.issue(0); lane != busy || turn != 1 {
		t.Errorf("the busy key's second item has turn %d, in the same lane: %t", turn, lane == busy)
	}
}

func TestFreeKeyGoesBeforeOneThatComesFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			p     Pool[uint64]
			opts  sched.Options
			order []uint64
			err   error
		)
		opts.Workers, opts.Fixed, opts.Queue = 1, true, 2
		p.Init(func(_ context.Context, key uint64) error {
			time.Sleep(time.Second)
			order = append(order, key)
			return nil
		}, func(_ uint64, err error) { t.Error(err) }, func(key uint64) uint64 { return key }, &opts)
		for _, key := range []uint64{1, 1, 2} {
			err = errors.Join(err, p.Submit(t.Context(), key, false))
			synctest.Wait()
		}
		if err = errors.Join(err, p.Close(t.Context())); err != nil || !slices.Equal(order, []uint64{1, 2, 1}) {
			t.Errorf("got the error %v and the order %v, want [1 2 1]", err, order)
		}
	})
}
