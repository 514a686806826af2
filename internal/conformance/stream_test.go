package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
)

// thenFail streams 0 to n-1 and then ends with fail.
func thenFail(n int, fail func() error) grain.Stream[int] {
	return func(_ context.Context, yield func(int) bool) error {
		for i := range n {
			if !yield(i) {
				return nil
			}
		}
		return fail()
	}
}

// thenIdle streams 0 to n-1 and then waits for its context to end. It is slow
// to stop, and g counts it until it has.
func thenIdle(n int, g *gauge) grain.Stream[int] {
	return func(ctx context.Context, yield func(int) bool) error {
		g.enter()
		defer g.leave()
		defer time.Sleep(time.Second)
		return thenFail(n, func() error {
			<-ctx.Done()
			return ctx.Err()
		})(ctx, yield)
	}
}

// sources returns a stream of 0 to n-1 from each constructor.
func sources(n int) map[string]grain.Stream[int] {
	ch := make(chan int, n)
	for i := range n {
		ch <- i
	}
	close(ch)
	return map[string]grain.Stream[int]{
		"FromSlice": grain.FromSlice(upTo(n)),
		"FromSeq":   counting(n),
		"FromChan":  grain.FromChan(ch),
		"FromSeq2":  grain.FromSeq2(counting(n).All(context.Background())),
		"Flatten":   grain.Flatten(grain.FromSlice([][]int{nil, upTo(n), {}})),
	}
}

func TestSourcesYieldEverythingInOrder(t *testing.T) {
	for name, source := range sources(5) {
		got, err := source.Collect(t.Context())
		wantErr(t, err, nil)
		wantSlice(t, name, got, upTo(5))
	}
}

func TestSourcesStopWhenTold(t *testing.T) {
	for name, source := range sources(5) {
		var got []int
		err := source(t.Context(), func(i int) bool {
			got = append(got, i)
			return i < 2
		})
		wantErr(t, err, nil)
		wantSlice(t, name, got, upTo(3))
	}
}

func TestSourcesStopWithTheirContext(t *testing.T) {
	for _, yields := range []int{0, 3} {
		for name, source := range sources(100) {
			ctx, cancel := context.WithCancelCause(t.Context())
			if yields == 0 {
				cancel(errOther)
			}
			got := 0
			err := source(ctx, func(int) bool {
				if got++; got == yields {
					cancel(errOther)
				}
				return true
			})
			cancel(nil)
			wantErr(t, err, context.Canceled)
			wantErr(t, err, errOther)
			wantEqual(t, "items of "+name, got, yields)
		}
	}
}

func TestFromChanStopsWhileItWaits(t *testing.T) {
	bubble(t, func(t *testing.T) {
		_, err := grain.FromChan(make(chan int)).Collect(expiring(t, time.Second))
		wantErr(t, err, context.DeadlineExceeded)
	})
}

func TestFromSeqThatBlocksIsAwaitedUntilItsNextYield(t *testing.T) {
	bubble(t, func(t *testing.T) {
		slow := grain.FromSeq(func(yield func(int) bool) {
			for yield(0) {
				time.Sleep(time.Minute)
			}
		})
		start := time.Now()
		_, err := grain.Pipe(slow, echo).Collect(expiring(t, time.Second))
		wantErr(t, err, context.DeadlineExceeded)
		wantEqual(t, "time taken", time.Since(start), time.Minute)
	})
}

func TestAllYieldsValuesAndThenAtMostOneError(t *testing.T) {
	type pair struct {
		value int
		err   error
	}
	for _, c := range []struct {
		end  error
		want []pair
	}{
		{nil, []pair{{0, nil}, {1, nil}}},
		{errBoom, []pair{{0, nil}, {1, nil}, {0, errBoom}}},
	} {
		var got []pair
		for v, err := range thenFail(2, func() error { return c.end }).All(t.Context()) {
			got = append(got, pair{v, err})
		}
		wantSlice(t, "pairs", got, c.want)
	}
}

func TestAllYieldsNothingAfterABreak(t *testing.T) {
	var failsWhenStopped grain.Stream[int] = func(_ context.Context, yield func(int) bool) error {
		yield(1)
		return errBoom
	}
	calls := 0
	failsWhenStopped.All(t.Context())(func(int, error) bool {
		calls++
		return false
	})
	wantEqual(t, "calls of yield", calls, 1)
}

func TestCollectReturnsWhatArrivedBeforeAnError(t *testing.T) {
	got, err := thenFail(3, boom).Collect(t.Context())
	wantErr(t, err, errBoom)
	wantSlice(t, "items", got, upTo(3))
}

// A stage passes items through unchanged, running fn for each if it has tasks.
type stage = func(in grain.Stream[int], fn task) grain.Stream[int]

func eachStage(t *testing.T, test func(t *testing.T, through stage)) {
	pipe := func(opts ...grain.Option) stage {
		return func(in grain.Stream[int], fn task) grain.Stream[int] { return grain.Pipe(in, echoing(fn), opts...) }
	}
	batch := func(size int, wait time.Duration) stage {
		return func(in grain.Stream[int], _ task) grain.Stream[int] {
			return grain.Flatten(grain.Batch(in, size, wait))
		}
	}
	for name, through := range map[string]stage{
		"Pipe":          pipe(),
		"PipeQueue0":    pipe(grain.Workers(2), grain.Queue(0)),
		"UnorderedPipe": pipe(grain.Unordered()),
		"PipeWithin": func(in grain.Stream[int], fn task) grain.Stream[int] {
			return pipe(grain.Within(grain.NewLimiter(grain.Workers(3))))(in, fn)
		},
		"Batch":             batch(2, 0),
		"TimedBatch":        batch(3, time.Millisecond),
		"PipeKeepGoing":     pipe(grain.KeepGoing()),
		"PipeWithAdditions": pipe(grain.Retry(2, time.Second, time.Second), grain.Timeout(time.Minute), grain.Discard(func(int) {})),
		"Merge":             func(in grain.Stream[int], _ task) grain.Stream[int] { return grain.Merge(counting(0), in) },
		"MergeOfOne":        func(in grain.Stream[int], _ task) grain.Stream[int] { return grain.Merge(in) },
		"Chain": func(in grain.Stream[int], fn task) grain.Stream[int] {
			return pipe()(batch(3, time.Millisecond)(pipe()(in, fn), nil), succeed)
		},
	} {
		subBubble(t, name, func(t *testing.T) { test(t, through) })
	}
}

func TestStreamDoesNothingUntilCalledAndMayBeCalledAgain(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		var reads gauge
		stream := through(thenFail(10, func() error {
			reads.hold(0)
			return nil
		}), succeed)
		all := stream.All(t.Context())
		time.Sleep(time.Second)
		wantEqual(t, "reads of the source before any call", reads.started(), 0)

		other := begin(func() error { return stream(t.Context(), func(int) bool { return true }) })
		var got []int
		for v, err := range all {
			wantErr(t, err, nil)
			got = append(got, v)
		}
		wantReturn(t, <-other, nil)
		slices.Sort(got)
		wantSlice(t, "items", got, upTo(10))
		wantEqual(t, "reads of the source", reads.started(), 2)
	})
}

func TestYieldRunsOnTheConsumersGoroutine(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		consumer := goroutineID()
		err := through(counting(20), new(gauge).sleeper(time.Millisecond))(t.Context(), func(int) bool {
			wantEqual(t, "goroutine", goroutineID(), consumer)
			return true
		})
		wantErr(t, err, nil)
	})
}

func TestConsumerThatLeavesStopsSourceAndTasks(t *testing.T) {
	for name, c := range map[string]struct {
		leave func() error
		check func(t *testing.T, end ending)
	}{
		"break":  {func() error { return nil }, func(t *testing.T, end ending) { wantReturn(t, end, nil) }},
		"Goexit": {goexit, func(t *testing.T, end ending) { wantEqual(t, "ending", end, ending{exited: true}) }},
		"panic": {func() error { panic(errBoom) }, func(t *testing.T, end ending) {
			err, _ := end.panicked.(error)
			wantErr(t, err, errBoom)
		}},
	} {
		for _, n := range []int{4, math.MaxInt} { // the source is idle, or blocked in yield
			t.Run(fmt.Sprint(name, "/", n), func(t *testing.T) {
				eachStage(t, func(t *testing.T, through stage) {
					var busy gauge
					stream := through(thenIdle(n, &busy), func(ctx context.Context, i int) error {
						if i < 2 {
							return nil
						}
						busy.enter()
						defer busy.leave()
						<-ctx.Done()
						time.Sleep(2 * time.Second)
						return ctx.Err()
					})
					yields := 0
					end := <-begin(func() error {
						return stream(t.Context(), func(int) bool {
							yields++
							time.Sleep(time.Second)
							return c.leave() != nil
						})
					})
					c.check(t, end)
					wantEqual(t, "calls of yield", yields, 1)
					wantEqual(t, "source and tasks still running", busy.running(), 0)
				})
			})
		}
	}
}

func TestItemsBeforeASourceErrorAreDelivered(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		got, err := through(thenFail(7, boom), func(ctx context.Context, _ int) error { return pause(ctx, time.Second) }).Collect(t.Context())
		wantErr(t, err, errBoom)
		slices.Sort(got)
		wantSlice(t, "items", got, upTo(7))
	})
}

func TestSourceThatPanicsOrExitsTakesTheConsumerWithIt(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		var tasks gauge
		consume := func(fail func() error) ending {
			defer func() { wantEqual(t, "tasks still running", tasks.running(), 0) }()
			return <-begin(func() error {
				_, err := through(thenFail(5, fail), tasks.sleeper(time.Second)).Collect(t.Context())
				return err
			})
		}
		wantEqual(t, "ending", consume(goexit), ending{exited: true})

		value := consume(func() error { panic(errBoom) }).panicked
		if p, ok := value.(*grain.PanicError); ok {
			value = p.Value
		}
		wantEqual[any](t, "panic value", value, errBoom)
	})
}

func TestSourceThatPanicsWhileStoppingIsNotLost(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		source := func(ctx context.Context, yield func(int) bool) error {
			defer panic(errBoom)
			return counting(math.MaxInt)(ctx, yield)
		}
		end := <-begin(func() error { return through(source, succeed)(t.Context(), func(int) bool { return false }) })
		err, _ := end.panicked.(error)
		wantErr(t, err, errBoom)
	})
}

func TestCancelledStreamIsNotSuccess(t *testing.T) {
	eachStage(t, func(t *testing.T, through stage) {
		// The second source never looks at its context: only yield can stop it.
		var busy gauge
		for _, source := range []grain.Stream[int]{thenIdle(4, &busy), thenFail(math.MaxInt, boom)} {
			ctx, cancel := context.WithTimeoutCause(t.Context(), offBeat, errOther)
			err := through(source, succeed)(ctx, func(int) bool {
				time.Sleep(100 * time.Millisecond)
				return true
			})
			cancel()
			wantErr(t, err, context.DeadlineExceeded)
			wantErr(t, err, errOther)
			wantEqual(t, "sources still running", busy.running(), 0)
		}
	})
}

// A delivery is a batch and when it came.
type delivery struct {
	batch string
	after time.Duration
}

func TestBatchYieldsBySizeTimeOrEnd(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		size int
		wait time.Duration
		gaps []time.Duration // before each item, and then before the end
		end  error
		want []delivery
	}{
		"full":                   {2, time.Minute, []time.Duration{s, s, s, s, s}, nil, []delivery{{"[0 1]", 2 * s}, {"[2 3]", 4 * s}}},
		"size_1":                 {1, 0, []time.Duration{s, s, s}, nil, []delivery{{"[0]", s}, {"[1]", 2 * s}}},
		"first_item_has_waited":  {9, 5 * s, []time.Duration{10 * s, 3 * s, 3 * s, 20 * s}, nil, []delivery{{"[0 1]", 15 * s}, {"[2]", 21 * s}}},
		"full_batch_resets_wait": {2, 5 * s, []time.Duration{0, s, 3 * s, 20 * s}, nil, []delivery{{"[0 1]", s}, {"[2]", 9 * s}}},
		"no_time_limit":          {9, 0, []time.Duration{s, time.Minute, s}, nil, []delivery{{"[0 1]", 62 * s}}},
		"input_ends":             {9, time.Minute, []time.Duration{s, s, s}, nil, []delivery{{"[0 1]", 3 * s}}},
		"input_fails":            {9, time.Minute, []time.Duration{s, s, s}, errBoom, []delivery{{"[0 1]", 3 * s}}},
		"empty_input":            {2, s, []time.Duration{time.Minute}, nil, nil},
		"huge_size":              {math.MaxInt, 5 * s, []time.Duration{s, s, s}, nil, []delivery{{"[0 1]", 3 * s}}},
	} {
		subBubble(t, name, func(t *testing.T) {
			source := func(_ context.Context, yield func(int) bool) error {
				for i, gap := range c.gaps {
					time.Sleep(gap)
					if i < len(c.gaps)-1 && !yield(i) {
						return errors.New("stopped early")
					}
				}
				return c.end
			}
			var got []delivery
			start := time.Now()
			err := grain.Batch(source, c.size, c.wait)(t.Context(), func(batch []int) bool {
				got = append(got, delivery{fmt.Sprint(batch), time.Since(start)})
				return true
			})
			wantErr(t, err, c.end)
			wantSlice(t, "deliveries", got, c.want)
		})
	}
}

func TestConsumerMayKeepAndExtendBatches(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		bubble(t, func(t *testing.T) {
			batches, err := grain.Batch(counting(7), 3, wait).Collect(t.Context())
			wantErr(t, err, nil)
			for i := range batches {
				batches[i] = append(batches[i], -1)
			}
			wantEqual(t, "batches", fmt.Sprint(batches), "[[0 1 2 -1] [3 4 5 -1] [6 -1]]")
		})
	}
}
