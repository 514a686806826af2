package conformance

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/grain/grain"
	"pgregory.net/rapid"
)

// property checks prop in fake time. Flags: -rapid.seed=0 -rapid.checks=10000 explores further.
// A prop must not use the Context of its T: after a failure rapid cancels that from outside the bubble, which is fatal.
func property(t *testing.T, prop func(t *rapid.T)) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, prop) })
}

var delays = rapid.SampledFrom([]time.Duration{0, 0, 0, time.Microsecond, time.Millisecond, 3 * time.Millisecond, 50 * time.Millisecond})

// drawOptions draws options that every form accepts.
func drawOptions(t *rapid.T) []grain.Option {
	all := sizes()
	opts := all[rapid.IntRange(0, len(all)-1).Draw(t, "size")].options()
	if rapid.IntRange(0, 4).Draw(t, "paced") == 4 {
		opts = append(opts, grain.Rate(rapid.IntRange(100, 5000).Draw(t, "rate"), time.Second), grain.Burst(rapid.IntRange(1, 5).Draw(t, "burst")))
	}
	if rapid.Bool().Draw(t, "observed") {
		opts = append(opts, new(reports).observe())
	}
	return opts
}

// A plan says how long each item takes and what it returns.
type plan struct {
	delays []time.Duration
	errs   []error
	runs   tally
	// With more than one attempt, an item first fails for as many as its place in this pattern says.
	attempts int
	flaky    []int
}

// options returns the Retry and Timeout that the plan needs, if any.
func (p plan) options() []grain.Option {
	if p.attempts == 1 {
		return nil
	}
	return []grain.Option{grain.Retry(p.attempts, time.Millisecond, 4*time.Millisecond), grain.Timeout(time.Second)}
}

func drawPlan(t *rapid.T) plan {
	n := rapid.OneOf(rapid.IntRange(0, 12), rapid.IntRange(0, 400)).Draw(t, "n")
	pattern := rapid.SliceOfN(delays, 1, 7).Draw(t, "delays")
	attempts := max(1, rapid.IntRange(-1, 3).Draw(t, "attempts"))
	flaky := rapid.SliceOfN(rapid.IntRange(0, attempts-1), 1, 5).Draw(t, "flaky")
	p := plan{slices.Repeat(pattern, n)[:n], make([]error, n), make(tally, n), attempts, flaky}
	for _, i := range p.drawItems(t, "failures") {
		p.errs[i] = itemError(i)
	}
	return p
}

func (p plan) drawItems(t *rapid.T, label string) []int {
	if len(p.errs) == 0 {
		return nil
	}
	return rapid.SliceOfN(rapid.IntRange(0, len(p.errs)-1), 0, 3).Draw(t, label)
}

func (p plan) work(ctx context.Context, i int) (int, error) {
	attempt := grain.Attempt(ctx)
	if attempt <= p.flaky[i%len(p.flaky)] {
		if i%7 == 0 { // it hangs until its timeout
			<-ctx.Done()
			return -1, ctx.Err()
		}
		return -1, errFlaky
	}
	if p.delays[i] > 0 {
		if err := pause(ctx, p.delays[i]); err != nil {
			return 0, err
		}
	}
	p.runs[i].Add(1)
	if p.errs[i] != nil && attempt < p.attempts {
		return 0, grain.Permanent(p.errs[i])
	}
	if p.errs[i] != nil {
		return 0, p.errs[i]
	}
	return i + 1, nil
}

// failedAt returns the position of the item that err blames, having checked the blame.
func failedAt(t *rapid.T, err error) int {
	var at *grain.IndexError
	if !errors.As(err, &at) || !errors.Is(err, itemError(at.Index)) {
		t.Fatalf("error = %v, want an *IndexError with its item's error", err)
	}
	return at.Index
}

func TestMapEqualsALoop(t *testing.T) {
	property(t, func(t *rapid.T) {
		p, opts := drawPlan(t), drawOptions(t)
		keepGoing := rapid.Bool().Draw(t, "keepGoing")
		if keepGoing {
			opts = append(opts, grain.KeepGoing())
		}
		got, err := grain.Map(context.Background(), upTo(len(p.errs)), p.work, append(opts, p.options()...)...)

		var bad []int
		want := make([]int, len(p.errs))
		for i := range want {
			switch runs := p.runs[i].Load(); {
			case runs > 1, runs == 0 && (keepGoing || err == nil):
				t.Fatalf("item %d ran %d times", i, runs)
			case p.errs[i] != nil:
				bad = append(bad, i)
			case runs == 1:
				want[i] = i + 1
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("results = %v, want %v", got, want)
		}
		var blamed []int
		if err != nil {
			for _, err := range joined(err) {
				blamed = append(blamed, failedAt(t, err))
			}
		}
		if keepGoing && !slices.Equal(blamed, bad) || !keepGoing && len(blamed) != min(len(bad), 1) {
			t.Fatalf("error = %v, and the failing items are %v", err, bad)
		}
	})
}

// serialPipe is the plain loop that an ordered Pipe must equal.
func serialPipe(p plan, sourceErr error, stopAfter int) (results []int, err error) {
	for i, err := range p.errs {
		switch {
		case errors.Is(err, grain.ErrSkip):
			continue
		case err != nil:
			return results, err
		}
		if results = append(results, i+1); len(results) == stopAfter {
			return results, nil
		}
	}
	return results, sourceErr
}

// drawPipe draws a plan in which some items are skipped, and the options of a stream over it.
func drawPipe(t *rapid.T, opts ...grain.Option) (plan, []grain.Option) {
	p := drawPlan(t)
	for _, i := range p.drawItems(t, "skips") {
		p.errs[i] = grain.ErrSkip
	}
	opts = slices.Concat(opts, drawOptions(t), p.options())
	if queue := rapid.IntRange(-5, 20).Draw(t, "queue"); queue >= 0 {
		opts = append(opts, grain.Queue(queue))
	}
	return p, opts
}

// source streams the plan's items, and ends with err.
func (p plan) source(err error) grain.Stream[int] {
	return thenFail(len(p.errs), func() error { return err })
}

func TestOrderedPipeEqualsALoop(t *testing.T) {
	property(t, func(t *rapid.T) {
		sourceErr := rapid.SampledFrom([]error{nil, errBoom}).Draw(t, "sourceErr")
		p, opts := drawPipe(t)
		stream := grain.Pipe(p.source(sourceErr), p.work, opts...)
		stopAfter := rapid.IntRange(-20, 20).Draw(t, "stopAfter")
		consumerDelay := delays.Draw(t, "consumerDelay")

		var got []int
		err := stream(context.Background(), func(v int) bool {
			time.Sleep(consumerDelay)
			got = append(got, v)
			return len(got) != stopAfter
		})
		want, wantErr := serialPipe(p, sourceErr, stopAfter)
		if !slices.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Fatalf("got %v, %v; want %v, %v", got, err, want, wantErr)
		}
		if errors.As(wantErr, new(itemError)) {
			failedAt(t, err)
		}
	})
}

func TestUnorderedPipeDeliversEachResultOnce(t *testing.T) {
	property(t, func(t *rapid.T) {
		p, opts := drawPipe(t, grain.Unordered())
		got, err := grain.Pipe(p.source(nil), p.work, opts...).Collect(context.Background())
		slices.Sort(got)
		want, wantErr := serialPipe(p, nil, 0)
		if wantErr == nil {
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
			return
		}
		failedAt(t, err)
		for i, v := range got {
			if v < 1 || p.errs[v-1] != nil || i > 0 && got[i-1] == v {
				t.Fatalf("result %d should not be in %v", v, got)
			}
		}
	})
}

func TestStreamThatKeepsGoingEqualsALoop(t *testing.T) {
	property(t, func(t *rapid.T) {
		p, opts := drawPipe(t, grain.KeepGoing())
		var got, want, bad, blamed []int
		for i, err := range p.errs {
			if err == nil {
				want = append(want, i+1)
			} else if !errors.Is(err, grain.ErrSkip) {
				bad = append(bad, i)
			}
		}
		var err error
		switch rapid.SampledFrom([]string{"Pipe", "Unordered", "ForEach"}).Draw(t, "form") {
		case "Pipe":
			got, err = grain.Pipe(p.source(nil), p.work, opts...).Collect(context.Background())
		case "Unordered":
			got, err = grain.Pipe(p.source(nil), p.work, append(opts, grain.Unordered())...).Collect(context.Background())
			slices.Sort(got)
		case "ForEach":
			var results journal[int]
			err = grain.ForEach(context.Background(), p.source(nil), func(ctx context.Context, i int) error {
				result, err := p.work(ctx, i)
				if err == nil {
					results.add(result)
				}
				return err
			}, opts...)
			got = slices.Sorted(slices.Values(results.list()))
		}
		if err != nil {
			for _, err := range joined(err) {
				blamed = append(blamed, failedAt(t, err))
			}
		}
		if !slices.Equal(got, want) || !slices.Equal(blamed, bad) {
			t.Fatalf("got %v and errors at %v; want %v and %v", got, blamed, want, bad)
		}
	})
}

func TestDiscardGetsAllThatTheConsumerDoesNot(t *testing.T) {
	property(t, func(t *rapid.T) {
		var l ledger
		p, opts := drawPipe(t, grain.Discard(l.discarded.add))
		opts = append(opts, rapid.SliceOfN(rapid.SampledFrom([]grain.Option{grain.Unordered(), grain.KeepGoing()}), 0, 2).Draw(t, "options")...)
		stopAfter, consumerDelay := rapid.IntRange(-20, 20).Draw(t, "stopAfter"), delays.Draw(t, "consumerDelay")
		ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(delays.Draw(t, "patience"), time.Hour))
		defer cancel()
		_ = grain.Pipe(p.source(nil), l.making(func(ctx context.Context, i int) error {
			_, err := p.work(ctx, i)
			return err
		}), opts...)(ctx, func(i int) bool {
			l.delivered.add(i)
			time.Sleep(consumerDelay)
			return len(l.delivered.list()) != stopAfter
		})
		if made, accounted := l.balance(); !slices.Equal(made, accounted) {
			t.Fatalf("made %v, delivered %v, discarded %v", made, l.delivered.list(), l.discarded.list())
		}
	})
}

func TestMergeKeepsEveryItemAndTheOrderOfEachStream(t *testing.T) {
	const apart = 1000
	property(t, func(t *rapid.T) {
		lengths := rapid.SliceOfN(rapid.IntRange(0, 30), 0, 6).Draw(t, "lengths")
		var streams []grain.Stream[int]
		for s, n := range lengths {
			batches := grain.Batch(ticking(s*apart, n, delays.Draw(t, "every")), rapid.IntRange(1, 9).Draw(t, "size"), delays.Draw(t, "wait"))
			streams = append(streams, grain.Flatten(batches))
		}
		got, err := grain.Merge(streams...).Collect(context.Background())
		counts := make([]int, len(lengths))
		for _, v := range got {
			if counts[v/apart]++; v%apart+1 != counts[v/apart] {
				t.Fatalf("item %d is out of its stream's order in %v", v, got)
			}
		}
		if err != nil || !slices.Equal(counts, lengths) {
			t.Fatalf("got %v items and %v, want %v", counts, err, lengths)
		}
	})
}

func TestNoSpanOfTimeHasMoreStartsThanItsRateAndTheBurst(t *testing.T) {
	const gap = 10 * time.Millisecond
	property(t, func(t *rapid.T) {
		f := rapid.SampledFrom(formsNamed("For", "GroupSubmit", "Pipe", "ForEach", "Pool", "KeyedPool")).Draw(t, "form")
		p, burst := drawPlan(t), rapid.IntRange(1, 20).Draw(t, "burst")
		var s starts
		_ = f.run(context.Background(), len(p.errs), func(ctx context.Context, i int) error {
			s.add(time.Now())
			_, err := p.work(ctx, i)
			return err
		}, f.keepingOn(append(p.options(), grain.Rate(1, gap), grain.Burst(burst), grain.Workers(rapid.IntRange(1, 30).Draw(t, "workers")))...)...)
		// The starts must fit a bucket that holds the burst, and refills 2% faster than the rate.
		tokens, begun := float64(burst), s.sorted()
		for i, start := range begun {
			if tokens = min(tokens+1.02*float64(start.Sub(begun[max(i-1, 0)]))/float64(gap), float64(burst)) - 1; tokens < -1e-6 {
				t.Fatalf("start %d of %v came too soon", i, s.offsets(begun[0]))
			}
		}
	})
}

func TestReduceGivesTheSameBitsAtEverySize(t *testing.T) {
	property(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		values := make([]float64, rapid.IntRange(0, 5000).Draw(t, "n"))
		for i := range values {
			values[i] = math.Ldexp(random.NormFloat64(), random.IntN(40)) // so that the order of addition shows
		}
		serial := func(values []float64) (sum float64) {
			for _, v := range values {
				sum += v
			}
			return sum
		}
		sum := func(opts ...grain.Option) float64 {
			total, err := grain.Reduce(context.Background(), len(values), func(_ context.Context, lo, hi int) (float64, error) {
				time.Sleep(time.Duration(lo%3) * time.Millisecond)
				return serial(values[lo:hi]), nil
			}, func(a, b float64) float64 { return a + b }, opts...)
			if err != nil {
				t.Fatal(err)
			}
			return total
		}
		want := sum(grain.Workers(rapid.IntRange(1, 40).Draw(t, "workers")))
		if got := sum(drawOptions(t)...); math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("sums %x and %x differ", got, want)
		}
		if loop := serial(values); math.Abs(want-loop) > 1e3 { // the values reach 1e12
			t.Fatalf("sum = %v, and a loop gives %v", want, loop)
		}
	})
}
