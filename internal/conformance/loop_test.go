package conformance

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/grain/grain"
)

func TestEmptyLoopReturnsNil(t *testing.T) {
	never := func(context.Context, int, int) (int, error) { return 1, errBoom }
	for _, ctx := range []context.Context{t.Context(), ended(t)} { // no work is left undone
		for _, n := range []int{0, -1, math.MinInt} {
			wantErr(t, grain.For(ctx, n, at(0, boom)), nil)
			wantErr(t, viaChunks(ctx, n, at(0, boom)), nil)
			sum, err := grain.Reduce(ctx, n, never, add)
			wantErr(t, err, nil)
			wantEqual(t, "sum", sum, 0)
		}
		out, err := grain.Map(ctx, nil, echo)
		wantErr(t, err, nil)
		wantEqual(t, "results", len(out), 0)
	}
}

type span struct{ lo, hi int }

// wantCover fails unless the spans, none of them empty, cover [0,n) in order.
func wantCover(t *testing.T, spans []span, n int) {
	t.Helper()
	next := 0
	for _, s := range spans {
		if s.lo != next || s.hi <= s.lo {
			t.Fatalf("range %v follows one that ends at %d", s, next)
		}
		next = s.hi
	}
	wantEqual(t, "end of the last range", next, n)
}

var loopLengths = []int{1, 2, 3, 63, 1000, 1_000_003, math.MaxInt32, math.MaxInt}

func TestChunksCoverTheLoop(t *testing.T) {
	for _, s := range sizes() {
		t.Run(s.name, func(t *testing.T) {
			for _, n := range loopLengths {
				var spans journal[span]
				err := grain.Chunks(t.Context(), n, func(_ context.Context, lo, hi int) error {
					spans.add(span{lo, hi})
					return nil
				}, s.options()...)
				wantErr(t, err, nil)
				wantCover(t, slices.SortedFunc(slices.Values(spans.list()), func(a, b span) int { return cmp.Compare(a.lo, b.lo) }), n)
			}
		})
	}
}

func TestChunksThatKeepGoingJoinErrorsInIndexOrder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const n = 1000
		var spans journal[span]
		err := grain.Chunks(t.Context(), n, func(_ context.Context, lo, hi int) error {
			time.Sleep(time.Duration(n-lo) * time.Millisecond)
			spans.add(span{lo, hi})
			return itemError(lo)
		}, grain.KeepGoing(), grain.Workers(4))
		ends := map[int]int{}
		for _, s := range spans.list() {
			ends[s.lo] = s.hi
		}
		var failed []span
		for _, err := range joined(err) {
			var lo itemError
			if errors.As(err, &lo) {
				failed = append(failed, span{int(lo), ends[int(lo)]})
			}
		}
		wantCover(t, failed, n)
	})
}

func TestReduceCutsByLengthAloneAndMergesInOrder(t *testing.T) {
	for _, n := range loopLengths {
		var first []span
		for _, s := range sizes() {
			spans, err := grain.Reduce(t.Context(), n, func(_ context.Context, lo, hi int) ([]span, error) {
				return []span{{lo, hi}}, nil
			}, func(a, b []span) []span { return append(a, b...) }, s.options()...)
			wantErr(t, err, nil)
			wantCover(t, spans, n)
			if first == nil {
				first = spans
			}
			wantSlice(t, "ranges with "+s.name, spans, first)
		}
	}
}

func TestReduceMergesOnlyWhatTasksReturned(t *testing.T) {
	least, err := grain.Reduce(t.Context(), 1000, func(_ context.Context, lo, _ int) (int, error) {
		return lo + 5, nil
	}, func(a, b int) int { return min(a, b) })
	wantErr(t, err, nil)
	wantEqual(t, "minimum, which a zero value would lower", least, 5)
}

func TestPanicInMergeReachesTheCaller(t *testing.T) {
	bubble(t, func(t *testing.T) {
		end := <-begin(func() error {
			_, err := grain.Reduce(t.Context(), 100_000, func(context.Context, int, int) (int, error) { return 0, nil },
				func(int, int) int { panic(errBoom) })
			return err
		})
		err, _ := end.panicked.(error)
		wantErr(t, err, errBoom)
	})
}

func TestLongestLoopStopsAtItsFirstError(t *testing.T) {
	for _, s := range sizes() {
		err := grain.For(t.Context(), math.MaxInt, func(_ context.Context, i int) error { return itemError(i) }, s.options()...)
		var item itemError
		if !errors.As(err, &item) || item < 0 {
			t.Fatalf("%s: error = %v, want that of an item", s.name, err)
		}
		wantIndex(t, err, int(item))
	}
}

func TestLoopWhoseItemsAllSucceededReturnsNilThoughCancelled(t *testing.T) {
	bubble(t, func(t *testing.T) {
		err := grain.For(expiring(t, time.Second), 3, new(gauge).sleeper(time.Minute), grain.Workers(3))
		wantErr(t, err, nil)
	})
}

func TestMapKeepsTheResultsThatSucceeded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		out, err := grain.Map(t.Context(), upTo(4), func(ctx context.Context, i int) (string, error) {
			switch i {
			case 1:
				time.Sleep(time.Second)
				return "half done", errBoom
			case 3:
				<-ctx.Done() // succeeds after the failure
			}
			return strconv.Itoa(i), nil
		}, grain.Workers(4))
		wantIndex(t, err, 1)
		wantSlice(t, "results", out, []string{"0", "", "2", "3"})
	})
}

func TestMapReturnsAFullSliceWhenNothingRan(t *testing.T) {
	out, err := grain.Map(ended(t), []int{7, 8, 9}, echo)
	wantErr(t, err, context.Canceled)
	wantSlice(t, "results", out, []int{0, 0, 0})
}
