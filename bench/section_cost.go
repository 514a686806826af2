package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"
)

const costName = "cost"

var costMetrics = []metric{wallTime, cpuTime, allocations}

// taskSizes have fewer items as the tasks grow, which keeps the samples short.
var taskSizes = []struct {
	name                 string
	task                 func() task
	loopItems, poolItems int
}{
	{"add", addTask, 1_000_000, 100_000},
	{"sha", shaTask, 1_000_000, 30_000},
	{"1us", spinTask(time.Microsecond), 40_000, 20_000},
	{"10us", spinTask(10 * time.Microsecond), 4_000, 3_000},
}

func costSection(size sizes) *section {
	s := &section{name: costName, title: "cost of one task", rounds: 11, metrics: costMetrics}
	var byForm [][]*row
	for _, t := range taskSizes {
		loop := size.perTask(slotJobs(t.task, size.count(t.loopItems)))
		sum := size.perTask(sumJobs(t.task, size.count(t.loopItems)))
		fed := slotJobs(t.task, size.count(t.poolItems))
		want := costTargetsFor(t.name)
		for form, r := range []*row{
			newRow("for", loop, grainFor.must(want.loop...), cancellable(grainFor).must(want.cancellable...), handSplit, plainLoop, concIter),
			newRow("map", loop, grainMap.must(want.loop...), cancellable(grainMap).must(want.cancellable...), handSplitMap, concMap),
			newRow("chunks", loop, grainChunks.must(want.ranges...), handSplitChunks),
			newRow("reduce", sum, grainReduce.must(want.ranges...), handSplitReduce),
			newRow("pool", size.perTask(fed), pools(grainPool.must(want.pool...), handSplit)...),
			newRow("pool8", size.perTask(fed.fedBy(8)), pools(grainPool.must(want.pool...), handSplit)...),
			newRow("pipe", size.perTask(fed), grainPipe.must(want.pipe...), handSplit, concStream, rillOrdered),
			newRow("run", size.perTask(fed), closurePools(grainRun.must(want.run...), handSplit)...),
		} {
			r.name += "/" + t.name
			if form == len(byForm) {
				byForm = append(byForm, nil)
			}
			byForm[form] = append(byForm[form], r)
		}
	}
	s.rows = append(slices.Concat(byForm...), newRow("limiter/add", size.perTask(slotJobs(addTask, size.count(100_000))),
		grainLimiter.must(oneAllocation), channelSemaphore, failsafeLimiter))
	return s
}

type costTargets struct{ loop, cancellable, ranges, pool, pipe, run []target }

func costTargetsFor(taskName string) costTargets {
	if taskName == "add" {
		return costTargets{
			loop:        []target{within(2, handSplitName), fasterThan(4, concIter.name)},
			cancellable: []target{within(2.5, handSplitName), fasterThan(4, concIter.name)},
			ranges:      []target{within(1.2, handSplitName)},
			pool:        []target{fasterThan(4, pondPool.name), fasterThan(2.5, channelPool.name), noAllocation},
			pipe:        []target{fasterThan(10, concStream.name), fasterThan(10, rillOrdered.name), noAllocation},
			run:         []target{fasterThan(3, errGroup.name)},
		}
	}
	near, level := []target{within(1.1, handSplitName)}, []target{levelWithPeers}
	return costTargets{loop: near, cancellable: near, ranges: near, pool: level, pipe: []target{aheadOfPeers}, run: level}
}

func shortSection(size sizes) *section {
	calls := func(name string, t func() task, n int, targets ...target) *row {
		return newRow(fmt.Sprintf("%dx%s", n, name), size.perCall(slotJobs(t, n)),
			grainFor.must(targets...), handSplit, plainLoop, concIter, errGroup)
	}
	return &section{name: "short", title: "cost of one short call, back to back", rounds: 11, metrics: costMetrics, rows: []*row{
		calls("add", addTask, 10),
		calls("add", addTask, 100, nearPlainLoop),
		calls("add", addTask, 1000),
		calls("5us", spinTask(5*time.Microsecond), 10),
		calls("5us", spinTask(5*time.Microsecond), 100, within(1.2, handSplitName)),
		calls("5us", spinTask(5*time.Microsecond), 1000),
		calls("200us", spinTask(200*time.Microsecond), 2, within(1.2, handSplitName)),
	}}
}

func unevenSection(size sizes) *section {
	n := size.count(20_000)
	uneven := func(name string, long time.Duration, isLong func(int) bool) *row {
		return newRow(name, size.perTask(slotJobs(unevenTask(long, isLong), n)),
			pools(grainFor, grainPool, grainRun, handSplit, concIter)...)
	}
	return &section{name: "uneven", title: "mean cost of a task, when a few are long", rounds: 5, metrics: costMetrics, rows: []*row{
		uneven("few-long", size.duration(5*time.Millisecond), func(i int) bool { return i%(n*3/10) == n/20 }),
		uneven("long-at-end", 100*time.Microsecond, func(i int) bool { return i >= n-n/100 }),
	}}
}

func scaleSection(size sizes) *section {
	s := &section{name: "scale", title: "cost of one add, by GOMAXPROCS and number of items", rounds: 11, metrics: costMetrics}
	for _, form := range []struct {
		name   string
		runner runner
		items  int
	}{{"for", grainFor, 1_000_000}, {"pool", grainPool, 100_000}, {"pipe", grainPipe, 100_000}, {"run", grainRun, 100_000}} {
		n := size.count(form.items)
		tenfold := form.runner.must(within(1+tolerance, form.runner.name))
		tenfold.name += ", 10× items"
		for _, p := range []int{1, 2, 16} {
			// Ten runs of the smaller job make as much garbage as the larger. Fewer
			// would end before the first collection, and so never pay for theirs.
			r := newRow(fmt.Sprintf("%s/procs%d", form.name, p), size.perTaskOver(10, slotlessJobs(n)), form.runner, handSplit)
			r.contenders = append(r.contenders, newRow("", size.perTask(slotlessJobs(10*n)), tenfold).contenders...)
			for _, c := range r.contenders {
				c.measure = withProcs(p, c.measure)
			}
			s.rows = append(s.rows, r)
		}
	}
	return s
}

func withProcs(p int, measure func() (sample, error)) func() (sample, error) {
	return func() (sample, error) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(p))
		return measure()
	}
}
