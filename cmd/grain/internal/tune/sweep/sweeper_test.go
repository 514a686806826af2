package sweep

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
	protocol "github.com/grain/grain/internal/sweep"
)

// A model stands in for a test binary, in simulated time.
type model struct {
	n, procs int
	task     time.Duration
	slots    int                       // if not 0, the task waits for one of so many and uses no CPU
	item     func(i int) time.Duration // if not nil, in place of task: each item waits for so long
	noise    float64                   // each sample is slower by up to this share
	budget   time.Duration             // if not the default
	stallAt  int                       // if not 0, the number of a sample that takes 30 times as long
	failAt   int                       // if not 0, the number of the sample that fails
	ceiling  int                       // as given by -c
	most     int                       // if not 0, more calls at once than this fail

	random  *rand.Rand
	plans   []protocol.Plan
	samples int
}

const ms = time.Millisecond

var errModel = errors.New("the model broke")

// pass returns the nanoseconds that a pass takes.
func (m *model) pass(c protocol.Case, items int) float64 {
	const wake, send, spawn = 5000, 60, 400
	width, work := m.procs, float64(m.task)
	if m.slots > 0 {
		width = m.slots
	}
	waves := func(jobs, workers int) float64 { return math.Ceil(float64(jobs) / float64(min(workers, width))) }
	switch c.Shape {
	case protocol.Serial:
		return float64(items) * work
	case protocol.Goroutines:
		return wake + max(waves(items, items)*work, float64(items)*spawn)
	case protocol.Grain:
		return wake + waves(items, 64)*work
	}
	batches := (items-1)/c.Batch + 1
	return wake + waves(batches, c.Workers)*float64(c.Batch)*work + float64(batches)*send
}

// unevenPass gives each of some items from all over the list to the first free
// worker. It returns the pass's nanoseconds, and a worker's mean wait at its end.
func (m *model) unevenPass(c protocol.Case, items int) (pass, idle float64) {
	workers := map[protocol.Shape]int{protocol.Serial: 1, protocol.Pool: c.Workers, protocol.Grain: 64, protocol.Goroutines: items}[c.Shape]
	done := make([]float64, min(workers, items))
	for i, next := 0, 0; i < items; i++ {
		if batch := max(1, c.Batch); i/batch < len(done) {
			next = i / batch
		} else if i%batch == 0 {
			next = slices.Index(done, slices.Min(done))
		}
		done[next] += float64(m.item(int(int64(i) * int64(m.n) / int64(items))))
	}
	return slices.Max(done), slices.Max(done) - floats.Sum(done)/float64(len(done))
}

func atOnce(step protocol.Step) int {
	return map[protocol.Shape]int{protocol.Serial: 1, protocol.Pool: step.Case.Workers, protocol.Grain: 64, protocol.Goroutines: step.Items}[step.Case.Shape]
}

func (m *model) run(plan protocol.Plan, atLeast time.Duration) ([]sample, error) {
	m.plans = append(m.plans, slices.Clone(plan))
	var samples []sample
	for _, step := range plan {
		if m.samples++; m.samples == m.failAt || m.most > 0 && atOnce(step) > m.most {
			return samples, errModel
		}
		items := min(step.Items, m.n)
		pass, idle := m.pass(step.Case, items), 0.0
		if m.item != nil {
			pass, idle = m.unevenPass(step.Case, items)
		}
		pass *= 1 + m.noise*m.random.Float64()
		if m.samples == m.stallAt {
			pass *= 30
		}
		time.Sleep(time.Duration(pass * max(1, math.Ceil(float64(atLeast)/pass))))
		cpu, busy := float64(m.task), float64(m.task)
		if m.slots > 0 {
			cpu = 1000
		}
		line := "Model/" + step.Case.String() + "-" + report.Format(float64(m.procs), "")
		name, _ := protocol.ParseName(line)
		samples = append(samples, sample{name, line, []result.Value{
			{Value: pass / float64(items), Unit: protocol.UnitTime},
			{Value: idle / float64(items), Unit: protocol.UnitIdle},
			{Value: cpu, Unit: protocol.UnitCPU},
			{Value: busy, Unit: protocol.UnitBusy},
			{Value: float64(items), Unit: protocol.UnitItems},
			{Value: float64(m.n), Unit: protocol.UnitAllItems},
		}})
	}
	return samples, nil
}

// tune runs a sweep of the model with the command's defaults.
func (m *model) tune(t *testing.T, seed uint64) (doc *report.Document, took time.Duration, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		m.random = rand.New(rand.NewPCG(seed, 0))
		first, _ := m.run(protocol.Plan{{Case: serial, Items: 1}}, 0)
		doc, err = tunetest.ThroughFile(t, Describe, func(w *result.Writer) error {
			s := sweeper{run: m.run, progress: func(int, time.Duration) {}, w: w, budget: cmp.Or(m.budget, 20*time.Second), ceiling: m.ceiling, shuffle: m.random}
			return s.measure(first[0])
		})
		took = time.Since(start)
	})
	return doc, took, err
}

func TestSweepFindsKnownAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		model   model
		workers int
		says    []string
	}{
		"2 ns, few items": {model{n: 1000, procs: 2, task: 2}, 1,
			[]string{"It mostly computes", "in parallel does not pay", "A goroutine for each task is slower", "for i := range n"}},
		"2 ns, many items": {model{n: 1e9, procs: 4, task: 2}, 4,
			[]string{"in batches of 4096", "A goroutine for each task is slower", "err := grain.For(ctx, n, fn)"}},
		"50 µs of CPU": {model{n: 10_000, procs: 2, task: 50 * time.Microsecond}, 2,
			[]string{"It mostly computes", "2 workers are", "No batching is needed", "err := grain.For(ctx, n, fn)"}},
		"50 µs on 10 cores":  {model{n: 10_000, procs: 10, task: 50 * time.Microsecond}, 10, nil},
		"50 µs on one core":  {model{n: 1000, procs: 1, task: 50 * time.Microsecond}, 1, nil},
		"12 slots, 60 items": {model{n: 60, procs: 2, task: 5 * ms, slots: 12}, 12, nil},
		"12 slots of 5 ms": {model{n: 1e6, procs: 2, task: 5 * ms, slots: 12}, 12,
			[]string{"It mostly waits", "A goroutine for each task is just as good", "default options is just as good", "Add grain.Workers(12)", "err := grain.For(ctx, n, fn)", "the same 192 of the 1000000 items", "fits poorly", "has 12 workers. The figures agree"}},
		"20 slots, off the ladder": {model{n: 1e6, procs: 2, task: 5 * ms, slots: 20}, 20, nil},
		"one slot":                 {model{n: 1000, procs: 8, task: 5 * ms, slots: 1}, 1, []string{"It mostly waits", "does not pay"}},
		"no limit":                 {model{n: 1e6, procs: 2, task: 20 * ms, slots: 1e6}, 256, []string{"still rising", "default options is slower", "fn, grain.Workers(256))"}},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5) {
				m := test.model
				m.noise = 0.02 * float64(seed%3)
				doc, took, err := m.tune(t, seed)
				if err != nil {
					t.Fatal(err)
				}
				if seed == 0 {
					tunetest.WantText(t, tunetest.Prose(doc), test.says...)
				}
				tunetest.WantAdvice(t, doc, test.workers)
				if took > 30*time.Second {
					t.Errorf("took %v of simulated time, want under 30 s", took)
				}
			}
		})
	}
}

func TestUnevenListsGetAdviceForAllTheirItems(t *testing.T) {
	long := func(d time.Duration, is func(i int) bool) func(int) time.Duration {
		return func(i int) time.Duration {
			if is(i) {
				return d
			}
			return ms
		}
	}
	for name, item := range map[string]func(int) time.Duration{
		"one in 37":  long(50*ms, func(i int) bool { return i%37 == 13 }),
		"one in 500": long(time.Second, func(i int) bool { return i%500 == 0 }),
		"the first":  long(200*ms, func(i int) bool { return i == 0 }),
		"a cluster":  long(50*ms, func(i int) bool { return i%1000 > 950 }),
		"a ramp":     func(i int) time.Duration { return time.Duration(1+i%1000) * 20 * time.Microsecond },
	} {
		for _, n := range []int{1000, 10_000} {
			for _, budget := range []time.Duration{time.Second, 20 * time.Second} {
				m := model{n: n, procs: 2, item: item, budget: budget, noise: 0.03}
				doc, _, err := m.tune(t, 1)
				if err != nil {
					t.Fatal(err)
				}
				workers := doc.Tunings[0].Workers
				got, _ := m.unevenPass(pool(workers, 1), n)
				if best, _ := m.unevenPass(pool(256, 1), n); got > 1.4*best {
					t.Errorf("%s, %d items in %v: %d workers take %.1f times as long as 256:\n%s", name, n, budget, workers, got/best, tunetest.Prose(doc))
				}
				if text := tunetest.Prose(doc); strings.Contains(text, "different parts") {
					t.Errorf("%s, %d items in %v:\n%s", name, n, budget, text)
				}
			}
		}
	}
}

func TestSampleThatOneItemDominatesCannotDecide(t *testing.T) {
	m := model{n: 1e6, procs: 2, item: func(i int) time.Duration {
		if i == 0 {
			return time.Second
		}
		return ms
	}}
	doc, _, err := m.tune(t, 1)
	if err != nil {
		t.Fatal(err)
	}
	text := tunetest.Prose(doc)
	tunetest.WantText(t, text, "the time allowed cannot decide", "--duration of about", "fn, grain.Workers(")
	if strings.Contains(text, "as good") {
		t.Errorf("cases that merely waited for the same item are called as good:\n%s", text)
	}
}

func TestOneStallDoesNotChangeTheAdvice(t *testing.T) {
	for workers, m := range map[int]model{
		1:  {n: 1e6, procs: 2, task: 50 * time.Microsecond, slots: 1},
		2:  {n: 1e6, procs: 2, task: 50 * time.Microsecond},
		12: {n: 1e6, procs: 2, task: 5 * ms, slots: 12},
	} {
		for at := 1; at <= 50; at++ {
			m := m
			m.stallAt = at
			doc, _, err := m.tune(t, 1)
			if err != nil {
				t.Fatal(err)
			}
			tunetest.WantAdvice(t, doc, workers)
		}
	}
}

func TestSlowTasksGetOneRound(t *testing.T) {
	m := model{n: 1e6, procs: 2, task: time.Second, slots: 12}
	doc, took, err := m.tune(t, 1)
	if err != nil || took > 5*time.Minute {
		t.Fatalf("took %v of simulated time, with error %v", took, err)
	}
	tunetest.WantAdvice(t, doc, 12, "provisional")
}

func TestNoiseIsNoGain(t *testing.T) {
	for seed := range uint64(30) {
		m := model{n: 100, procs: 2, task: ms, slots: 1, noise: 0.5}
		doc, _, err := m.tune(t, seed)
		if err != nil {
			t.Fatal(err)
		}
		tunetest.WantAdvice(t, doc, 1)
	}
}

func TestRoundsInterleaveTheCases(t *testing.T) {
	m := model{n: 1000, procs: 2, task: 50 * time.Microsecond}
	if _, _, err := m.tune(t, 1); err != nil {
		t.Fatal(err)
	}
	orders := map[string]bool{}
	for _, plan := range m.plans[len(m.plans)-(maxRounds-1):] {
		orders[plan.String()] = true
		if last := m.plans[len(m.plans)-1]; len(plan) != len(last) {
			t.Errorf("one round has %d cases and another %d", len(plan), len(last))
		}
	}
	if len(orders) != maxRounds-1 {
		t.Errorf("%d different orders, want one for each of the %d rounds after the first", len(orders), maxRounds-1)
	}
}

func TestSweepKeepsSamplesBeforeAFailure(t *testing.T) {
	m := model{n: 1000, procs: 2, task: 5 * time.Millisecond, slots: 12, failAt: 25}
	doc, _, err := m.tune(t, 1)
	if !errors.Is(err, errModel) {
		t.Fatalf("error is %v, want %v", err, errModel)
	}
	tunetest.WantAdvice(t, doc, 12, "provisional")
}

func TestCeilingBoundsEveryCase(t *testing.T) {
	m := model{n: 1000, procs: 32, task: 5 * ms, slots: 1000, ceiling: 16, most: 16}
	doc, _, err := m.tune(t, 1)
	if err != nil {
		t.Fatal(err)
	}
	tunetest.WantAdvice(t, doc, 16, "grain.Workers(16)")
}

func TestFailureIsACeiling(t *testing.T) {
	for _, test := range []struct {
		slots, most, workers int
		says                 string
	}{
		{1000, 20, 16, "failed on 24 workers"},
		{12, 20, 12, "failed on 24 workers"},
		{12, 50, 12, "no limit set (grain.For)"},
		{12, 100, 12, "no limit set (goroutine per task)"},
	} {
		m := model{n: 1000, procs: 2, task: 5 * ms, slots: test.slots, most: test.most}
		doc, _, err := m.tune(t, 1)
		if text := tunetest.Prose(doc); !errors.Is(err, errModel) || strings.Contains(text, "at least") || strings.Contains(text, "provisional") {
			t.Errorf("error %v, and:\n%s", err, text)
		}
		tunetest.WantAdvice(t, doc, test.workers, test.says, "fn, grain.Workers(")
	}
}

func TestSweepThatVanishes(t *testing.T) {
	s := sweeper{name: "Model", run: func(protocol.Plan, time.Duration) ([]sample, error) { return nil, nil }}
	_, err := s.samples(protocol.Plan{{Case: serial, Items: 1}})
	tunetest.WantError(t, err, "0 of the 1 results")
}
