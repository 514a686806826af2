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

	tenPercent := breakEven(byLength(goroutineKey, 1), 1, 1.10)
	overhead := sentence("On one core its overhead falls under 10%% at %s and under 2%% at %s.", tenPercent, breakEven(byLength(goroutineKey, 1), 1, 1.02))
	v.note(sentence("Ten roots take %s here, and 1,000 take %s against B's 45 µs, so the same number of roots hides far less of a goroutine's cost.",
		v.figure(ten.name(bareKey, 1), probe.Time), v.figure(p.rootsTask(1000).name(bareKey, 1), probe.Time)))
	v.note(sentence("On ten roots, a goroutine %s against the loop.", v.compare(ten.name(goroutineKey, 1), ten.name(loopKey, 1)).saving(1)))
	batching := sentence("For tiny tasks, batches of 100 are %s a goroutine each.", v.compare(ten.name(batchKey(100), 1), ten.name(goroutineKey, 1)))
	const topic = "Shortest task worth a goroutine"
	if cores := min(p.Procs, p.Cores); cores > 1 {
		match := breakEven(byLength(goroutineKey, p.Procs), 1/float64(cores), 1)
		v.note(sentence("Break-even: at P=%d a goroutine per task matches the loop at %s.", p.Procs, match), overhead)
		v.advice = advice(topic, match, fmt.Sprintf("Below this a loop beats a goroutine each, even on %d cores: batch or stay serial.", cores), batching)
	} else {
		v.note(overhead)
		v.advice = advice(topic, tenPercent, "Below this a goroutine adds over 10%, and on one core it never speeds up CPU work: batch or stay serial.", batching)
	}
}

// breakEven writes the task length at which ratio falls to target, or "" if that
// was not measured. Its interval is where the ends of the ratio's fall there.
func breakEven(ratio func(time.Duration) result.Summary, floor, target float64) string {
	along := func(value func(result.Summary) float64) float64 {
		return crossing(func(length time.Duration) float64 { return value(ratio(length)) }, floor, target)
	}
	length := result.Summary{
		Median: along(func(s result.Summary) float64 { return s.Median }),
		Low:    along(func(s result.Summary) float64 { return s.Low }),
		High:   along(func(s result.Summary) float64 { return s.High }),
		N:      ratio(taskLengths[0]).N,
	}
	switch {
	case math.IsInf(length.Median, -1):
		return "roughly " + duration(taskLengths[0]) + " or less"
	case math.IsInf(length.Median, 1):
		return "roughly " + duration(taskLengths[len(taskLengths)-1]) + " or more"
	}
	return sentence("%s", fig(length, "ns"))
}

// crossing takes ratio to be floor + cost/length, with the cost seen at the last
// length above target. It is infinite outside the lengths that were measured,
// and NaN if it meets a ratio that is not known.
func crossing(ratio func(time.Duration) float64, floor, target float64) float64 {
	for i, length := range taskLengths {
		switch r := ratio(length); {
		case math.IsNaN(r) || math.IsInf(r, 0):
			return math.NaN()
		case r > target:
		case i == 0:
			return math.Inf(-1)
		default:
			before := taskLengths[i-1]
			return min(float64(length), float64(before)*(ratio(before)-floor)/(target-floor))
		}
	}
	return math.Inf(1)
}
