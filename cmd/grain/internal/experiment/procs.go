package experiment

import (
	"fmt"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/internal/workload"
)

var (
	procsCounts = []int{1, 2, 4, 8, 16}
	// procsPublished is C's ms for a million goroutines.
	procsPublished = published[int]{1: 3974, 2: 2105, 4: 1482, 8: 1186, 16: 1102}
)

func procs(p Plan) *experiment {
	n := pick(p.unreduced(), 20_000, 100_000, 1_000_000)
	name := func(shape string, procs int) string {
		return fmt.Sprintf("Procs/n=%d/shape=%s/procs=%d", n, shape, procs)
	}
	widest := 2 // the largest P that has its cores; with one core the claim is untested
	e := &experiment{
		name:     "procs",
		title:    "More processors",
		question: "How much faster does the scale program run with a larger GOMAXPROCS?",
		method:   []string{sentence("This runs the program of the scale experiment, with %s goroutines that each sleep 1 µs. Article C ran a million, as the full size does, so compare the speed-ups and not the times.", count(n))},
		show:     func(v *view) { showProcs(v, name, widest) },
	}
	for _, procs := range procsCounts {
		if p.quick() && procs > 2*p.Cores {
			break // one oversubscribed row is enough
		}
		for shape, s := range []spread{goroutineEach, withGrainFor} {
			c := crowd(name([]string{goroutineKey, forKey}[shape], procs), naps(n), workload.Add, s)
			c.Procs = procs
			e.add(c)
		}
		if procs <= p.Cores {
			widest = max(widest, procs)
		}
	}
	e.claim("sublinear-in-procs", "C", "More processors help, but by less than their number.",
		timeRatio(fmt.Sprintf("%d processors are {} as fast as one", widest), name(goroutineKey, 1), name(goroutineKey, widest)).Between(1, float64(widest))).reduced = p.unreduced().quick()
	return e
}

func showProcs(v *view, name func(shape string, procs int) string, widest int) {
	speedUp := func(procs int) result.Summary { return v.ratio(name(goroutineKey, 1), name(goroutineKey, procs)) }
	theirs := func(procs int) result.Summary {
		return result.Summary{Median: procsPublished[1] / procsPublished[procs]}
	}
	v.table("The same program at each P", "processors", "time", "speed-up", "article C", "its speed-up", forKey)
	for _, procs := range procsCounts {
		ours := name(goroutineKey, procs)
		v.row(ours, v.procsLabel(procs), v.cell(ours, probe.Time), report.Measured(speedUp(procs), "x"),
			procsPublished.cell(procs, "ms"), report.Measured(theirs(procs), "x"), v.cell(name(forKey, procs), probe.Time))
	}
	v.lines("Speed-up over one processor", logarithmic("GOMAXPROCS", ""), linear("speed-up", "x"),
		[]report.Series{line("goroutine each", procsCounts, speedUp), asPublished(line("goroutine each", procsCounts, theirs))},
		report.Mark{Label: "cores here", Value: float64(v.plan.Cores), OnX: true})
	of := func(procs int, unit string) figure { return v.figure(name(goroutineKey, procs), unit) }
	system, systemLabel := v.plan.memoryUnit(probe.SystemGrowth, probe.System, "memory from the system")
	alive := v.compareIn(peakGoroutines, name(goroutineKey, widest), name(goroutineKey, 1))
	v.note(sentence("At P=1, %s goroutines were alive at the peak (%s: %s). At P=%d, %s were (%s).",
		of(1, peakGoroutines), systemLabel, of(1, system), widest, of(widest, peakGoroutines), of(widest, system)),
		when(alive.outcome == better, "More processors therefore also save work: goroutines finish sooner, and their stacks are used again."),
		"One goroutine starts all the others, and no number of processors speeds that part up.")
}
