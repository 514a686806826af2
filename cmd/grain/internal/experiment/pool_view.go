package experiment

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

func showPool(v *view) {
	showPublishedPool(v)
	showSweeps(v)
	showService(v)
}

func showPublishedPool(v *view) {
	v.table("10,000 hash jobs", "shape", "time", "memory", "allocations", "article D")
	for _, r := range []struct{ key, label, published string }{
		{goroutineKey, "goroutine each", "2.5 ms, 639 kB, 39.8K"},
		{poolKey(10), "pool of 10", "1.79 ms, 321 kB, 19.8K"},
		{forKey, forKey, ""},
	} {
		name := sweepName(hashJob, r.key)
		v.row(name, r.label, v.cell(name, probe.Time), v.cell(name, probe.Bytes), v.cell(name, probe.Allocs), report.Text(r.published))
	}
	v.note(sentence("A goroutine per job %s the pool of 10. In article D it took 1.4 times as long.", v.compare(sweepName(hashJob, goroutineKey), sweepName(hashJob, poolKey(10)))),
		sentence("In a plain loop the job itself takes %s.", fig(v.time(sweepName(hashJob, loopKey)).Scale(1.0/poolJobs), "ns")))
}

func showSweeps(v *view) {
	counts, procs := v.plan.sleeperCounts(), v.plan.Procs
	perJob := func(job, key string) result.Summary {
		if job == hashJob {
			return v.time(sweepName(job, key)).Scale(1.0 / poolJobs)
		}
		return v.time(sweepName(job, key))
	}
	byWorkers := func(job string) func(int) result.Summary {
		return func(workers int) result.Summary { return perJob(job, poolKey(workers)) }
	}
	v.table("Time per job, by number of workers", "workers", "hash", "sleep 1 ms", "reread 256 KiB")
	row := func(key, label string) {
		name := sweepName(hashJob, key)
		if !v.time(name).Known() {
			name = sweepName(sleepJob, key)
		}
		v.row(name, label, report.Measured(perJob(hashJob, key), "ns"), report.Measured(perJob(sleepJob, key), "ns"), report.Measured(perJob(cacheJob, key), "ns"))
	}
	for _, workers := range counts {
		row(poolKey(workers), count(workers))
	}
	row(goroutineKey, "goroutine each")
	row(loopKey, "plain loop")
	row(forKey, forKey)
	v.lines("Time per job against the number of workers", logarithmic("workers", ""), logarithmic("time per job", "ns"), []report.Series{
		line("hash", counts, byWorkers(hashJob)), line("sleep 1 ms", counts, byWorkers(sleepJob)), line("reread 256 KiB", counts, byWorkers(cacheJob)),
	}, report.Mark{Label: "P", Value: float64(procs), OnX: true})

	against := func(job string, a, b int) comparison {
		return v.compare(sweepName(job, poolKey(a)), sweepName(job, poolKey(b)))
	}
	v.note(sentence("When each worker has a 256 KiB buffer, a pool of 256 %s a pool of P.", against(cacheJob, 256, procs)),
		when(v.under(fig(v.ratio(sweepName(cacheJob, poolKey(256)), sweepName(cacheJob, poolKey(procs))), "x"), 1.25),
			"Cache locality matters little here. A worker keeps its processor for many jobs in a row, so only a few buffers are in use at any time."))

	hashes := func(key string) comparison {
		return v.compare(sweepName(hashJob, key), sweepName(hashJob, poolKey(procs)))
	}
	v.advice = append(v.advice,
		advise("Workers for CPU work", v.fewestWorkers(hashJob, procs),
			sentence("For jobs as short as one hash, a pool of 4,096 %s a pool of %d.", against(hashJob, 4096, procs), procs),
			sentence("grain.For %s the pool of %d.", hashes(forKey), procs),
			when(hashes(loopKey).outcome == better || hashes(loopKey).outcome == same, sentence("Even a plain loop %s that pool.", hashes(loopKey)))),
		advise("Workers for waiting work", v.fewestWorkers(sleepJob, 1),
			"That is for 10K waits of 1 ms. For your own work, multiply the calls per second by the wait in seconds, if the service that you call can take that many.",
			fmt.Sprintf("grain stops at %d unless you raise MaxWorkers.", v.plan.forCeiling())))
}

// asGood is how much slower than the best a count may be and still be as good.
const asGood = 1.1

// fewestWorkers returns the smallest count that is as good as the best.
//
// So that runs on one machine agree, noise is resolved towards the usual count. A
// smaller one must be shown to be as good. The usual one may seem slightly worse,
// as long as that is not shown.
func (v *view) fewestWorkers(job string, usual int) headline {
	name := func(workers int) string { return sweepName(job, poolKey(workers)) }
	counts := slices.DeleteFunc(v.plan.sleeperCounts(), func(workers int) bool { return !v.time(name(workers)).Known() })
	if len(counts) < 2 {
		return headline{}
	}
	best := slices.MinFunc(counts, func(a, b int) int { return cmp.Compare(v.time(name(a)).Median, v.time(name(b)).Median) })
	var h headline
	chosen, sure := 0, v.margin <= crowded
	for _, workers := range counts {
		r := v.ratio(name(workers), name(best))
		shownWorse, shownGood := v.over(fig(r, "x"), asGood), r.HasInterval() && r.High <= asGood
		if r.HasInterval() && !shownWorse && !shownGood {
			h.open = append(h.open, name(workers), name(best))
		}
		tolerance := asGood
		if workers == usual && r.HasInterval() {
			tolerance = slightRatio
		}
		// The table's medians must agree with the ratio within rounds.
		if behind := max(r.Median, v.time(name(workers)).Median/v.time(name(best)).Median); behind <= tolerance && !shownWorse {
			if chosen = workers; workers >= usual || workers == best || shownGood {
				sure = sure && shownGood
				break
			}
		}
		sure = sure && shownWorse
	}
	switch h.text = count(chosen); {
	case chosen == counts[len(counts)-1]:
		h.text = "at least " + h.text
	case !sure:
		h.text = "roughly " + h.text
	}
	return h
}

func showService(v *view) {
	shapes := []variant{
		{key: goroutineKey, label: "goroutine each"}, {key: plainPoolKey, label: "pool of P, short queue"},
		{key: grainPoolKey, label: grainPoolKey}, {key: boundedPoolKey, label: grainPoolKey + " of P, short queue"},
	}
	peak, peakLabel := v.plan.memoryUnit(peakGrowth, peakResident, "peak memory")
	v.table("A fast producer, and a light load", "shape", peakLabel, "delay to start, p50", "p99")
	for _, s := range shapes {
		v.row(delayName(s.key), s.label, v.cell(floodName(s.key), peak), v.cell(delayName(s.key), probe.P50), v.cell(delayName(s.key), probe.P99))
	}
	var tails []report.Series
	v.table("Latency at a fixed arrival rate", "shape", "load", "p50", "p99", "refused")
	for _, percent := range []int{nearCapacity, overload} {
		tail := report.Series{Name: fmt.Sprintf("%d%% of capacity", percent)}
		for _, s := range shapes {
			name := arrivalName(percent, s.key)
			v.row(name, s.label, report.Number(float64(percent), "%"), v.cell(name, probe.P50), v.cell(name, probe.P99), v.cell(name, refusedShare))
			tail.Points = append(tail.Points, v.bar(s.label, name, probe.P99))
		}
		tails = append(tails, tail)
	}
	v.bars("The slowest 1% of accepted jobs", logarithmic("p99 latency", "ns"), tails...)

	v.note(sentence("At 120%% of capacity, the p99 latency is %s in the pool and %s with a goroutine per job. However, the pool refused %s of the jobs. Jobs beyond capacity must either wait or be refused.",
		v.figure(arrivalName(overload, plainPoolKey), probe.P99), v.figure(arrivalName(overload, goroutineKey), probe.P99), v.figure(arrivalName(overload, plainPoolKey), refusedShare)))
	v.note(sentence("To start a job at light load, a pool %s a new goroutine.", v.compareIn(probe.P50, delayName(plainPoolKey), delayName(goroutineKey))))
	saved := v.compare(sweepName(hashJob, poolKey(10)), sweepName(hashJob, goroutineKey)).saving(poolJobs)
	v.asides = append(v.asides, advise("What a pool saves per job", saved.headline(), "Skip a pool if jobs are few, the load is light or no job may wait.",
		sentence("Use one to bound memory: a fast producer took %s with a pool and %s without.", v.figure(floodName(plainPoolKey), peakGrowth), v.figure(floodName(goroutineKey), peakGrowth))))
}
