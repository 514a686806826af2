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
	spawnOwnChannel  = "Spawn/shape=goroutine/answer=own-channel"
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
		{variant{spawnOwnChannel, "goroutine each, own channel", onOwnChannels}, []float64{280, 160, 3}},
		{variant{spawnChannel, "goroutine each, shared channel", onChannel(goroutineEach)}, nil},
		{variant{spawnWaitGroup, "goroutine each, WaitGroup", onWaitGroup(goroutineEach)}, []float64{131, 56, 2}},
		{variant{spawnSemaphore, "goroutine each, semaphore of P", onWaitGroup(behindSemaphore(p.Procs))}, nil},
		{variant{spawnPoolP, "pool of P", pool(p.Procs)}, nil},
		{variant{spawnPoolChannel, "pool of P, shared channel", onChannel(sharedPool(p.Procs, channelRoom))}, nil},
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
		method: []string{sentence("A shape is a way to run the tasks. Each shape runs %s additions, again and again under testing.Benchmark, and calls them all through the same func value. Workers live for the whole benchmark. "+
			"A task reports its result with an atomic add and a WaitGroup, unless its row names a channel. The hand split gives each of P goroutines an equal share of the tasks. It and grain.For write each result to its own slot.", count(additions.n)),
			"Article A gives no channel sizes. Our shared channels hold 1,024 values, and are drained while the tasks run. The article's channel shape allocates 160 B per task, which suggests a new channel for each task, so its claim is judged on that shape. " +
				"On the article's machine, the pool of 10 had one worker per core. The three ways to bound the goroutines are the pool of P, the semaphore and the hand split."},
		show: func(v *view) { showSpawn(v, rows) },
	}
	for _, r := range rows {
		e.add(p.timed(r.key, additions, r.shape))
	}
	e.feature(spawnFor, spawnChannel)

	channel := timeRatio("a channel per task takes {} as long as a WaitGroup", spawnOwnChannel, spawnWaitGroup)
	if p.Edition < 3 {
		channel = timeRatio("one shared channel takes {} as long as a WaitGroup", spawnChannel, spawnWaitGroup)
	}
	e.claim("channel-dominates", "A", "Answering on a channel costs more than the goroutine itself.", channel.Above(2))
	e.claim("small-pool-wins", "A", "A pool with a worker per core beats a goroutine per task, and allocates nothing.",
		timeRatio("a goroutine per task takes {} as long as the pool", spawnWaitGroup, spawnPoolP).Above(1),
		verdict.Value("the pool makes {} allocations per task", term(spawnPoolP, probe.Allocs)).Below(0.01))
	e.claim("big-pool-loses", "A", "A pool of 1,000 is slower than a goroutine per task.",
		timeRatio("the pool takes {} as long as the goroutines", spawnPool1000, spawnWaitGroup).Above(1))
	e.claim("per-worker-channel-wins", "A", "A channel per worker beats one shared channel.",
		timeRatio("100 workers take {} as long with a shared channel", spawnPool100, spawnPerWorker).Above(1))
	e.claim("count-not-strategy", "A", "What matters is how many goroutines run, not how they are bounded.",
		verdict.Formula("the slowest of three ways takes {} as long as the fastest", "x",
			func(v []float64) float64 { return slices.Max(v) / slices.Min(v) },
			timeOf(spawnPoolP), timeOf(spawnSemaphore), timeOf(spawnSplit)).Below(1.5))
	for _, c := range e.claims {
		c.reduced = p.unreduced().quick()
	}
	return e
}

func showSpawn(v *view, rows []spawnRow) {
	ours, theirs := report.Series{Name: "time per task"}, report.Series{Name: "time per task", Style: report.Published}
	v.table("One addition per task", "shape", "time", "memory", "allocations", "article A")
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

	v.note(sentence("With a goroutine per task, a shared channel %s a WaitGroup.", v.compare(spawnChannel, spawnWaitGroup)),
		sentence("In a pool, a shared channel %s a WaitGroup.", v.compare(spawnPoolChannel, spawnPoolP)),
		sentence("When both use a WaitGroup, a goroutine per task %s a pool.", v.compare(spawnWaitGroup, spawnPoolP)))
	v.note(sentence("Article A's channel shape allocated 160 B per task. Here, a shared channel allocates %s.", v.figure(spawnChannel, probe.Bytes)),
		sentence("A channel per task allocates %s, and %s the shared one.", v.figure(spawnOwnChannel, probe.Bytes), v.compare(spawnOwnChannel, spawnChannel)))
	v.note(sentence("grain.For %s the pool of P, and %s the hand split.", v.compare(spawnFor, spawnPoolP), v.compare(spawnFor, spawnSplit)),
		when(v.over(fig(v.ratio(spawnPoolP, spawnSplit), "x"), 1.5), "The pool hands over tasks one by one, while the other two hand over many at once."))
	addition := v.figure(spawnSerial, probe.Time)
	v.note(when(addition.Median > 0.5, sentence("In a plain loop, an addition takes %s here, through a func value that the compiler cannot remove. Article A's 0.23 ns is about one cycle, so its addition was probably optimised away.", addition)))
	v.advice = append(v.advice, advise("Cost of a goroutine", v.figure(spawnWaitGroup, probe.Time).headline(), "That is the time to start one of many goroutines and wait for it.",
		sentence("A pool takes %s per task, and grain.For takes %s.", v.figure(spawnPoolP, probe.Time), v.figure(spawnFor, probe.Time))))
}
