package experiment

import (
	"fmt"
	"math"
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
	v.note(sentence("A goroutine each takes %s the time of the pool of 10; D found 1.4×. The job itself is only about %s, so most of that is the cost of the goroutine.",
		fig(v.ratio(sweepName(hashJob, goroutineKey), sweepName(hashJob, poolKey(10))), "x"), fig(v.time(sweepName(hashJob, poolKey(1))).Scale(1.0/poolJobs), "ns")))
}

func showSweeps(v *view) {
	counts, procs := v.plan.workerCounts(), v.plan.Procs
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
		v.row(sweepName(hashJob, key), label, report.Measured(perJob(hashJob, key), "ns"), report.Measured(perJob(sleepJob, key), "ns"), report.Measured(perJob(cacheJob, key), "ns"))
	}
	for _, workers := range counts {
		row(poolKey(workers), count(workers))
	}
	row(goroutineKey, "goroutine each")
	row(forKey, forKey)
	v.lines("Time per job against the number of workers", logarithmic("workers", ""), logarithmic("time per job", "ns"), []report.Series{
		line("hash", counts, byWorkers(hashJob)), line("sleep 1 ms", counts, byWorkers(sleepJob)), line("reread 256 KiB", counts, byWorkers(cacheJob)),
	}, report.Mark{Label: "P", Value: float64(procs), OnX: true})

	against := func(job string, a, b int) figure {
		return fig(v.ratio(sweepName(job, poolKey(a)), sweepName(job, poolKey(b))), "x")
	}
	cache := against(cacheJob, 256, procs)
	v.note(sentence("With a 256 KiB buffer each, 256 workers take %s the time of P.", cache),
		when(cache.value < 1.25, "Locality matters little here: a worker keeps its processor for many jobs in a row, so few buffers are in use however many there are."))

	best, enough := fewestWorkers(counts, byWorkers(hashJob), 1), fewestWorkers(counts, byWorkers(sleepJob), 1.1)
	v.advice = slices.Concat(
		advice("Workers for CPU work", procs, sentence("Start from one per processor. On jobs as short as a hash the best count was %s, P took %s its time, and 4,096 took %s that of P.",
			best, against(hashJob, procs, int(best.value)), against(hashJob, 4096, procs)),
			sentence("grain.For, with no options, took %s the time of P workers.", fig(v.ratio(sweepName(hashJob, forKey), sweepName(hashJob, poolKey(procs))), "x"))),
		advice("Workers for waiting work", enough, sentence("Jobs that wait 1 ms kept gaining up to about this many; %d workers were already %s as fast as %d. Use the rate that you need times the wait, within what the other side can bear.",
			16*procs, against(sleepJob, procs, 16*procs), procs)))
}

// fewestWorkers returns the smallest count whose time is within slack times the best.
func fewestWorkers(counts []int, timeAt func(int) result.Summary, slack float64) figure {
	best := math.Inf(1)
	for _, workers := range counts {
		if t := timeAt(workers); t.Known() {
			best = min(best, t.Median)
		}
	}
	for _, workers := range counts {
		if timeAt(workers).Median <= slack*best {
			return figure{float64(workers), ""}
		}
	}
	return figure{math.NaN(), ""}
}

func showService(v *view) {
	shapes := []variant{
		{key: goroutineKey, label: "goroutine each"}, {key: plainPoolKey, label: "pool of P, short queue"},
		{key: grainPoolKey, label: grainPoolKey}, {key: boundedPoolKey, label: grainPoolKey + " of P, short queue"},
	}
	v.table("A fast producer, and a light load", "shape", "peak resident", "delay to start, p50", "p99")
	for _, s := range shapes {
		v.row(delayName(s.key), s.label, v.cell(floodName(s.key), peakResident), v.cell(delayName(s.key), probe.P50), v.cell(delayName(s.key), probe.P99))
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

	of := func(name, unit string) figure { return fig(v.get(name, unit), unit) }
	v.note(sentence("At 120%% of capacity the pool's p99 is %s and a goroutine each has %s, but the pool refused %s of the jobs. No shape can do more than capacity: the excess either waits or is turned away.",
		of(arrivalName(overload, plainPoolKey), probe.P99), of(arrivalName(overload, goroutineKey), probe.P99), of(arrivalName(overload, plainPoolKey), refusedShare)))
	saved := figure{(v.time(sweepName(hashJob, goroutineKey)).Median - v.time(sweepName(hashJob, poolKey(10))).Median) / poolJobs, "ns"}
	v.asides = advice("What a pool saves per job", saved,
		sentence("With few jobs or a light load that is not worth a pool: an idle one started a job in %s and a new goroutine in %s, and a busy one makes jobs queue, so avoid it where no delay is allowed.",
			of(delayName(plainPoolKey), probe.P50), of(delayName(goroutineKey), probe.P50)),
		sentence("Use one for its bound: under a fast producer it held %s against %s.", of(floodName(plainPoolKey), peakResident), of(floodName(goroutineKey), peakResident)))
}
