package experiment

import (
	"fmt"
	"math/big"
	"time"

	"github.com/grain/grain/cmd/grain/internal/machine"
	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

const (
	largestFactorial = 1500
	factorials       = 1001 // down to 500
	// factorialGarbage is more than one run of them all allocates.
	factorialGarbage = 32 << 20
)

// oneTwoFour are the values of P that E tried.
var oneTwoFour = []int{1, 2, 4}

// E's ms: the middle of its range for the loop, and the mean of its two runs for goroutines.
var (
	cpuLoopPublished      = published[int]{1: 39.25, 2: 39.25, 4: 39.25}
	cpuGoroutinePublished = published[int]{1: 85.2, 2: 46.35, 4: 28}
)

func factorial(i int) uint64 {
	product := big.NewInt(1)
	for factor := int64(1); factor <= int64(largestFactorial-i); factor++ {
		product.Mul(product, big.NewInt(factor))
	}
	var sum uint64
	for _, word := range product.Bits() {
		sum += uint64(word)
	}
	return sum
}

func cpuName(collector string) func(shape string, procs int) string {
	return func(shape string, procs int) string {
		return fmt.Sprintf("CPU/gc=%s/shape=%s/procs=%d", collector, shape, procs)
	}
}

// loopAndRivals are the shapes of E's two experiments.
var loopAndRivals = []variant{{loopKey, "loop", serial}, {goroutineKey, "goroutine each", inSlots(goroutineEach)}, {forKey, forKey, grainFor}}

func cpu(p Plan) *experiment {
	e := &experiment{
		name:     "cpu",
		title:    "CPU-bound work",
		question: "Do goroutines speed up pure computation, and on how many cores?",
		method: []string{"A run computes the factorials of 1,500 down to 500, each by multiplying a big.Int by a new big.NewInt, one factor at a time. The claims are judged with the garbage collector off, as in article E. " +
			"Free memory then limits the number of runs in a sample. The article's figures are the means of its two runs. For the loop, they are the middle of its range of 38.6 to 39.9 ms."},
		show: showCPU,
	}
	all, runs := tasks{factorials, factorial, 30 * time.Microsecond}, pick(p, 1, 1, 25)
	for _, collector := range []string{"off", "on"} {
		for _, procs := range oneTwoFour {
			if p.quick() && collector == "on" && procs != 2 {
				continue // no claim needs them, and open claims need the time
			}
			for _, s := range loopAndRivals {
				c := measured(cpuName(collector)(s.key, procs), all, s.shape, func(run func()) probe.Sample {
					fit := int(min(machine.FreeMemory()/2/factorialGarbage, uint64(runs)))
					return probe.Exactly(max(fit, 1), 1, run)
				})
				c.Procs, c.CollectorOff = procs, collector == "off"
				c.Memory, c.Cost = c.Memory+factorialGarbage, startCost+time.Duration(runs)*all.cost()
				e.add(c)
			}
		}
	}
	off := cpuName("off")
	at := func(procs int) verdict.Measure {
		return timeRatio("goroutines take {} as long as a loop", off(goroutineKey, procs), off(loopKey, procs))
	}
	e.claim("one-core-slower", "E", "On one core, goroutines make CPU work much slower.", at(1).Above(1.5))
	e.claim("two-cores-still-slower", "E", "On two cores, goroutines are still slower than a loop.", at(2).Above(1))
	e.claim("four-cores-faster", "E", "On four cores, goroutines are faster than a loop, but not four times as fast.", at(4).Between(0.25, 1))
	return e
}

// loopAgainstRivals adds the table of one of E's comparisons, with E's ms if it
// has any, and returns goroutines / loop by P.
func (v *view) loopAgainstRivals(title string, name func(shape string, procs int) string, loop, goroutines published[int]) func(procs int) result.Summary {
	relative := func(procs int) result.Summary { return v.ratio(name(goroutineKey, procs), name(loopKey, procs)) }
	columns := []string{"processors", "loop", "goroutine each", forKey, "goroutines / loop"}
	if loop != nil {
		columns = append(columns, "article E")
	}
	v.table(title, columns...)
	for _, procs := range oneTwoFour {
		var cells []report.Cell
		for _, s := range loopAndRivals {
			cells = append(cells, v.cell(name(s.key, procs), probe.Time))
		}
		cells = append(cells, report.Measured(relative(procs), "x"))
		if loop != nil {
			cells = append(cells, report.Text(fmt.Sprintf("%s / %s = %s", format(goroutines[procs], "ms"), format(loop[procs], "ms"), format(goroutines[procs]/loop[procs], "x"))))
		}
		v.row(name(loopKey, procs), v.procsLabel(procs), cells...)
	}
	return relative
}

// plotAgainstLoop plots goroutines / loop by P. E's figures go with the first series.
func (v *view) plotAgainstLoop(y report.Axis, loop, goroutines published[int], series ...report.Series) {
	theirs := line(series[0].Name, oneTwoFour, func(procs int) result.Summary { return goroutines.at(procs).Scale(1 / loop[procs]) })
	v.lines("A goroutine each against a loop", logarithmic("GOMAXPROCS", ""), y, append(series, asPublished(theirs)),
		report.Mark{Label: "as fast as the loop", Value: 1}, report.Mark{Label: "cores here", Value: float64(v.plan.Cores), OnX: true})
}

func showCPU(v *view) {
	off := v.loopAgainstRivals("1,001 factorials, collector off", cpuName("off"), cpuLoopPublished, cpuGoroutinePublished)
	on := v.loopAgainstRivals("1,001 factorials, collector on", cpuName("on"), nil, nil)
	v.plotAgainstLoop(linear("goroutines / loop", "x"), cpuLoopPublished, cpuGoroutinePublished, line("collector off", oneTwoFour, off), line("collector on", oneTwoFour, on))

	loop, goroutines := cpuName("off")(loopKey, 1), cpuName("off")(goroutineKey, 1)
	v.note(sentence("On one core, a goroutine per task %s the loop. In article E it took 2.2 times as long. A factorial averages %s here. In one run, the loop allocates %s and the goroutines allocate %s.",
		v.compare(goroutines, loop), fig(v.time(loop).Scale(1.0/factorials), "ns"), fig(v.get(loop, probe.Bytes), "B"), fig(v.get(goroutines, probe.Bytes), "B")),
		when(v.under(fig(off(1), "x"), 1.5), "The article's figure would mean an overhead of some 46 µs per goroutine, which is far more than it takes to start one."))
}
