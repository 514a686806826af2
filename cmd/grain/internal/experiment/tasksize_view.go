package experiment

import (
	"fmt"
	"math"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
)

// taskSizePublished is B's overhead at P=1. It gives 10 and 1,000 roots as upper bounds.
var taskSizePublished = published[string]{"1 root": 4, "10 roots": 1.8, "100 roots": 1.2, "1,000 roots": 1.02, "5,000 roots": 1.01, "45 µs": 1.02, "230 µs": 1.01}

func showTaskSize(v *view) {
	p := v.plan
	relative := func(t sizedTask, shape string, procs int) result.Summary {
		return v.ratio(t.name(shape, procs), t.name(loopKey, procs))
	}
	byLength := func(shape string, procs int) func(time.Duration) result.Summary {
		return func(d time.Duration) result.Summary { return relative(p.calibratedTask(d), shape, procs) }
	}

	v.table("A goroutine per task / a loop, on one core", "task", "tasks", "loop", "goroutines", "overhead", "published (B)")
	few, many := p.twoCounts()
	for _, t := range append(p.sizedTasks(), few, many) {
		v.row(t.name(loopKey, 1), t.label, report.Number(float64(t.n), ""), v.cell(t.name(loopKey, 1), probe.Time), v.cell(t.name(goroutineKey, 1), probe.Time),
			report.Measured(relative(t, goroutineKey, 1), "x"), taskSizePublished.cell(t.label, "x"))
	}

	wider := ascending(2, max(2, p.Procs))
	columns := []string{"task"}
	for _, procs := range wider {
		columns = append(columns, "goroutines, "+v.procsLabel(procs))
	}
	v.table("Time / the loop's time, on more cores", append(columns, forKey+", "+v.procsLabel(p.Procs))...)
	for _, t := range p.sizedTasks() {
		var cells []report.Cell
		for _, procs := range wider {
			cells = append(cells, report.Measured(relative(t, goroutineKey, procs), "x"))
		}
		v.row(t.name(loopKey, 2), t.label, append(cells, report.Measured(relative(t, forKey, p.Procs), "x"))...)
	}

	ten := p.rootsTask(10)
	v.table("Time per task of 10 roots, in batches", "tasks per goroutine", v.procsLabel(1), v.procsLabel(2))
	batchRow := func(size int, key string) {
		v.row(ten.name(key, 1), count(size), v.cell(ten.name(key, 1), probe.Time), v.cell(ten.name(key, 2), probe.Time))
	}
	batchRow(1, goroutineKey)
	for _, size := range batchSizes {
		batchRow(size, batchKey(size))
	}

	var series []report.Series
	for _, procs := range ascending(1, 2, p.Procs) {
		series = append(series, line("goroutines, "+v.procsLabel(procs), taskLengths, byLength(goroutineKey, procs)))
	}
	series = append(series, line(forKey+", "+v.procsLabel(p.Procs), taskLengths, byLength(forKey, p.Procs)),
		asPublished(line(series[0].Name, taskLengths, func(d time.Duration) result.Summary { return taskSizePublished.at(duration(d)) })))
	v.lines("Time against a plain loop, by task length", logarithmic("task length", "ns"), logarithmic("time / the loop's time", "x"), series,
		report.Mark{Label: "as fast as the loop", Value: 1})

	tenPercent, twoPercent := breakEven(byLength(goroutineKey, 1), 1, 1.10), breakEven(byLength(goroutineKey, 1), 1, 1.02)
	overhead := sentence("On one core its overhead falls under 10%% at %s and under 2%% at %s.", tenPercent, twoPercent)
	v.note(sentence("Ten roots and their signal take %s here, and a goroutine adds %s. 1,000 roots take %s against B's 45 µs, so the same number of roots hides far less of a goroutine's cost.",
		fig(v.time(ten.name(loopKey, 1)), "ns"), figure{v.time(ten.name(goroutineKey, 1)).Median - v.time(ten.name(loopKey, 1)).Median, "ns"},
		fig(v.time(p.rootsTask(1000).name(loopKey, 1)), "ns")))
	batching := sentence("Batches of 100 made tiny tasks %s as fast.", fig(v.ratio(ten.name(goroutineKey, 1), ten.name(batchKey(100), 1)), "x"))
	const topic = "Shortest task worth a goroutine"
	if cores := min(p.Procs, p.Cores); cores > 1 {
		match := breakEven(byLength(goroutineKey, p.Procs), 1/float64(cores), 1)
		v.note(sentence("Break-even: at P=%d a goroutine per task matches the loop at %s.", p.Procs, match), overhead)
		v.advice = advice(topic, match, fmt.Sprintf("Below this a goroutine per task is slower than a plain loop, even with %d cores: batch such tasks or stay serial.", cores), batching, overhead)
	} else {
		v.note(overhead)
		v.advice = advice(topic, tenPercent, "With one core a goroutine never speeds up CPU work: batch or stay serial.", batching, overhead)
	}
}

// breakEven returns the task length at which ratio falls to target. It takes
// ratio to be floor + cost/length, with the cost seen at the last length above
// the target. Outside the lengths measured it gives only a bound, as a string.
func breakEven(ratio func(time.Duration) result.Summary, floor, target float64) any {
	for i, length := range taskLengths {
		switch r := ratio(length); {
		case !r.Known():
			return figure{math.NaN(), "ns"}
		case r.Median > target:
		case i == 0:
			return "under " + duration(length)
		default:
			before := taskLengths[i-1]
			return figure{min(float64(length), float64(before)*(ratio(before).Median-floor)/(target-floor)), "ns"}
		}
	}
	return "over " + duration(taskLengths[len(taskLengths)-1])
}
