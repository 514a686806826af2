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
	v.table("10,000 hash jobs", "shape", "time", "memory", "allocations", "published (D)")
	for _, r := range []struct{ key, label, published string }{
		{goroutineKey, "goroutine each", "2.5 ms, 639 kB, 39.8K"},
		{poolKey(10), "pool of 10", "1.79 ms, 321 kB, 19.8K"},
		{forKey, forKey, ""},
	} {
		name := sweepName(hashJob, r.key)
		v.row(name, r.label, v.cell(name, probe.Time), v.cell(name, probe.Bytes), v.cell(name, probe.Allocs), report.Text(r.published))
	}
	v.note(sentence("A goroutine each is %s the pool of 10; D found it 1.4× as slow.", v.compare(sweepName(hashJob, goroutineKey), sweepName(hashJob, poolKey(10)))),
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
	v.note(sentence("With a 256 KiB buffer each, 256 workers are %s P.", against(cacheJob, 256, procs)),
		when(v.under(fig(v.ratio(sweepName(cacheJob, poolKey(256)), sweepName(cacheJob, poolKey(procs))), "x"), 1.25),
			"Locality matters little here: a worker keeps its processor for many jobs in a row, so few buffers are in use however many there are."))

	hashes := func(key string) comparison {
		return v.compare(sweepName(hashJob, key), sweepName(hashJob, poolKey(procs)))
	}
	v.advice = slices.Concat(
		advice("Workers for CPU work", v.fewestWorkers(hashJob, procs), "That is for jobs as short as a hash.",
			sentence("4,096 are %s %d.", against(hashJob, 4096, procs), procs),
			sentence("grain.For is %s a pool of %d.", hashes(forKey), procs),
			when(hashes(loopKey).outcome != worse, sentence("Even a plain loop is %s that pool.", hashes(loopKey)))),
		advice("Workers for waiting work", v.fewestWorkers(sleepJob, 1), "That is for 10K waits of 1 ms, flat out. Use your rate times the wait, if the other side can bear it.",
			fmt.Sprintf("grain stops at %d unless you raise MaxWorkers.", v.plan.forCeiling())))
}

// asGood is how much slower than the best a count may be and still be as good.
const asGood = 1.1

// fewestWorkers writes the smallest count that is as good as the best, or "".
//
// Noise leaves a range: from the smallest count that is not shown to be worse,
// to the smallest that is shown to be as good. Of those it takes the nearest to
// usual, so that runs on one machine agree.
func (v *view) fewestWorkers(job string, usual int) string {
	name := func(workers int) string { return sweepName(job, poolKey(workers)) }
	counts := slices.DeleteFunc(v.plan.sleeperCounts(), func(workers int) bool { return !v.time(name(workers)).Known() })
	if len(counts) < 2 {
		return ""
	}
	best := slices.MinFunc(counts, func(a, b int) int { return cmp.Compare(v.time(name(a)).Median, v.time(name(b)).Median) })
	behind := func(workers int) result.Summary { return v.ratio(name(workers), name(best)) }
	chosen, sure := 0, v.margin <= crowded
	for _, workers := range counts {
		r := behind(workers)
		shownWorse := v.over(fig(r, "x"), asGood)
		// The usual count is given up only on what would make cores-are-best differ.
		seemsWorse := !r.Known() || r.Median > asGood && (!r.HasInterval() || workers != usual && v.over(fig(r, "x"), 1))
		if !shownWorse && !seemsWorse {
			if chosen = workers; workers >= usual || workers == best || r.HasInterval() && r.High <= asGood {
				break
			}
		}
		sure = sure && shownWorse
	}
	text := count(chosen)
	if r := behind(chosen); !r.HasInterval() || r.High > asGood || !sure {
		text = "roughly " + text
	}
	return when(chosen == counts[len(counts)-1], "at least ") + text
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

	v.note(sentence("At 120%% of capacity the pool's p99 is %s and a goroutine each has %s, but the pool refused %s of the jobs. No shape can do more than capacity: the excess either waits or is turned away.",
		v.figure(arrivalName(overload, plainPoolKey), probe.P99), v.figure(arrivalName(overload, goroutineKey), probe.P99), v.figure(arrivalName(overload, plainPoolKey), refusedShare)))
	v.note(sentence("At light load a pool is %s a new goroutine to start a job.", v.compareIn(probe.P50, delayName(plainPoolKey), delayName(goroutineKey))))
	saved := v.compare(sweepName(hashJob, poolKey(10)), sweepName(hashJob, goroutineKey)).saving(poolJobs)
	v.asides = advice("What a pool saves per job", saved.headline(), "Skip it for few jobs, a light load, or where none may queue.",
		sentence("Use it for its bound: a fast producer added %s with it and %s without.", v.figure(floodName(plainPoolKey), peakGrowth), v.figure(floodName(goroutineKey), peakGrowth)))
}
