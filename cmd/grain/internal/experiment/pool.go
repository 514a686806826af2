package experiment

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

const (
	poolJobs = 10_000

	hashJob  = "hash"
	sleepJob = "sleep"
	cacheJob = "cache"
)

func sweepName(job, shape string) string { return fmt.Sprintf("Pool/job=%s/shape=%s", job, shape) }

func poolKey(workers int) string { return fmt.Sprintf("pool/workers=%d", workers) }

// workerCounts returns the sweep: powers of two, or of four when quick, and the
// counts that the claims name.
func (p Plan) workerCounts() []int {
	counts := []int{10, p.Procs, 16 * p.Procs}
	for workers := 1; workers <= 4096; workers *= pick(p, 4, 2, 2) {
		counts = append(counts, workers)
	}
	return ascending(counts...)
}

// sleeperCounts returns the sweep of the sleeping job. It has every power of two
// among which its best count lies: past a gap, "at least" would claim too much.
func (p Plan) sleeperCounts() []int { return ascending(append(p.workerCounts(), 512, 2048)...) }

func pool(p Plan) *experiment {
	e := &experiment{
		name:     "pool",
		title:    "Worker pools",
		question: "When does a pool beat a goroutine per job, and how many workers should it have?",
		method: []string{
			"The hash job is the SHA-256 of fmt.Sprintf(\"payload-%d\", n). A run has 10,000 jobs. As in article D, the time includes making the pool and its channel. The sleeping job sleeps 1 ms. Below the full size, small pools get fewer sleeping jobs, so times are given per job. " +
				"The cache job reads every cache line of a 256 KiB buffer that belongs to its worker. grain.For gets its buffers from a Local.",
			"Peak memory is the growth of resident memory over the idle process, while a producer makes jobs as fast as it can. Each job holds 1 KiB and takes P times 5 µs. The delay to start is measured with one job about every millisecond.",
			"For latency, jobs of 500 µs arrive at a fixed share of the capacity that the process has just measured. A job's latency runs from when it was due, not from when it was submitted. " +
				"The bounded queues hold 16 jobs per worker and refuse the rest. Every job yields when it ends, so that arrivals stay on time while all processors are busy.",
		},
		show: showPool,
	}
	p.addSweeps(e)
	p.addServiceCases(e)

	hash := func(workers int) string { return sweepName(hashJob, poolKey(workers)) }
	var sweep []verdict.Term
	for _, workers := range p.workerCounts() {
		if workers != p.Procs {
			sweep = append(sweep, timeOf(hash(workers)))
		}
	}
	e.claim("pool-beats-unbounded", "D", "A pool of 10 beats a goroutine per job.",
		timeRatio("a goroutine per job takes {} as long as the pool", sweepName(hashJob, goroutineKey), hash(10)).Above(1))
	e.claim("cores-are-best", "D", "For CPU work, a worker per core is about the best.",
		verdict.RatioToLeast("that pool takes {} as long as the best other size", timeOf(hash(p.Procs)), sweep...).Below(1.1))
	e.claim("too-many-workers-hurt", "D", "Far too many workers slow CPU work down.",
		timeRatio("4,096 workers take {} as long as "+count(p.Procs), hash(4096), hash(p.Procs)).Above(1.1))
	e.claim("io-wants-more-workers", "D", "Work that waits wants more workers than cores.",
		timeRatio(count(16*p.Procs)+" workers are {} as fast as "+count(p.Procs), sweepName(sleepJob, poolKey(p.Procs)), sweepName(sleepJob, poolKey(16*p.Procs))).Above(2))
	peak, _ := p.memoryUnit(peakGrowth, peakResident, "peak memory")
	bounds := e.claim("pool-bounds-memory", "D", "A pool keeps memory bounded when the producer outruns the workers.",
		verdict.Ratio("a goroutine per job takes {} as much memory", term(floodName(goroutineKey), peak), term(floodName(plainPoolKey), peak)).Above(2))
	bounds.reduced, bounds.understated = p.quick(), when(peak == peakResident, "both figures include the idle process, which this file does not record")
	steadies := e.claim("pool-steadies-latency", "D", "A pool keeps latency steady at 120% load.",
		verdict.Ratio("p99 latency is {} as high without a pool", term(arrivalName(overload, goroutineKey), probe.P99), term(arrivalName(overload, plainPoolKey), probe.P99)).Above(1))
	steadies.reduced, steadies.aside = p.quick(), func(v *view) string {
		return sentence("The pool refused %s of the jobs.", v.figure(arrivalName(overload, plainPoolKey), refusedShare))
	}
	e.claim("pool-adds-delay", "D", "At light load a pool starts a job later than a new goroutine does.",
		verdict.Ratio("the median delay is {} as long in the pool", term(delayName(plainPoolKey), probe.P50), term(delayName(goroutineKey), probe.P50)).Above(1))
	return e
}

func (p Plan) addSweeps(e *experiment) {
	hashes := tasks{poolJobs, hashPayload, 100}
	addHash := func(key string, s shape) { e.add(p.timedAs(1, sweepName(hashJob, key), hashes, s)) }
	addSleep := func(key string, s shape, atOnce int) {
		n := min(poolJobs, atOnce*pick(p, 8, 20, poolJobs))
		c := p.timed(sweepName(sleepJob, key), tasks{n, sleepMillisecond, 1100 * time.Microsecond / time.Duration(atOnce)}, s)
		c.Serial = tasks{n: n, task: workload.Add}.sum
		e.add(c)
	}
	addCache := func(key string, s shape, buffers int) {
		c := p.timed(sweepName(cacheJob, key), tasks{pick(p, 2000, poolJobs, poolJobs), rereadShared(), 2 * time.Microsecond}, s)
		c.Memory += uint64(buffers) * cacheBytes
		c.Cost += time.Duration(buffers) * 200 * time.Microsecond
		e.add(c)
	}

	addHash(goroutineKey, inSlots(goroutineEach))
	addHash(loopKey, serial)
	addHash(forKey, grainFor)
	addSleep(goroutineKey, inSlots(goroutineEach), poolJobs)
	addSleep(forKey, grainFor, p.forCeiling())
	addCache(forKey, forWithBuffers, p.forCeiling())
	for _, workers := range p.workerCounts() {
		addHash(poolKey(workers), freshPool(workers))
		if workers <= pick(p, 256, 4096, 4096) {
			addCache(poolKey(workers), poolWithBuffers(workers), workers)
		}
	}
	for _, workers := range p.sleeperCounts() {
		addSleep(poolKey(workers), freshPool(workers), workers)
		if workers >= 256 { // the best count for the sleeping job lies among these
			e.feature(sweepName(sleepJob, poolKey(workers)))
		}
	}
	e.feature(sweepName(hashJob, forKey), sweepName(hashJob, loopKey))
	if !p.quick() {
		e.feature(sweepName(cacheJob, poolKey(p.Procs)), sweepName(cacheJob, poolKey(256)))
	}
}
