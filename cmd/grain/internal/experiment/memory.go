package experiment

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

// The units of a memory case: growth of the process, over the number of tasks.
const (
	stackEach    = "stack-B/task"
	heapEach     = "heap-B/task"
	residentEach = "rss-B/task"
)

// memoryPublished is C's bytes per goroutine.
var memoryPublished = published[int]{1e4: 609, 1e5: 573, 1e6: 545}

func memoryName(shape string, n int) string { return fmt.Sprintf("Memory/n=%d/shape=%s", n, shape) }

const (
	parkedKey  = "parked"
	cMethodKey = "short-lived"
)

func memory(p Plan) *experiment {
	counts := pick(p, []int{1e4, 1e5}, []int{1e4, 1e5, 1e6}, []int{1e4, 1e5, 1e6})
	e := &experiment{
		name:     "memory",
		title:    "Memory per goroutine",
		question: "How much memory does a goroutine take while it waits?",
		method: []string{"A new process blocks N goroutines on one channel, with the garbage collector off. The growth of its stacks, its heap and its resident memory is divided by N. The claims are about what a goroutine costs, so they are judged on resident memory. " +
			"Article C measured something else, which is shown too: the bytes that the scale experiment allocates on the heap, divided by N. grain.For gets the same N waiting tasks, and is measured once it has started as many as it will."},
		show: func(v *view) { showMemory(v, counts) },
	}
	for _, n := range counts {
		additions := tasks{n: n, task: workload.Add}
		e.add(runner.Case{
			Name: memoryName(parkedKey, n), Cost: startCost + time.Duration(n)*3*time.Microsecond, Memory: uint64(n) * goroutineBytes,
			CollectorOff: true, // there is no garbage, and scanning a million stacks takes seconds
			Serial:       additions.sum, Measure: func() (probe.Sample, error) { return parkGoroutines(n) },
		})
		e.add(runner.Case{
			Name: memoryName(forKey, n), Cost: startCost + settleTime + additions.cost(),
			Serial: additions.sum, Measure: func() (probe.Sample, error) { return parkInFor(n) },
		})
		e.add(crowd(memoryName(cMethodKey, n), naps(n), workload.Add, goroutineEach))
	}

	resident := func(n int) verdict.Term { return term(memoryName(parkedKey, n), residentEach) }
	each := verdict.Value("each takes {} of resident memory", resident(1e5))
	largest := counts[len(counts)-1]
	e.claim("four-kilobytes", "B", "A goroutine takes 4 to 4.5 kB.", each.Between(4000, 4608))
	e.claim("million-in-five-gigabytes", "B", "A million goroutines fit in 5 GB.",
		verdict.Formula("they take {}", "B", func(v []float64) float64 { return v[0] * 1e6 }, resident(1e6)).Below(5e9))
	e.claim("under-a-kilobyte", "C", "A goroutine takes less than a kilobyte.", each.Below(1024))
	e.claim("memory-linear", "C", "Memory grows in step with the number of goroutines.",
		verdict.Ratio(fmt.Sprintf("one of %s takes {} as much as one of %s", count(largest), count(largest/10)), resident(largest), resident(largest/10)).Within(0.25))
	return e
}

// growthPerTask returns how much the process grows during hold, over n.
func growthPerTask(n int, hold func()) (probe.Sample, error) {
	before, errBefore := probe.ReadMemory()
	hold()
	after, errAfter := probe.ReadMemory()
	s := probe.Sample{Iterations: n}
	growth := after.Since(before)
	s.Add(growth.Stack/float64(n), stackEach)
	s.Add(growth.Heap/float64(n), heapEach)
	s.Add(growth.Resident/float64(n), residentEach)
	return s, errors.Join(errBefore, errAfter)
}

// parkGoroutines leaves its goroutines parked: waking a million would take
// longer than ending the process.
func parkGoroutines(n int) (probe.Sample, error) {
	var sum atomic.Uint64
	var started sync.WaitGroup
	never := make(chan struct{})
	s, err := growthPerTask(n, func() {
		started.Add(n)
		park := func(i int) {
			sum.Add(workload.Add(i))
			started.Done()
			<-never
		}
		// Most of the time goes to page faults, which every processor can take.
		starters := runtime.GOMAXPROCS(0)
		goroutineEach(func(first int) {
			for i := first; i < n; i += starters {
				go park(i)
			}
		})(starters)
		started.Wait()
	})
	if alive := runtime.NumGoroutine(); alive < n {
		return s, fmt.Errorf("only %d of %d goroutines were alive", alive, n)
	}
	s.Checksum = sum.Load()
	return s, err
}

// settleTime without a new task means that grain.For has reached its ceiling.
const settleTime = 25 * time.Millisecond

func parkInFor(n int) (probe.Sample, error) {
	var sum atomic.Uint64
	var finished sync.WaitGroup
	release := make(chan struct{})
	s, err := growthPerTask(n, func() {
		finished.Go(func() {
			withGrainFor(func(i int) {
				sum.Add(workload.Add(i))
				<-release
			})(n)
		})
		for seen := uint64(0); seen == 0 || seen != sum.Load(); {
			seen = sum.Load()
			time.Sleep(settleTime)
		}
	})
	close(release)
	finished.Wait()
	s.Checksum = sum.Load()
	return s, err
}

func showMemory(v *view, counts []int) {
	each := func(shape, unit string) func(int) result.Summary {
		return func(n int) result.Summary { return v.get(memoryName(shape, n), unit) }
	}
	resident := each(parkedKey, residentEach)
	cMethod := func(n int) result.Summary { return each(cMethodKey, probe.Bytes)(n).Scale(1 / float64(n)) }

	v.table("Memory per waiting task", "shape", "tasks", "stack", "heap", "resident", "resident in all")
	for _, s := range []variant{{key: parkedKey, label: "goroutine each"}, {key: forKey, label: forKey}} {
		for _, n := range counts {
			name := memoryName(s.key, n)
			v.row(name, s.label, report.Text(count(n)), v.cell(name, stackEach), v.cell(name, heapEach), v.cell(name, residentEach),
				report.Measured(v.get(name, residentEach).Scale(float64(n)), "B"))
		}
	}
	v.table("Article C's method: heap bytes allocated per goroutine started", "goroutines", "each", "article C", "most alive at once")
	for _, n := range counts {
		name := memoryName(cMethodKey, n)
		v.row(name, count(n), report.Measured(cMethod(n), "B"), memoryPublished.cell(n, "B"), v.cell(name, peakGoroutines))
	}
	v.lines("Bytes per goroutine, by what is counted", logarithmic("goroutines", ""), linear("memory each", "B"), []report.Series{
		line("resident", counts, resident),
		line("stack", counts, each(parkedKey, stackEach)),
		line("article C's method", counts, cMethod),
		asPublished(line("article C's method", []int{1e4, 1e5, 1e6}, memoryPublished.at)),
	}, report.Mark{Label: "article B: 4 kB", Value: 4000})

	n := 100_000
	stack := fig(each(parkedKey, stackEach)(n), "B")
	v.note(sentence("Article C's method gives %s here, although a waiting goroutine takes %s. The method counts only heap allocations, so it misses the %s of stack. It also divides by all 100K goroutines, though at the peak %s were alive.",
		fig(cMethod(n), "B"), fig(resident(n), "B"), stack, fig(each(cMethodKey, peakGoroutines)(n), "")))
	v.note(when(v.under(stack, 4000), sentence("A goroutine now starts with a stack of %s, which is less than article B's 4 kB.", stack)))
	v.note(when(each(forKey, residentEach)(n).Known(), fmt.Sprintf("grain.For lets only %d of its tasks wait at once. The rest take no memory, as they have not started.", v.plan.forCeiling())))
	v.advice = append(v.advice, advise("Memory per goroutine", v.figure(memoryName(parkedKey, n), residentEach).headline(),
		sentence("That is the resident memory of a waiting goroutine, and %s of it is stack. Deep calls add more.", stack)))
	tier := func(n int, rule string) string {
		return fmt.Sprintf(rule, count(n)) + sentence(" (%s)", join(", ",
			sentence("%s", fig(resident(n).Scale(float64(n)), "B")), sentence("%s", v.figure(memoryName(cMethodKey, n), probe.Time)))) + "."
	}
	v.asides = append(v.asides, advise("How many goroutines", headline{text: when(resident(1e4).Known(), "10K without a limit")},
		tier(1e4, "Start up to %s freely"), tier(1e5, "Watch memory up to %s"), tier(1e6, "Set a limit if there may be %s"), "More is not advised.",
		"The figures are their memory while they wait, and the time to run that many short ones."))
}
