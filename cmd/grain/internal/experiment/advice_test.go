package experiment

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
)

// measurements are made-up samples, one for each round, by case.
type measurements map[string][]float64

func (m measurements) set(p Plan, unit string) *result.Set {
	set := &result.Set{Config: append(p.Config(), result.Config{Key: "cores", Value: "4"})}
	for name, values := range m {
		for round, v := range values {
			set.Add(name, round+1, result.Value{Value: v, Unit: unit})
		}
	}
	return set
}

// advised returns "figure. text" of the advice whose topic starts as given.
func (m measurements) advised(p Plan, unit, topic string) string {
	for _, a := range Document(m.set(p, unit)).Advice {
		if strings.HasPrefix(a.Topic, topic) {
			return a.Figure + ". " + a.Text
		}
	}
	return ""
}

// around returns seven rounds within 3% of v.
func around(v float64) []float64 {
	return []float64{0.97 * v, 0.98 * v, 0.99 * v, v, 1.01 * v, 1.02 * v, 1.03 * v}
}

// sweepOf gives each count of workers the samples of time.
func sweepOf(job string, time func(workers float64) []float64) measurements {
	m := measurements{}
	for _, workers := range fourCores.workerCounts() {
		m[sweepName(job, poolKey(workers))] = time(float64(workers))
	}
	return m
}

func TestAdviceMeetsTheStandardOfAVerdict(t *testing.T) {
	const reusing, cpuWork, waiting, shortest = "What reusing", "Workers for CPU", "Workers for waiting", "Shortest task"
	scattered := []float64{1500, 2600, 1700, 1800, 2300, 1900, 1850}
	lengths := func(samples func(float64) []float64) measurements {
		m := measurements{}
		for _, length := range taskLengths {
			task := fourCores.calibratedTask(length)
			m[task.name(loopKey, 4)], m[task.name(goroutineKey, 4)] = samples(float64(length)), samples(float64(length)/4+1500)
		}
		return m
	}
	// hashSweep is flat at 1,000 above a count that has the given samples, and slow below it.
	hashSweep := func(at float64, samples []float64) measurements {
		return sweepOf(hashJob, func(w float64) []float64 {
			if w == at {
				return samples
			}
			if w < at {
				return around(2000)
			}
			return around(1000)
		})
	}
	near, micro := lengths(around), fourCores.calibratedTask(1000)
	near[micro.name(loopKey, 4)], near[micro.name(goroutineKey, 4)] = rounds(1000), []float64{900, 1100, 1200, 1200, 1200, 1300, 1500}
	once := func(v float64) []float64 { return []float64{v} }
	for name, test := range map[string]struct {
		topic string
		m     measurements
		want  string
	}{
		"a saving":                    {reusing, measurements{reuseNeither: around(2000), reuseObjects: around(500)}, `^1.5 µs ±\d%\. Use a sync.Pool`},
		"a wide interval":             {reusing, measurements{reuseNeither: {900, 900, 900, 900, 900, 900, 900}, reuseObjects: {100, 300, 500, 500, 500, 600, 700}}, `^400 ns \(200 to 800\)\.`},
		"one across units":            {reusing, measurements{reuseNeither: {2000, 900, 900, 900, 900, 900, 900}, reuseObjects: {500, 300, 300, 300, 300, 300, 400}}, `^600 ns \(500 ns to 1.5 µs\)\.`},
		"a vague saving":              {reusing, measurements{reuseNeither: {2000, 900, 900, 900, 900, 900, 900}, reuseObjects: {100, 300, 500, 500, 500, 600, 700}}, `^at least 200 ns\. Use a sync.Pool`},
		"a loss":                      {reusing, measurements{reuseNeither: around(2000), reuseObjects: around(15_800), reuseWorkers: around(2500)}, `^a loss of 13.8 µs ±\d%\. Allocate new.* alone loses 500 ns`},
		"within the interval":         {reusing, measurements{reuseNeither: around(2000), reuseObjects: scattered}, `^none\. Allocate new`},
		"within the noise":            {reusing, measurements{reuseNeither: around(2000), reuseObjects: around(1900), noiseA: around(100), noiseB: around(110)}, `^none\.`},
		"one sample, near":            {reusing, measurements{reuseNeither: {2000}, reuseObjects: {1800}}, `^roughly none\.`},
		"one sample, unclear":         {reusing, measurements{reuseNeither: {2000}, reuseObjects: {1200}}, `^$`},
		"one sample, far":             {reusing, measurements{reuseNeither: {2000}, reuseObjects: {500}}, `^roughly 1.5 µs\.`},
		"a flat best":                 {cpuWork, sweepOf(hashJob, func(w float64) []float64 { return around(1000/min(w, 4) - min(w, 256)/50) }), `^4\.`},
		"one is enough":               {cpuWork, sweepOf(hashJob, func(w float64) []float64 { return around(1000 + w) }), `^1\.`},
		"a loop does as well":         {cpuWork, measurements{sweepName(hashJob, loopKey): around(500), sweepName(hashJob, poolKey(4)): around(1000), sweepName(hashJob, poolKey(1)): around(2000)}, `plain loop is 2 times as fast as that pool`},
		"past grain's ceiling":        {waiting, sweepOf(sleepJob, func(w float64) []float64 { return around(1e6 / w) }), `stops at 64 unless you raise MaxWorkers`},
		"a doubt about P":             {cpuWork, hashSweep(4, []float64{1020, 1050, 1100, 1150, 1200, 1300, 1400}), `^roughly 4\.`},
		"P is slow but for one round": {cpuWork, hashSweep(4, []float64{900, 2000, 2000, 2000, 2000, 2000, 2000}), `^roughly 8\.`},
		"an outlier at the best": {waiting, sweepOf(sleepJob, func(w float64) []float64 {
			return append(around(1e6 / w)[:6], max(1e6/w, 1100))
		}), `^at least 4,096\.`},
		"P is too few":         {cpuWork, hashSweep(4, around(1500)), `^8\.`},
		"a doubt about fewer":  {cpuWork, hashSweep(2, []float64{1020, 1050, 1100, 1150, 1200, 1300, 1400}), `^roughly 4\.`},
		"a knee":               {waiting, sweepOf(sleepJob, func(w float64) []float64 { return around(1e6/min(w, 512) - w/100) }), `^512\.`},
		"the top of the sweep": {waiting, sweepOf(sleepJob, func(w float64) []float64 { return around(1e6 / w) }), `^at least 4,096\.`},
		"single samples":       {waiting, sweepOf(sleepJob, func(w float64) []float64 { return once(1e6 / min(w, 512)) }), `^roughly 512\.`},
		"a break-even":         {shortest, lengths(around), `^2 µs ±\d%\.`},
		"a break-even near a length that was measured": {shortest, near, `^1.27 µs \(867 ns to 1.67 µs\)\.`},
		"a rough break-even":                           {shortest, lengths(once), `^roughly 2 µs\.`},
	} {
		if got := test.m.advised(fourCores, probe.Time, test.topic); !regexp.MustCompile(test.want).MatchString(got) {
			t.Errorf("%s: %q does not match %s", name, got, test.want)
		}
	}
}

func TestAQuickRunFindsTheKneeOfADefaultOne(t *testing.T) {
	quick := fourCores
	quick.Size = Quick
	for _, knee := range []int{256, 512, 1024, 2048} {
		m := measurements{}
		for _, c := range pool(quick).cases {
			var workers int
			if _, err := fmt.Sscanf(c.Name, sweepName(sleepJob, "pool/workers=%d"), &workers); err == nil {
				m[c.Name] = around(1e6 / float64(min(workers, knee)))
			}
		}
		if got := m.advised(quick, probe.Time, "Workers for waiting"); !strings.HasPrefix(got, count(knee)+".") {
			t.Errorf("got %q, want %d", got, knee)
		}
	}
}

func TestAConnectionIsNotChargedForTheIdleProcess(t *testing.T) {
	const idle, each = 20e6, 25e3
	first := fourCores
	first.Edition = 1
	for _, got := range []string{
		measurements{serverName(10_000): {10_000 * each}}.advised(fourCores, residentGrowth, "Memory per busy"),
		measurements{serverName(100): {idle + 100*each}, serverName(10_000): {idle + 10_000*each}}.advised(first, residentBytes, "Memory per busy"),
	} {
		if !strings.HasPrefix(got, "roughly 25 kB.") {
			t.Errorf("got %q, want roughly 25 kB", got)
		}
	}
}

func TestVagueAdviceIsMeasuredFurtherOrLeftOut(t *testing.T) {
	breakEven := measurements{}
	for _, length := range taskLengths {
		task, usual := fourCores.calibratedTask(length), float64(length)/4+300
		breakEven[task.name(loopKey, 4)] = around(float64(length))
		breakEven[task.name(goroutineKey, 4)] = append(around(usual)[:6], usual+15_000)
	}
	for topic, test := range map[string]struct {
		m    measurements
		open string
	}{
		"Shortest task":       {breakEven, fourCores.calibratedTask(1000).name(goroutineKey, 4)},
		"Cost of a goroutine": {measurements{spawnWaitGroup: append(around(300)[:6], 5000)}, spawnWaitGroup},
		// Six rounds of seven show a large saving, so "none" would mislead.
		"What reusing": {measurements{reuseNeither: around(2000), reuseObjects: append(around(500)[:6], 2500)}, reuseNeither},
	} {
		set := test.m.set(fourCores, probe.Time)
		if got := test.m.advised(fourCores, probe.Time, topic); got != "" {
			t.Errorf("%s: the advice is %q, want none", topic, got)
		}
		if warnings := Document(set).Warnings; !strings.Contains(strings.Join(warnings, " "), topic) {
			t.Errorf("%s is left out without a word: %q", topic, warnings)
		}
		if open := openQuestions(fourCores, set); !slices.ContainsFunc(open, func(q runner.Question) bool { return q.Urgent && slices.Contains(q.Cases, test.open) }) {
			t.Errorf("%s: the second batch has %v, want %s first", topic, open, test.open)
		}
	}
}
