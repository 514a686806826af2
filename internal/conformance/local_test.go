package conformance

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
)

// A tool is a value of a Local that notices when two tasks have it.
type tool struct {
	inUse atomic.Bool
	uses  int // not locked, so that the race detector checks the hand-over
}

func newTools() *grain.Local[*tool] { return grain.NewLocal(func() *tool { return new(tool) }) }

// using returns a task that holds its tool while it calls work.
func using(t *testing.T, tools *grain.Local[*tool], work task) task {
	return func(ctx context.Context, i int) error {
		mine := tools.Get(ctx)
		if mine.inUse.Swap(true) {
			t.Error("two running tasks have the same value")
		}
		defer mine.inUse.Store(false)
		mine.uses++
		err := work(ctx, i)
		derived, cancel := context.WithCancel(ctx)
		defer cancel()
		if tools.Get(ctx) != mine || tools.Get(derived) != mine {
			t.Error("the value changed during the task")
		}
		return err
	}
}

// inventory returns how many tools were made, and their uses in all.
func inventory(tools *grain.Local[*tool]) (made, uses int) {
	for v := range tools.All() {
		made++
		uses += v.uses
	}
	return made, uses
}

func TestLocalValuesAreExclusiveAndPassToLaterCalls(t *testing.T) {
	eachVariant(t, bubble, anyForm, func(t *testing.T, f sized) {
		const calls = 4
		tools := newTools()
		n := 3 * f.ceiling
		for range calls {
			wantErr(t, f.run(t.Context(), n, using(t, tools, new(gauge).sleeper(time.Millisecond))), nil)
		}
		made, uses := inventory(tools)
		wantEqual(t, "uses of all values", uses, calls*n)
		wantAtMost(t, "values made", made, 2*f.ceiling)
	})
}

func TestLocalIsSharedByConcurrentAndNestedCalls(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		tools := newTools()
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() {
				err := f.run(t.Context(), 4, using(t, tools, func(ctx context.Context, _ int) error {
					return f.run(ctx, 4, using(t, tools, new(gauge).sleeper(time.Millisecond)), grain.Workers(2))
				}), grain.Workers(2))
				wantEqual(t, "error", err, nil)
			})
		}
		calls.Wait()
		_, uses := inventory(tools)
		wantEqual(t, "uses of all values", uses, 3*(4+4*4))
	})
}

func TestLocalValuesComeBackHoweverATaskEnds(t *testing.T) {
	eachForm(t, bubble, oneCall, func(t *testing.T, f form) {
		tools := newTools()
		for _, fail := range slices.Repeat([]func() error{boom, explode, goexit}, 3) {
			<-begin(func() error { return f.run(t.Context(), 3, using(t, tools, at(1, fail)), grain.Workers(1)) })
		}
		made, _ := inventory(tools)
		wantEqual(t, "values made", made, 1)
	})
}

func TestLocalsAreIndependent(t *testing.T) {
	eachForm(t, bubble, anyForm, func(t *testing.T, f form) {
		first, second := newTools(), newTools()
		wantErr(t, f.run(t.Context(), 20, using(t, first, using(t, second, new(gauge).sleeper(time.Millisecond)))), nil)
		for _, tools := range []*grain.Local[*tool]{first, second} {
			_, uses := inventory(tools)
			wantEqual(t, "uses of all values", uses, 20)
		}
	})
}

func TestLocalMakesValuesConcurrentlyAndOnlyOnDemand(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var dials gauge
		conns := grain.NewLocal(func() int {
			dials.hold(time.Second)
			return 0
		})
		wantErr(t, grain.For(t.Context(), 4, succeed), nil)
		wantEqual(t, "values made before any Get", len(slices.Collect(conns.All())), 0)
		err := grain.For(t.Context(), 4, func(ctx context.Context, _ int) error {
			conns.Get(ctx)
			return nil
		}, grain.Workers(4))
		wantErr(t, err, nil)
		wantEqual(t, "values being made at once", dials.most(), 4)
		for range conns.All() {
			break // All must stop when told, and leave the Local usable
		}
		wantEqual(t, "values made", len(slices.Collect(conns.All())), 4)
	})
}
