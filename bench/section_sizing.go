package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

const (
	runLength   = 3 * time.Second
	latency     = 5 * time.Millisecond
	cpuTask     = 50 * time.Microsecond
	highCeiling = 1000
	endless     = 1 << 30 // More items than a run can finish.
)

func defaultCeiling() int { return max(64, procs()) }

func fixedName(n int) string { return fmt.Sprintf("Workers(%d)", n) }

// A scenario is a load on which each form, sizing itself, meets a sweep of fixed sizes.
type scenario struct {
	name    string
	newLoad func(length time.Duration) load
	// A fixed size has nothing to learn, so it can show its rate in a shorter run.
	length, fixedLength time.Duration
	sweep               []int
	ceiling             int // 0 for the default.
	targets             []target
	failsafe            bool

	sideBySide int // Above 0, each contender gets a process of its own.
	simulated  bool
}

func (sc scenario) rows(size sizes) []*row {
	var selfSizing []grain.Option
	callers := 2 * max(sc.ceiling, defaultCeiling())
	if sc.ceiling > 0 {
		selfSizing = append(selfSizing, grain.MaxWorkers(sc.ceiling))
	}
	sweep := slices.Compact(slices.Sorted(slices.Values(sc.sweep)))
	if size.quick {
		sweep = sweep[len(sweep)/2:][:1]
	}
	var rows []*row
	for _, f := range forms {
		r := &row{name: sc.name + "/" + strings.ToLower(f.name)}
		enter := func(name string, as role, f form, length time.Duration, opts ...grain.Option) *contender {
			c := &contender{
				name: name, role: as, sideBySide: sc.sideBySide, isolated: sc.sideBySide > 0, simulated: sc.simulated,
				measure: func() (sample, error) { return f.measure(sc.newLoad(size.duration(length)), callers, opts...) },
			}
			r.contenders = append(r.contenders, c)
			return c
		}
		self := enter("grain "+f.name, subject, f, sc.length, selfSizing...)
		self.targets = slices.Concat([]target{nearBestSize, fewRunning}, sc.targets)
		for _, n := range sweep {
			enter(fixedName(n), baseline, f, sc.fixedLength, grain.Workers(n))
		}
		if sc.failsafe && f.name == limiterForm {
			self.targets = append(self.targets, levelWithFailsafe)
			// Its default window of a second leaves it few steps in a short run.
			for _, rival := range []form{failsafeForm("failsafe-go", time.Second), failsafeForm("failsafe-go, 50 ms window", 50*time.Millisecond)} {
				enter(rival.name, peer, rival, sc.length)
			}
		}
		rows = append(rows, r)
	}
	return rows
}

func sizingSection(s *section, size sizes, scenarios ...scenario) *section {
	for _, sc := range scenarios {
		s.rows = append(s.rows, sc.rows(size)...)
	}
	return s
}

// steady is a load that is the same from start to end.
func steady(newBackend func() workload.Backend) func(time.Duration) load {
	return func(length time.Duration) load { return load{endless, length, newBackend()} }
}

func backendSection(size sizes) *section {
	top := defaultCeiling()
	// Each sweep has the backend's best size and the one below it, so the
	// smallest size that is enough is not overestimated.
	backend := func(name string, newBackend func() workload.Backend, sweep ...int) scenario {
		return scenario{
			name: name, newLoad: steady(newBackend), length: runLength, fixedLength: time.Second,
			sweep: sweep, failsafe: true, sideBySide: 14,
		}
	}
	sleeping := func() workload.Backend { return workload.Sleeping(latency) }

	wide := backend("sleep1000", sleeping, highCeiling/2, highCeiling)
	wide.ceiling, wide.failsafe, wide.sideBySide = highCeiling, false, 1 // Its timers alone take most of a core.

	tail := backend("tail", func() workload.Backend { return workload.LongTail(latency, 1) }, top/2, top)
	tail.fixedLength = runLength // A shorter run would flatter Pipe, which starts with no slow item in its way.

	slow := backend("collapse50", func() workload.Backend { return workload.Collapsing(16, 10*latency) }, 8, 15, 16, 17, 24, top)
	slow.length, slow.fixedLength, slow.simulated, slow.sideBySide = 30*time.Second, 30*time.Second, true, procs()

	refusing := backend("refuse", func() workload.Backend { return workload.Refusing(20, latency) }, 18, 19, 20, 24)
	refusing.targets = []target{fewRefusals}

	return sizingSection(
		&section{name: "backend", title: "self-sizing on tasks that wait", rounds: 3, metrics: []metric{successRate, meanRunning}}, size,
		backend("sleep", sleeping, top/2, top),
		backend("queue", func() workload.Backend { return workload.Queueing(12, latency) }, 11, 12, 16, top),
		backend("collapse", func() workload.Backend { return workload.Collapsing(16, latency) }, 15, 16, 18, top),
		refusing,
		tail,
		wide,
		slow,
	)
}

func spinning() workload.Backend {
	spin := spinFor(cpuTask)
	return func(context.Context) error { spin(0); return nil }
}

func cpuSection(size sizes) *section {
	p := procs()
	return sizingSection(
		&section{name: "cpu", title: "self-sizing on CPU work", rounds: 3, metrics: []metric{successRate, meanRunning}}, size,
		scenario{
			name: "50us", newLoad: steady(spinning), length: runLength, fixedLength: runLength / 15,
			sweep: []int{max(1, p/2), p, min(2*p, defaultCeiling()), defaultCeiling()},
		})
}

func phaseSection(size sizes) *section {
	top := defaultCeiling()
	sleeping := func() workload.Backend { return workload.Sleeping(latency) }
	phases := func(name string, first, second func() workload.Backend) scenario {
		newLoad := func(length time.Duration) load {
			// As many items as the best size would finish in length.
			half := int64(length / (cpuTask/time.Duration(procs()) + latency/time.Duration(top)))
			before, after := first(), second()
			// The phase goes by order of starting, since a loop takes its indexes in any order.
			var started atomic.Int64
			return load{int(2 * half), 2 * length, func(ctx context.Context) error {
				if started.Add(1) <= half {
					return before(ctx)
				}
				return after(ctx)
			}}
		}
		return scenario{name: name, newLoad: newLoad, length: runLength, fixedLength: runLength / 6, sweep: []int{top / 2, top}}
	}
	return sizingSection(
		&section{name: "phases", title: "self-sizing when the work changes", rounds: 1, metrics: []metric{successRate, meanRunning}}, size,
		phases("cpu-sleep", spinning, sleeping),
		phases("sleep-cpu", sleeping, spinning),
	)
}

// formRows has a row for each form with default options, and nothing to compare it with.
func formRows(want target, measure func(form) (sample, error)) []*row {
	var rows []*row
	for _, f := range forms {
		rows = append(rows, &row{name: strings.ToLower(f.name), contenders: []*contender{{
			name: "grain " + f.name, targets: []target{want},
			measure: func() (sample, error) { return measure(f) },
		}}})
	}
	return rows
}

func busySection(size sizes) *section {
	bound := 2 * procs()
	return &section{
		name: "busy", title: "CPU work while another program uses every core", rounds: 1,
		metrics: []metric{successRate, meanRunning},
		rows: formRows(target{fmt.Sprintf("running ≤ %d", bound), own(meanRunning), atMost(float64(bound))}, func(f form) (sample, error) {
			l := steady(spinning)(size.duration(runLength))
			return besideHog(func() (sample, error) { return f.measure(l, 2*defaultCeiling()) })
		}),
	}
}

func burstSection() *section {
	const items = 50
	return &section{
		name: "burst", title: "a short job: 50 items that each sleep 20 ms", rounds: 7,
		metrics: []metric{jobTime},
		rows: formRows(target{"≤ 45 ms", own(jobTime), atMost(45)}, func(f form) (sample, error) {
			return f.measure(load{items, time.Minute, workload.Sleeping(20 * time.Millisecond)}, items)
		}),
	}
}
