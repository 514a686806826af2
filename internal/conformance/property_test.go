package conformance

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
	"pgregory.net/rapid"
)

// property checks prop in fake time. Flags: -rapid.seed=0 -rapid.checks=10000 explores further.
func property(t *testing.T, prop func(t *rapid.T)) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, prop) })
}

var delays = rapid.SampledFrom([]time.Duration{0, 0, 0, time.Microsecond, time.Millisecond, 3 * time.Millisecond, 50 * time.Millisecond})

// drawOptions draws options that every form accepts.
func drawOptions(t *rapid.T) []grain.Option {
	all := sizes()
	opts := all[rapid.IntRange(0, len(all)-1).Draw(t, "size")].options()
	if rapid.IntRange(0, 4).Draw(t, "paced") == 4 {
		opts = append(opts, grain.Rate(rapid.IntRange(100, 5000).Draw(t, "rate"), time.Second))
	}
	return opts
}

// A plan says how long each item takes and what it returns.
type plan struct {
	delays []time.Duration
	errs   []error
	runs   tally
}

func drawPlan(t *rapid.T) plan {
	n := rapid.OneOf(rapid.IntRange(0, 12), rapid.IntRange(0, 400)).Draw(t, "n")
	pattern := rapid.SliceOfN(delays, 1, 7).Draw(t, "delays")
	p := plan{slices.Repeat(pattern, n)[:n], make([]error, n), make(tally, n)}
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
	if p.delays[i] > 0 {
		if err := pause(ctx, p.delays[i]); err != nil {
			return 0, err
		}
	}
	p.runs[i].Add(1)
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
		got, err := grain.Map(t.Context(), upTo(len(p.errs)), p.work, opts...)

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

// drawPipe draws a Pipe over a plan in which some items are skipped.
func drawPipe(t *rapid.T, sourceErr error, opts ...grain.Option) (plan, grain.Stream[int]) {
	p := drawPlan(t)
	for _, i := range p.drawItems(t, "skips") {
		p.errs[i] = grain.ErrSkip
	}
	opts = append(opts, drawOptions(t)...)
	if queue := rapid.IntRange(-5, 20).Draw(t, "queue"); queue >= 0 {
		opts = append(opts, grain.Queue(queue))
	}
	return p, grain.Pipe(thenFail(len(p.errs), func() error { return sourceErr }), p.work, opts...)
}

func TestOrderedPipeEqualsALoop(t *testing.T) {
	property(t, func(t *rapid.T) {
		sourceErr := rapid.SampledFrom([]error{nil, errBoom}).Draw(t, "sourceErr")
		p, stream := drawPipe(t, sourceErr)
		stopAfter := rapid.IntRange(-20, 20).Draw(t, "stopAfter")
		consumerDelay := delays.Draw(t, "consumerDelay")

		var got []int
		err := stream(t.Context(), func(v int) bool {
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
		p, stream := drawPipe(t, nil, grain.Unordered())
		got, err := stream.Collect(t.Context())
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
			total, err := grain.Reduce(t.Context(), len(values), func(_ context.Context, lo, hi int) (float64, error) {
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

// A step is one thing that a client does to a pool.
type step struct {
	Call     string
	Before   time.Duration // pause before the call
	Patience time.Duration // of its context; 0 for no limit
	Takes    time.Duration // the item's running time
	Ends     string        // how the item's task ends
	Key      int           // of the item; also the size for Resize, less 1
}

var steps = rapid.Custom(func(t *rapid.T) step {
	calls := append(slices.Repeat([]string{"Submit", "Submit", "Submit", "TrySubmit"}, 5), "Flush", "Flush", "Resize", "Resize", "Close")
	return step{
		Call:     rapid.SampledFrom(calls).Draw(t, "call"),
		Before:   delays.Draw(t, "before"),
		Patience: delays.Draw(t, "patience"),
		Takes:    delays.Draw(t, "takes"),
		Ends:     rapid.SampledFrom([]string{"well", "well", "well", "error", "panic", "Goexit"}).Draw(t, "ends"),
		Key:      rapid.IntRange(0, poolKeys-1).Draw(t, "key"),
	}
})

const poolKeys = 3

// A job is an item of the pool under test, with what became of it.
type job struct {
	step
	client, seq               int
	accepted                  bool
	runs, successes, failures atomic.Int32
}

// A poolModel follows every job through a pool.
type poolModel struct {
	pool     *grain.Pool[*job]
	keyed    bool
	perKey   [poolKeys]gauge
	started  journal[*job]
	problems journal[string]
}

func (m *poolModel) run(ctx context.Context, j *job) error {
	j.runs.Add(1)
	m.started.add(j)
	m.perKey[j.Key].enter()
	defer m.perKey[j.Key].leave()
	if err := pause(ctx, j.Takes); err != nil {
		return err
	}
	if fail := failings[j.Ends]; fail != nil {
		return fail()
	}
	j.successes.Add(1)
	return nil
}

func (m *poolModel) failed(j *job, err error) {
	j.failures.Add(1)
	if errors.Is(err, grain.ErrClosed) != (j.runs.Load() == 0) {
		m.problems.add("ErrClosed must mark exactly the items that never ran, but one got: " + err.Error())
	}
}

func (j *job) outcomes() int32 { return j.successes.Load() + j.failures.Load() }

// play makes the calls of one client.
func (m *poolModel) play(jobs []*job) {
	for i, j := range jobs {
		time.Sleep(j.Before)
		ctx, cancel := context.Background(), func() {}
		if j.Patience > 0 {
			ctx, cancel = context.WithTimeout(ctx, j.Patience)
		}
		settled := false
		switch j.Call {
		case "Submit":
			j.accepted = m.pool.Submit(ctx, j) == nil
		case "TrySubmit":
			j.accepted = m.pool.TrySubmit(j) == nil
		case "Resize":
			m.pool.Resize(j.Key + 1)
		case "Flush":
			settled = m.pool.Flush(ctx) == nil
		case "Close":
			_ = m.pool.Close(ctx) // it waits for every item even when it runs out of time
			settled = true
		}
		cancel()
		if settled && slices.ContainsFunc(jobs[:i], func(j *job) bool { return j.accepted && j.outcomes() == 0 }) {
			m.problems.add(j.Call + " returned before an earlier item was done")
		}
	}
}

func (m *poolModel) check(t *rapid.T, jobs []*job) {
	for _, problem := range m.problems.list() {
		t.Fatal(problem)
	}
	got := m.pool.Stats()
	want := grain.Stats{Limit: got.Limit}
	for _, j := range jobs {
		var outcomes int32
		if j.accepted {
			outcomes = 1
			want.Accepted++
		} else if j.Call == "Submit" || j.Call == "TrySubmit" {
			want.Rejected++
		}
		if j.outcomes() != outcomes || j.runs.Load() > outcomes {
			t.Fatalf("item %d of client %d: accepted %v, %d runs, %d outcomes", j.seq, j.client, j.accepted, j.runs.Load(), j.outcomes())
		}
		want.Succeeded += uint64(j.successes.Load())
		want.Failed += uint64(j.failures.Load())
	}
	if got != want {
		t.Fatalf("stats = %+v, want %+v", got, want)
	}
	if m.keyed {
		m.checkKeys(t)
	}
}

// checkKeys relies on each client's items being accepted in the order it sent them.
func (m *poolModel) checkKeys(t *rapid.T) {
	latest := map[[2]int]int{}
	for _, j := range m.started.list() {
		lane := [2]int{j.client, j.Key}
		if j.seq < latest[lane] || m.perKey[j.Key].most() > 1 {
			t.Fatalf("items of key %d overlapped or ran out of order", j.Key)
		}
		latest[lane] = j.seq
	}
}

func TestPoolAccountsForEveryItemExactlyOnce(t *testing.T) {
	property(t, func(t *rapid.T) {
		opts := append(drawOptions(t), grain.Queue(rapid.IntRange(0, 8).Draw(t, "queue")))
		if wait := delays.Draw(t, "maxWait"); wait > 0 {
			opts = append(opts, grain.MaxWait(wait))
		}
		scripts := rapid.SliceOfN(rapid.SliceOfN(steps, 5, 40), 1, 4).Draw(t, "scripts")
		m := &poolModel{keyed: rapid.Bool().Draw(t, "keyed")}
		if m.keyed {
			m.pool = grain.NewKeyedPool(func(j *job) int { return j.Key }, m.run, m.failed, opts...)
		} else {
			m.pool = grain.NewPool(m.run, m.failed, opts...)
		}

		var (
			all     []*job
			clients sync.WaitGroup
		)
		for client, script := range scripts {
			var jobs []*job
			for seq, s := range script {
				jobs = append(jobs, &job{step: s, client: client, seq: seq})
			}
			all = append(all, jobs...)
			clients.Go(func() { m.play(jobs) })
		}
		clients.Wait()
		_ = m.pool.Close(context.Background()) // check finds whatever an earlier Close dropped
		m.check(t, all)
	})
}
