package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
)

// eachOrder runs test with the options of an ordered and of an unordered Pipe.
func eachOrder(t *testing.T, test func(t *testing.T, with func(...grain.Option) []grain.Option)) {
	for name, order := range map[string][]grain.Option{"ordered": nil, "unordered": {grain.Unordered()}} {
		subBubble(t, name, func(t *testing.T) {
			test(t, func(opts ...grain.Option) []grain.Option { return slices.Concat(order, opts) })
		})
	}
}

func TestPipeOrder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		laterIsFaster := func(_ context.Context, i int) (int, error) {
			time.Sleep(time.Duration(5-i) * time.Second)
			return i, nil
		}
		got, err := grain.Pipe(counting(5), laterIsFaster, grain.Workers(5)).Collect(t.Context())
		wantErr(t, err, nil)
		wantSlice(t, "ordered results", got, upTo(5))

		got, err = grain.Pipe(counting(5), laterIsFaster, grain.Workers(5), grain.Unordered()).Collect(t.Context())
		wantErr(t, err, nil)
		wantSlice(t, "unordered results", got, []int{4, 3, 2, 1, 0})
	})
}

func TestPipeFailsAtTheLowestPositionAndCancelsOnlyLaterTasks(t *testing.T) {
	for name, opts := range map[string]func() []grain.Option{
		"Workers": func() []grain.Option { return []grain.Option{grain.Workers(6)} },
		"Within":  func() []grain.Option { return []grain.Option{grain.Within(grain.NewLimiter(grain.Workers(6)))} },
	} {
		subBubble(t, name, func(t *testing.T) {
			// Item 4 fails after 1 s and item 2 after 2 s. The others take 3 s.
			start := time.Now()
			ends := make([]time.Duration, 6)
			got, err := grain.Pipe(counting(6), func(ctx context.Context, i int) (int, error) {
				defer func() { ends[i] = time.Since(start) / time.Second }()
				switch i {
				case 4:
					return i, errors.Join(pause(ctx, time.Second), errOther)
				case 2:
					return i, errors.Join(pause(ctx, 2*time.Second), errBoom)
				}
				return i, pause(ctx, 3*time.Second)
			}, opts()...).Collect(t.Context())
			wantErr(t, err, errBoom)
			wantIndex(t, err, 2)
			wantSlice(t, "results", got, []int{0, 1})
			wantSlice(t, "seconds each task ran", ends, []time.Duration{3, 3, 2, 2, 1, 1})
		})
	}
}

func TestPipeTakesNoLaterItemWhileAFailureAwaitsItsTurn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var g gauge
		got, err := grain.Pipe(counting(100), func(_ context.Context, i int) (int, error) {
			if i == 0 {
				g.hold(time.Minute)
				return i, nil
			}
			g.hold(time.Second)
			return i, errBoom
		}, grain.Workers(2)).Collect(t.Context())
		wantIndex(t, err, 1)
		wantSlice(t, "results", got, []int{0})
		wantEqual(t, "tasks started, with the one taken ahead", g.started(), 3)
	})
}

func TestPanicInAPipeCancelsEarlierTasksToo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		end := <-begin(func() error {
			return viaPipe(t.Context(), 2, func(ctx context.Context, i int) error {
				if i == 0 {
					<-ctx.Done()
					return ctx.Err()
				}
				return explode()
			}, grain.Workers(2))
		})
		wantPanicError(t, end, panicValue)
	})
}

func TestTaskErrorComesBeforeALaterSourceError(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		slowFailure := at(2, func() error { return errors.Join(pause(t.Context(), time.Second), errOther) })
		_, err := grain.Pipe(thenFail(3, boom), echoing(slowFailure), with()...).Collect(t.Context())
		wantErr(t, err, errOther)
		wantIndex(t, err, 2)
	})
}

func TestTaskErrorStopsAnIdleSource(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		var source gauge
		_, err := grain.Pipe(thenIdle(3, &source), echoing(at(2, boom)), with()...).Collect(t.Context())
		wantErr(t, err, errBoom)
		wantEqual(t, "sources still running", source.running(), 0)
	})
}

func TestErrSkipDropsItsItemAndCountsAsSuccess(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		watch, last := lastStats()
		got, err := grain.Pipe(counting(300), func(_ context.Context, i int) (int, error) {
			switch {
			case i%100 == 50:
				return i, nil
			case i%2 == 0:
				return i, fmt.Errorf("not wanted: %w", grain.ErrSkip)
			}
			return i, grain.ErrSkip
		}, with(watch, grain.Workers(2))...).Collect(t.Context())
		wantErr(t, err, nil)
		slices.Sort(got)
		wantSlice(t, "results", got, []int{50, 150, 250})
		wantEqual(t, "last stats", *last, grain.Stats{Limit: 2, Accepted: 300, Succeeded: 300})
	})
}

func TestResultIsDeliveredWhileTheSourceIsIdle(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		in := make(chan int)
		var delivered atomic.Int64
		call := begin(func() error {
			return grain.Pipe(grain.FromChan(in), echo, with()...)(t.Context(), func(int) bool {
				delivered.Add(1)
				return true
			})
		})
		sent := 0
		for _, burst := range []int{1, 1, 500, 1, 3} {
			for range burst {
				in <- sent
				sent++
			}
			synctest.Wait()
			wantEqual(t, "results delivered", int(delivered.Load()), sent)
		}
		close(in)
		wantEnded(t, call, nil)
	})
}

func TestStoppingEarlyHidesLaterErrorsButNotPanics(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		stopAtFirst := func(fail func() error) ending {
			stream := grain.Pipe(counting(2), func(_ context.Context, i int) (int, error) {
				if i == 0 {
					return i, nil
				}
				time.Sleep(time.Second)
				return i, fail()
			}, with(grain.Workers(2))...)
			return <-begin(func() error {
				return stream(t.Context(), func(int) bool { return pause(t.Context(), time.Minute) != nil })
			})
		}
		wantReturn(t, stopAtFirst(boom), nil)
		wantPanicError(t, stopAtFirst(explode), panicValue)
	})
}

// readAhead reports how many items a Pipe takes from an endless source while
// its consumer is stuck on the first result.
func readAhead(t *testing.T, fn task, opts []grain.Option) int {
	t.Helper()
	var taken atomic.Int64
	source := func(_ context.Context, yield func(int) bool) error {
		for i := range 100_000 {
			taken.Add(1)
			if !yield(i) {
				break
			}
		}
		return nil
	}
	ahead := 0
	err := grain.Pipe(source, echoing(fn), opts...)(t.Context(), func(int) bool {
		time.Sleep(time.Minute)
		ahead = int(taken.Load())
		return false
	})
	wantErr(t, err, nil)
	return ahead
}

func TestPipeReadsAheadByItsQueue(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		const workers = 3
		for _, queue := range []int{0, 1, 10, 5000} {
			ahead := readAhead(t, succeed, with(grain.Workers(workers), grain.Queue(queue)))
			wantAtLeast(t, "items read", ahead, workers+queue)
			wantAtMost(t, "items read, with the one being delivered", ahead, workers+queue+1)
		}
	})
}

func TestPipeReadsAheadFourTimesItsLimitByDefault(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		const workers = 3
		ahead := readAhead(t, new(gauge).sleeper(time.Second), with(grain.Workers(workers)))
		wantAtLeast(t, "slow items read", ahead, 4*workers)
		wantAtMost(t, "slow items read", ahead, 5*workers+1)
		wantAtMost(t, "cheap items read", readAhead(t, succeed, with(grain.Workers(workers))), workers+4096+1)
	})
}

func TestReadAheadShrinksWhenTheFlowSlows(t *testing.T) {
	eachOrder(t, func(t *testing.T, with func(...grain.Option) []grain.Option) {
		const workers, cheap = 2, 5000
		var read, delivered atomic.Int64
		source := func(ctx context.Context, yield func(int) bool) error {
			return counting(math.MaxInt)(ctx, func(i int) bool {
				read.Add(1)
				return yield(i)
			})
		}
		err := grain.Pipe(source, echo, with(grain.Workers(workers))...)(t.Context(), func(int) bool {
			n := delivered.Add(1)
			if n > cheap {
				time.Sleep(10 * time.Millisecond)
			}
			if n < cheap+2*4096 {
				return true
			}
			wantAtMost(t, "items read but not delivered", read.Load()-n, 5*workers+1)
			return false
		})
		wantErr(t, err, nil)
	})
}
