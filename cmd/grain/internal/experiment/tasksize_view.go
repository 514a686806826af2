package experiment

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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

	v.table("A goroutine per task against a loop, on one core", "task", "tasks", "loop", "goroutines", "overhead", "article B")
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
	v.table("Time as a multiple of the loop's, on more cores", append(columns, forKey+", "+v.procsLabel(p.Procs))...)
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

	tenPercent := v.breakEven(1, 1.10)
	overhead := sentence("On one core, a goroutine adds less than 10%% once a task takes %s, and less than 2%% once it takes %s.", tenPercent, v.breakEven(1, 1.02))
	v.note(sentence("Ten square roots take %s here. A thousand take %s, where they took 45 µs in article B, so the same work now hides far less of a goroutine's cost.",
		v.figure(ten.name(bareKey, 1), probe.Time), v.figure(p.rootsTask(1000).name(bareKey, 1), probe.Time)))
	v.note(sentence("On a task of ten roots, a goroutine %s compared with the loop.", v.compare(ten.name(goroutineKey, 1), ten.name(loopKey, 1)).saving(1)))
	batching := sentence("A batch of 100 tiny tasks %s a goroutine for each.", v.compare(ten.name(batchKey(100), 1), ten.name(goroutineKey, 1)))
	const topic = "Shortest task worth a goroutine"
	if cores := min(p.Procs, p.Cores); cores > 1 {
		match := v.breakEven(p.Procs, 1)
		v.note(sentence("At P=%d, a goroutine per task is as fast as the loop once a task takes %s.", p.Procs, match), overhead)
		v.advice = append(v.advice, advise(topic, match.headline(), fmt.Sprintf("Run shorter tasks in a plain loop or in batches, even on %d cores.", cores), batching))
	} else {
		v.note(overhead)
		v.advice = append(v.advice, advise(topic, tenPercent.headline(), "A goroutine adds over 10% to a shorter task, and on one core it never speeds up CPU work. Use a plain loop or batches.", batching))
	}
}

// A taskLength is a figure that is infinite outside the lengths that were measured.
type taskLength struct{ figure }

// Known reports whether it was measured.
func (l taskLength) Known() bool { return !math.IsNaN(l.Median) }

func (l taskLength) String() string {
	switch {
	case math.IsInf(l.Median, -1):
		return "roughly " + duration(taskLengths[0]) + " or less"
	case math.IsInf(l.Median, 1):
		return "roughly " + duration(taskLengths[len(taskLengths)-1]) + " or more"
	}
	return l.figure.String()
}

func (l taskLength) headline() headline {
	if math.IsInf(l.Median, 0) {
		return headline{text: l.String()}
	}
	return l.figure.headline()
}

// breakEven returns the task length at which the time of a goroutine per task,
// over that of the loop, falls to target. Its interval comes from the measured
// length that is nearest to it: one ten times away would multiply the noise.
func (v *view) breakEven(procs int, target float64) taskLength {
	cases := func(length time.Duration) (goroutines, loop string) {
		t := v.plan.calibratedTask(length)
		return t.name(goroutineKey, procs), t.name(loopKey, procs)
	}
	floor := 1 / float64(min(procs, v.plan.Cores))
	median := crossing(func(length time.Duration) float64 { return v.ratio(cases(length)).Median }, floor, target)
	distance := func(length time.Duration) float64 { return math.Abs(math.Log(float64(length) / median)) }
	nearest := slices.MinFunc(taskLengths, func(a, b time.Duration) int { return cmp.Compare(distance(a), distance(b)) })
	goroutines, loop := cases(nearest)
	ratio := v.ratio(goroutines, loop)
	implied := func(r float64) float64 {
		return max(float64(taskLengths[0]), float64(nearest)*(r-floor)/(target-floor))
	}
	length := result.Summary{Median: median, Low: min(median, implied(ratio.Low)), High: max(median, implied(ratio.High)), N: ratio.N}
	for _, other := range taskLengths { // a length that is shown to be too short bounds it
		if float64(other) < median && v.ratio(cases(other)).Low > target {
			length.Low = max(length.Low, float64(other))
		}
	}
	return taskLength{fig(length, "ns", goroutines, loop)}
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
