package conformance

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
)

// starts records when tasks start.
type starts struct{ journal[time.Time] }

func (s *starts) record(context.Context, int) error {
	s.add(time.Now())
	return nil
}

func (s *starts) sorted() []time.Time {
	return slices.SortedFunc(slices.Values(s.list()), time.Time.Compare)
}

// wantPace fails unless starts were gap apart on average, within 2%.
func (s *starts) wantPace(t *testing.T, gap time.Duration) {
	t.Helper()
	times := s.sorted()
	got, want := times[len(times)-1].Sub(times[0]), time.Duration(len(times)-1)*gap
	if math.Abs(float64(got-want)) > 0.02*float64(want) {
		t.Errorf("%d starts took %v, want %v within 2%%", len(times), got, want)
	}
}

// wantNoBurst fails if two starts were less than gap apart, within 2%.
func (s *starts) wantNoBurst(t *testing.T, gap time.Duration) {
	t.Helper()
	times := s.sorted()
	for i := 1; i < len(times); i++ {
		if got := times[i].Sub(times[i-1]); got < gap*98/100 {
			t.Fatalf("start %d came %v after the one before, want %v", i, got, gap)
		}
	}
}

func TestRateSpreadsStartsEvenly(t *testing.T) {
	eachSize(t, bubble, perItem, func(t *testing.T, f sized) {
		var s starts
		begun := time.Now()
		wantErr(t, f.run(t.Context(), 60, s.record, grain.Rate(10, time.Second)), nil)
		s.wantPace(t, 100*time.Millisecond)
		s.wantNoBurst(t, 100*time.Millisecond)
		wantEqual(t, "time taken, with no wait before the first start or after the last", time.Since(begun).Round(10*time.Millisecond), 5900*time.Millisecond)
	})
}

func TestRateHoldsItsPaceAtAnySpeed(t *testing.T) {
	for _, c := range []struct {
		n     int
		per   time.Duration
		items int
	}{{1, time.Minute, 5}, {7, 3 * time.Second, 50}, {1000, time.Second, 500}, {50_000, time.Second, scaled(5000)}} {
		t.Run(fmt.Sprintf("%d_per_%v", c.n, c.per), func(t *testing.T) {
			eachForm(t, bubble, perItem, func(t *testing.T, f form) {
				var s starts
				wantErr(t, f.run(t.Context(), c.items, s.record, grain.Rate(c.n, c.per)), nil)
				s.wantPace(t, c.per/time.Duration(c.n))
			})
		})
	}
}

func TestRateHoldsItsPaceWithSlowTasks(t *testing.T) {
	eachForm(t, bubble, perItem, func(t *testing.T, f form) {
		var s starts
		err := f.run(t.Context(), 500, func(ctx context.Context, i int) error {
			defer time.Sleep(200 * time.Millisecond) // the pace needs 20 tasks at once
			return s.record(ctx, i)
		}, grain.Rate(100, time.Second))
		wantErr(t, err, nil)
		s.wantPace(t, 10*time.Millisecond)
	})
}

func TestRateCountsARangeAsOneStart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		rate := grain.Rate(10, time.Second)
		var chunks, parts starts
		wantErr(t, grain.Chunks(t.Context(), 100, func(ctx context.Context, lo, _ int) error { return chunks.record(ctx, lo) }, rate), nil)
		_, err := grain.Reduce(t.Context(), 100, func(ctx context.Context, lo, _ int) (int, error) { return 0, parts.record(ctx, lo) }, add, rate)
		wantErr(t, err, nil)
		for _, s := range []*starts{&chunks, &parts} {
			s.wantPace(t, 100*time.Millisecond)
			s.wantNoBurst(t, 100*time.Millisecond)
		}
	})
}

func TestRateEarnsNoBurstWhileAllWorkersAreBusy(t *testing.T) {
	eachSize(t, bubble, perItem, func(t *testing.T, f sized) {
		var s starts
		stall := time.Now().Add(time.Minute)
		err := f.run(t.Context(), f.ceiling+10, func(ctx context.Context, i int) error {
			defer time.Sleep(time.Until(stall))
			return s.record(ctx, i)
		}, grain.Rate(10, time.Second))
		wantErr(t, err, nil)
		s.wantNoBurst(t, 100*time.Millisecond)
	})
}

func TestRateEarnsNoBurstWhileIdle(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var ofPool, ofLimiter starts
		p := grain.NewPool(ofPool.record, noFailures[int](t), grain.Rate(10, time.Second))
		l := grain.NewLimiter(grain.Rate(10, time.Second))
		for range 3 {
			time.Sleep(time.Minute)
			submitAll(t, p, upTo(5)...)
			wantErr(t, callLimiter(t.Context(), l, 5, ofLimiter.record), nil)
		}
		wantErr(t, p.Close(t.Context()), nil)
		ofPool.wantNoBurst(t, 100*time.Millisecond)
		ofLimiter.wantNoBurst(t, 100*time.Millisecond)
	})
}

func TestRateOfALimiterCoversAllWhoShareIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Rate(10, time.Second))
		var (
			s     starts
			calls sync.WaitGroup
		)
		for _, f := range forms {
			if f.is(perItem) {
				calls.Go(func() { wantEqual(t, f.name, f.on(t.Context(), l, 10, s.record), nil) })
			}
		}
		calls.Wait()
		s.wantPace(t, 100*time.Millisecond)
		s.wantNoBurst(t, 100*time.Millisecond)
	})
}

func TestRateOfALimiterCoversTasksOnALentSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Workers(1), grain.Rate(10, time.Second))
		var s starts
		err := l.Do(t.Context(), func(ctx context.Context) error { return grain.For(ctx, 10, s.record, grain.Within(l)) })
		wantErr(t, err, nil)
		s.wantNoBurst(t, 100*time.Millisecond)
	})
}

func TestSlowerOfTwoRatesSetsThePace(t *testing.T) {
	fast, slow := grain.Rate(100, time.Second), grain.Rate(10, time.Second)
	eachForm(t, bubble, perItem|joinable, func(t *testing.T, f form) {
		for _, rates := range [][2]grain.Option{{fast, slow}, {slow, fast}} {
			var s starts
			wantErr(t, f.run(t.Context(), 30, s.record, rates[0], grain.Within(grain.NewLimiter(rates[1]))), nil)
			s.wantPace(t, 100*time.Millisecond)
			s.wantNoBurst(t, 100*time.Millisecond)
		}
	})
}

func TestWaitForTheRateEndsWithTheContext(t *testing.T) {
	eachSize(t, bubble, anyForm, func(t *testing.T, f sized) {
		var g gauge
		start := time.Now()
		wantErr(t, f.run(expiring(t, time.Second), 10, g.sleeper(0), grain.Rate(1, time.Minute)), context.DeadlineExceeded)
		wantEqual(t, "time taken", time.Since(start), time.Second)
		if f.is(perItem) {
			wantEqual(t, "tasks started", g.started(), 1)
		}
	})
}

func TestWaitForTheRateEndsWithTheFirstError(t *testing.T) {
	eachSize(t, bubble, oneCall, func(t *testing.T, f sized) {
		start := time.Now()
		err := f.run(t.Context(), 10, func(context.Context, int) error {
			time.Sleep(time.Second)
			return errBoom
		}, grain.Rate(1, time.Minute))
		wantErr(t, err, errBoom)
		wantEqual(t, "time taken", time.Since(start), time.Second)
	})
}

func TestCallersWhoGaveUpDoNotUseUpTheRate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Rate(1, time.Second))
		wantErr(t, callLimiter(expiring(t, time.Millisecond), l, 50, succeed), context.DeadlineExceeded)
		start := time.Now()
		wantErr(t, l.Do(t.Context(), nothing), nil)
		wantAtMost(t, "wait of the next caller", time.Since(start), time.Second)
	})
}

func TestMaxWaitCoversTheWaitForTheRate(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Rate(1, time.Minute), grain.MaxWait(time.Second))
		wantErr(t, l.Do(t.Context(), nothing), nil)
		start := time.Now()
		wantErr(t, l.Do(t.Context(), nothing), grain.ErrFull)
		wantAtMost(t, "wait", time.Since(start), time.Second)
	})
}

// offsets returns how long after from each start came, to the nearest 10 ms.
func (s *starts) offsets(from time.Time) []time.Duration {
	var offsets []time.Duration
	for _, start := range s.sorted() {
		offsets = append(offsets, start.Sub(from).Round(10*time.Millisecond))
	}
	return offsets
}

// seconds turns numbers of seconds into durations.
func seconds(counts ...time.Duration) []time.Duration {
	for i := range counts {
		counts[i] *= time.Second
	}
	return counts
}

func TestFirstStartsOfABurstAreFree(t *testing.T) {
	rate := grain.Rate(1, time.Second)
	eachSize(t, bubble, anyForm, func(t *testing.T, f sized) {
		if !f.is(perItem) { // a range is one start, however many items it has
			wantEqual(t, "time taken", timeOf(t, func() error { return f.run(t.Context(), 6, succeed, rate, grain.Burst(6)) }), 0)
			return
		}
		for burst, want := range map[int][]time.Duration{1: seconds(0, 1, 2, 3, 4, 5), 4: seconds(0, 0, 0, 0, 1, 2)} {
			for _, opts := range [][]grain.Option{{rate, grain.Burst(burst)}, {grain.Burst(burst), rate}} {
				var s starts
				begun := time.Now()
				wantErr(t, f.run(t.Context(), 6, s.record, opts...), nil)
				wantSlice(t, "starts", s.offsets(begun), want)
			}
		}
	})
}

func TestIdleTimeEarnsStartsUpToTheBurst(t *testing.T) {
	for _, s := range services {
		subBubble(t, s.name, func(t *testing.T) {
			serve := s.open(t, grain.Rate(1, time.Second), grain.Burst(3))
			for _, c := range []struct {
				idle time.Duration
				want []time.Duration
			}{
				{time.Minute, seconds(0, 0, 0, 1, 2)},
				{0, seconds(1, 2, 3, 4, 5)},
				{2 * time.Second, seconds(0, 0, 1, 2, 3)},
				{time.Minute, seconds(0, 0, 0, 1, 2)},
			} {
				time.Sleep(c.idle)
				var got starts
				begun := time.Now()
				backlog(t, serve, 5, 5, func(ctx context.Context) error { return got.record(ctx, 0) })
				wantSlice(t, fmt.Sprint("starts after ", c.idle), got.offsets(begun), c.want)
			}
		})
	}
}

func TestBurstOfALimiterIsSharedByAllWhoUseIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := grain.NewLimiter(grain.Rate(1, time.Second), grain.Burst(4))
		var (
			s     starts
			calls sync.WaitGroup
		)
		begun := time.Now()
		for _, f := range formsNamed("For", "Pipe", "Pool", "Limiter") {
			calls.Go(func() { wantEqual(t, f.name, f.on(t.Context(), l, 2, s.record), nil) })
		}
		calls.Wait()
		wantSlice(t, "starts", s.offsets(begun), seconds(0, 0, 0, 0, 1, 2, 3, 4))
	})
}

// BenchmarkRate asks for a start every 20 µs, which is finer than the system can sleep.
func BenchmarkRate(b *testing.B) {
	for _, f := range forms {
		if !f.is(perItem) {
			continue
		}
		b.Run(f.name, func(b *testing.B) {
			var started atomic.Int64
			for b.Loop() {
				err := f.run(b.Context(), 25_000, func(context.Context, int) error {
					started.Add(1)
					return nil
				}, grain.Rate(50_000, time.Second))
				wantErr(b, err, nil)
			}
			b.ReportMetric(float64(started.Load())/b.Elapsed().Seconds(), "starts/s")
		})
	}
}
