package experiment

import (
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

// The spawn cases that claims and notes refer to.
const (
	spawnSerial      = "Spawn/shape=serial"
	spawnChannel     = "Spawn/shape=goroutine/answer=channel"
	spawnWaitGroup   = "Spawn/shape=goroutine/answer=waitgroup"
	spawnSemaphore   = "Spawn/shape=semaphore/limit=P"
	spawnPoolP       = "Spawn/shape=pool/workers=P"
	spawnPoolChannel = "Spawn/shape=pool/workers=P/answer=channel"
	spawnPool100     = "Spawn/shape=pool/workers=100"
	spawnPool1000    = "Spawn/shape=pool/workers=1000"
	spawnPerWorker   = "Spawn/shape=per-worker/workers=100"
	spawnSplit       = "Spawn/shape=hand-split"
	spawnFor         = "Spawn/shape=" + forKey
)

// A spawnRow is a shape and A's ns/op, B/op and allocs/op for it.
type spawnRow struct {
	variant
	published []float64
}

func spawn(p Plan) *experiment {
	pool := func(workers int) shape { return onWaitGroup(sharedPool(workers, channelRoom)) }
	rows := []spawnRow{
		{variant{spawnSerial, "serial loop", serial}, []float64{0.23, 0, 0}},
		{variant{spawnChannel, "goroutine each, channel", onChannel(goroutineEach)}, []float64{280, 160, 3}},
		{variant{spawnWaitGroup, "goroutine each, WaitGroup", onWaitGroup(goroutineEach)}, []float64{131, 56, 2}},
		{variant{spawnSemaphore, "goroutine each, semaphore of P", onWaitGroup(behindSemaphore(p.Procs))}, nil},
		{variant{spawnPoolP, "pool of P", pool(p.Procs)}, nil},
		{variant{spawnPoolChannel, "pool of P, channel", onChannel(sharedPool(p.Procs, channelRoom))}, nil},
		{variant{"Spawn/shape=pool/workers=P/queue=0", "pool of P, unbuffered", onWaitGroup(sharedPool(p.Procs, 0))}, nil},
		{variant{"Spawn/shape=pool/workers=10", "pool of 10", pool(10)}, []float64{96, 0, 0}},
		{variant{spawnPool100, "pool of 100", pool(100)}, []float64{193, 0, 0}},
		{variant{spawnPool1000, "pool of 1,000", pool(1000)}, []float64{244, 0, 0}},
		{variant{spawnPerWorker, "per-worker pool of 100", onWaitGroup(perWorkerPool(100))}, []float64{74}},
		{variant{"Spawn/shape=per-worker/workers=1000", "per-worker pool of 1,000", onWaitGroup(perWorkerPool(1000))}, nil},
		{variant{spawnSplit, "hand split over P", handSplit}, nil},
		{variant{spawnFor, forKey, grainFor}, nil},
		{variant{"Spawn/shape=" + grainPoolKey, grainPoolKey, onWaitGroup(withGrainPool)}, nil},
	}
	additions := tasks{n: pick(p, 20_000, 100_000, 1_000_000), task: workload.Add}
	if p.Edition > 1 {
		additions.n = 50_000 // at every size: how far the producer gets ahead changes what a goroutine costs
	}
	e := &experiment{
		name:     "spawn",
		title:    "The cost of starting a goroutine",
		question: "What does it cost to get one addition onto another goroutine, and its result back?",
		method: []string{sentence("Each shape runs %s additions, all called through the same func value, again and again under testing.Benchmark. Workers live for the whole benchmark. "+
			"A task answers with an atomic add and a WaitGroup unless its row says channel; the hand split and grain.For write each result to its own slot. "+
			"A gives no channel sizes: ours hold 1,024, and answers are drained meanwhile. On A's machine the pool of 10 was the pool of P.", count(additions.n))},
		show: func(v *view) { showSpawn(v, rows) },
	}
	for _, r := range rows {
		e.add(p.timed(r.key, additions, r.shape))
	}
	e.feature(spawnFor)

	e.claim("channel-dominates", "A", "Answering on a channel costs more than the goroutine itself.",
		timeRatio("goroutine with channel / with WaitGroup", spawnChannel, spawnWaitGroup).Above(2))
	e.claim("small-pool-wins", "A", "A pool with a worker per core beats a goroutine per task, and allocates nothing.",
		timeRatio("goroutine with WaitGroup / pool of P", spawnWaitGroup, spawnPoolP).Above(1),
		verdict.Value("the pool's allocations per task", term(spawnPoolP, probe.Allocs)).Below(0.01))
	e.claim("big-pool-loses", "A", "A pool of 1,000 is slower than a goroutine per task.",
		timeRatio("pool of 1,000 / goroutine with WaitGroup", spawnPool1000, spawnWaitGroup).Above(1))
	e.claim("per-worker-channel-wins", "A", "A channel per worker beats one shared channel.",
		timeRatio("at 100 workers, shared / per-worker", spawnPool100, spawnPerWorker).Above(1))
	e.claim("count-not-strategy", "A", "What matters is how many goroutines run, not how they are bounded.",
		verdict.Formula("of pool, semaphore and hand split, slowest / fastest", "x",
			func(v []float64) float64 { return slices.Max(v) / slices.Min(v) },
			timeOf(spawnPoolP), timeOf(spawnSemaphore), timeOf(spawnSplit)).Below(1.5))
	for _, c := range e.claims {
		c.reduced = p.unreduced().quick()
	}
	return e
}

func showSpawn(v *view, rows []spawnRow) {
	ours, theirs := report.Series{Name: "time per task"}, report.Series{Name: "time per task", Style: report.Published}
	v.table("One addition per task", "shape", "time", "memory", "allocations", "published (A)")
	for _, r := range rows {
		var figures []string
		for i, value := range r.published {
			figures = append(figures, report.Format(value, []string{probe.Time, probe.Bytes, probe.Allocs}[i]))
		}
		v.row(r.key, r.label, v.cell(r.key, probe.Time), v.roundedCell(r.key, probe.Bytes), v.roundedCell(r.key, probe.Allocs), report.Text(strings.Join(figures, ", ")))
		ours.Points = append(ours.Points, v.bar(r.label, r.key, probe.Time))
		if r.published != nil {
			theirs.Points = append(theirs.Points, report.Point{Label: r.label, Y: result.Summary{Median: r.published[0]}})
		}
	}
	v.bars("Time per task, by shape", logarithmic("time per task", probe.Time), ours, theirs)

	v.note(sentence("Changing one thing at a time: with a goroutine each, answering on a channel is %s a WaitGroup; in a pool it is %s one. When both use a WaitGroup, a goroutine each is %s a pool.",
		v.compare(spawnChannel, spawnWaitGroup), v.compare(spawnPoolChannel, spawnPoolP), v.compare(spawnWaitGroup, spawnPoolP)),
		sentence("A's channel shape allocated 160 B per task and ours, which shares one channel, %s.", v.figure(spawnChannel, probe.Bytes)))
	v.note(sentence("grain.For is %s the pool of P, and %s the hand split.", v.compare(spawnFor, spawnPoolP), v.compare(spawnFor, spawnSplit)),
		when(v.over(fig(v.ratio(spawnPoolP, spawnSplit), "x"), 1.5), "The pool hands over every task, and the other two whole shares."))
	addition := v.figure(spawnSerial, probe.Time)
	v.note(when(addition.Median > 0.5, sentence("The serial addition takes %s here, through a func value that the compiler cannot remove. A's 0.23 ns is about one cycle, so its addition was probably optimised away.", addition)))
	v.advice = advice("Cost of a goroutine", v.figure(spawnWaitGroup, probe.Time), "That is to start and await each of many.",
		sentence("A task costs %s in a pool, and %s in grain.For.", v.figure(spawnPoolP, probe.Time), v.figure(spawnFor, probe.Time)))
}
