package experiment

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

// A scaleWork is what each goroutine does, and C's wall time in ms by count.
type scaleWork struct {
	key, label  string
	task, quick workload.Task
	each        time.Duration
	published   published[int]
}

var (
	scaleCounts = []int{1e4, 1e5, 1e6}
	scaleWorks  = []scaleWork{
		{"sleep", "sleep 1 µs", nap, workload.Add, napCost, published[int]{1e4: 15.2, 1e5: 89.4, 1e6: 1186}},
		{"none", "no work", workload.Add, workload.Add, 0, published[int]{1e4: 12.1, 1e5: 82.7, 1e6: 1105}},
		{"fib10", "fib(10)", fibTask(10), plus(55), 200, published[int]{1e4: 28.4, 1e5: 276, 1e6: 2845}},
		{"fib20", "fib(20)", fibTask(20), plus(6765), 12 * time.Microsecond, published[int]{1e4: 129, 1e5: 1279, 1e6: 12687}},
	}
	// C's MB allocated and MB from the system, with the sleep.
	scaleAllocated = published[int]{1e4: 5.8, 1e5: 54.7, 1e6: 519.6}
	scaleSystem    = published[int]{1e4: 19.7, 1e5: 68.2, 1e6: 595.3}
)

func fib(n int) uint64 {
	if n < 2 {
		return uint64(n)
	}
	return fib(n-1) + fib(n-2)
}

func fibTask(n int) workload.Task { return func(i int) uint64 { return uint64(i) + fib(n) } }

func plus(k uint64) workload.Task { return func(i int) uint64 { return uint64(i) + k } }

func scaleName(work string, n int, shape string) string {
	return fmt.Sprintf("Scale/work=%s/n=%d/shape=%s", work, n, shape)
}

func scale(p Plan) *experiment {
	e := &experiment{
		name:     "scale",
		title:    "From ten thousand to a million",
		question: "What happens to time, memory and the scheduler as the number of goroutines grows to a million?",
		method: []string{"A sample is one cold run, in which a new process starts N goroutines. Each does its work and sends on a channel with room for N. When all are done, the channel is drained. grain.For runs the same tasks with the same send. " +
			"Every 64th task counts the live goroutines. The number of garbage collections, their share of the available CPU time, and the wait for a processor come from runtime/metrics. Only the full size runs a million of fib(20), and the longest cases of grain.For."},
		show: showScale,
	}
	for _, w := range scaleWorks {
		most := pick[int](p, 1e5, 1e6, 1e6)
		if w.key == "fib20" {
			most = pick[int](p, 1e4, 1e5, 1e6)
		}
		for _, n := range scaleCounts {
			if t := (tasks{n, w.task, w.each}); n <= most {
				e.add(crowd(scaleName(w.key, n, goroutineKey), t, w.quick, goroutineEach))
				if n < most || w.key == "sleep" || p.Size == Full {
					e.add(crowd(scaleName(w.key, n, forKey), t, w.quick, withGrainFor))
				}
			}
		}
	}

	of := func(work string, n int, unit string) verdict.Term {
		return term(scaleName(work, n, goroutineKey), unit)
	}
	peakOver := func(n int) verdict.Check {
		return verdict.Ratio("it is {} as high at 100K as at "+count(n), of("sleep", 1e5, taskRate), of("sleep", n, taskRate)).Above(1)
	}
	e.claim("throughput-peaks-at-100k", "C", "Throughput is highest at about 100,000 goroutines.", peakOver(1e4), peakOver(1e6))
	e.claim("million-alive", "C", "The million goroutines of the article's program exist at the same time.",
		verdict.Value("{} are alive at the peak", of("sleep", 1e6, peakGoroutines)).Above(500_000))
	e.claim("work-hurts-scaling", "C", "Goroutines that do real work scale worse than empty ones.",
		verdict.Formula("from 10K to 100K, time grows {} as much with work as without", "x",
			func(v []float64) float64 { return (v[0] / v[1]) / (v[2] / v[3]) },
			of("fib20", 1e5, probe.Time), of("fib20", 1e4, probe.Time), of("none", 1e5, probe.Time), of("none", 1e4, probe.Time)).Above(1))
	return e
}

func showScale(v *view) {
	eachRun := func(row func(w scaleWork, n int, name, label string)) {
		for _, w := range scaleWorks {
			for _, n := range scaleCounts {
				row(w, n, scaleName(w.key, n, goroutineKey), count(n)+", "+w.label)
			}
		}
	}
	v.table("Wall time", "tasks", "goroutine each", "per second", "article C", forKey)
	eachRun(func(w scaleWork, n int, name, label string) {
		v.row(name, label, v.cell(name, probe.Time), v.cell(name, taskRate), w.published.cell(n, "ms"), v.cell(scaleName(w.key, n, forKey), probe.Time))
	})
	v.table("The runtime, with a goroutine each", "tasks", "most alive", "collections", "their CPU", "wait p50", "wait p99")
	eachRun(func(_ scaleWork, _ int, name, label string) {
		v.row(name, label, v.cell(name, peakGoroutines), v.cell(name, probe.Collections), v.cell(name, probe.CollectorCPU), v.cell(name, probe.WaitP50), v.cell(name, probe.WaitP99))
	})
	system, systemLabel := v.plan.memoryUnit(probe.SystemGrowth, probe.System, "from the system")
	v.table("Memory, with the sleep", "tasks", "allocated", "article C", systemLabel, "article C")
	for _, n := range scaleCounts {
		ours, grains := scaleName("sleep", n, goroutineKey), scaleName("sleep", n, forKey)
		v.row(ours, count(n)+", goroutine each", v.cell(ours, probe.Bytes), scaleAllocated.cell(n, "MB"), v.cell(ours, system), scaleSystem.cell(n, "MB"))
		v.row(grains, count(n)+", "+forKey, v.cell(grains, probe.Bytes), report.Text(""), v.cell(grains, system), report.Text(""))
	}

	of := func(work, unit string) func(int) result.Summary {
		return func(n int) result.Summary { return v.get(scaleName(work, n, goroutineKey), unit) }
	}
	var rates, alive []report.Series
	for _, w := range scaleWorks {
		rates = append(rates, line(w.label, scaleCounts, of(w.key, taskRate)), asPublished(line(w.label, scaleCounts, func(n int) result.Summary {
			return result.Summary{Median: 1e3 * float64(n) / w.published[n]}
		})))
		alive = append(alive, line(w.label, scaleCounts, of(w.key, peakGoroutines)))
	}
	v.lines("Goroutines finished per second", logarithmic("goroutines started", ""), logarithmic("rate", taskRate), rates)
	v.lines("The most goroutines alive at once", logarithmic("goroutines started", ""), logarithmic("alive", ""), alive)

	peak := fig(of("sleep", peakGoroutines)(1e6), "")
	v.note(sentence("Of the million, %s were alive at the peak.", peak),
		when(v.under(peak, 500_000), "The first goroutines finish before the last ones start, so this program measures turnover. The memory experiment holds a million at once."))
	growth := func(work string) figure {
		return fig(v.ratio(scaleName(work, 1e5, goroutineKey), scaleName(work, 1e4, goroutineKey)), "x")
	}
	v.note(sentence("100K goroutines take %s as long as 10K when each computes fib(20), and %s as long when they do no work. Article C found 9.9 and 6.8 times.", growth("fib20"), growth("none")),
		when(v.under(growth("none"), 9) && v.under(growth("fib20"), 11), "So the time for real work grows in step with the count. The empty run only looks better because its one-off costs are spread over more goroutines."))
}
