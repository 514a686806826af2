package sweep

import (
	"fmt"
	"math"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

var method = []string{
	"A sweep runs the function in several ways, called cases. Each case is a Go benchmark that runs the function over the items again and again, and its time includes starting the workers. " +
		"A pool is a set of workers that take batches of items from one buffered channel. The time per task is the elapsed time divided by the number of tasks done.",
	"A round runs each case once, in a new process. Under grain tune, the first round adds workers until well after the gains stop. Later rounds repeat the cases that are not far behind, in shuffled order. " +
		"All cases run the same items. That is the whole list or, if that would be slow, one sample taken from all over it. " +
		"A case that took over 2.5 times as long as the best on a smaller sample is not run again. Its row gives its number of items, and it is never advised.",
	"Memory is how much more the Go runtime held after a case than before it, including stacks and garbage. The runtime gives memory back slowly, so that is close to the peak.",
	beatsRule,
}

// Describe adds the advice for each sweep in a set to doc.
func Describe(doc *report.Document, set *result.Set) {
	for _, note := range set.Notes {
		if note.Kind == noteFailed {
			doc.Warnings = append(doc.Warnings, fmt.Sprintf("Benchmark%s failed: %s", note.Name, note.Text))
		}
	}
	sweeps := readSweeps(set)
	for _, s := range sweeps {
		s.addTo(doc)
	}
	if len(sweeps) > 0 {
		doc.Subtitle = "This report says whether to run each function in parallel, on how many workers, and in what batches."
		doc.Method = append(doc.Method, method...)
	}
}

func (s measuredSweep) addTo(doc *report.Document) {
	section := report.Section{
		ID:       fmt.Sprint("sweep-", len(doc.Sections)+1),
		Title:    s.name,
		Question: fmt.Sprintf("Which way of running the function is fastest, with GOMAXPROCS=%d?", s.procs),
	}
	c, ok := s.choose()
	task := math.NaN()
	if ok {
		task, _ = c.taskCost()
		doc.Advice = append(doc.Advice, c.advice())
		doc.Tunings = append(doc.Tunings, report.Tuning{Name: s.name, Workers: c.workers})
		section.Notes = []string{curve.DescribeUSL(s.byWorkers(false)), c.littleNote()}
		doc.Warnings = append(doc.Warnings, c.doubts()...)
	} else {
		doc.Warnings = append(doc.Warnings, s.name+" gets no advice, because that needs results for the plain loop and for a pool of 2 or more")
	}
	section.Tables = []report.Table{s.table(c.chosen.Case, task)}
	section.Plots = []report.Plot{s.workersPlot(c.workers, task), s.casesPlot(c.chosen.Case)}
	doc.Sections = append(doc.Sections, section)
}

func label(c protocol.Case) string {
	switch {
	case c == serial:
		return "plain loop"
	case c == goroutines:
		return "goroutine per task"
	case c == selfSized:
		return "grain.For"
	case c.Batch > 1:
		return fmt.Sprintf("pool of %d, batches of %d", c.Workers, c.Batch)
	default:
		return fmt.Sprint("pool of ", c.Workers)
	}
}

// fewerItems marks a case that did not run the shared sample.
func (c measuredCase) fewerItems() string {
	if !c.outrun {
		return ""
	}
	return fmt.Sprintf("(%s items)", report.Format(c.items(), ""))
}

// table takes the nanoseconds of a task in a plain loop.
func (s measuredSweep) table(chosen protocol.Case, task float64) report.Table {
	table := report.Table{Columns: []string{"Case", "Time per task", "Speed-up", "CPU per task", "Allocs per task", "Memory"}}
	for _, c := range s.cases {
		speedUp := task / c.cost()
		if c.outrun { // it did other work
			speedUp = math.NaN()
		}
		table.Rows = append(table.Rows, report.Row{Highlight: c.Case == chosen, Cells: []report.Cell{
			report.Text(curve.Sentences(label(c.Case), c.fewerItems())),
			report.Measured(c.Summary(protocol.UnitTime), "ns"),
			report.Number(speedUp, "x"),
			report.Number(c.Median(protocol.UnitCPU), "ns"),
			report.Number(math.Round(100*c.perItem("allocs/op"))/100, ""),
			report.Number(c.Median(protocol.UnitMemory), "B"),
		}})
	}
	return table
}

// perItem divides sample by sample, as passes may differ in length.
func (c measuredCase) perItem(unit string) float64 {
	totals, items := c.Figures[unit], c.Figures[protocol.UnitItems]
	each := make([]float64, min(len(totals), len(items)))
	for i := range each {
		each[i] = totals[i] / max(1, items[i])
	}
	return result.Summarize(each, result.Confidence).Median
}

func (s measuredSweep) workersPlot(advised int, task float64) report.Plot {
	plot := s.byWorkers(false).Plot("workers", "tasks", advised)
	plot.Caption = "These pools hand over one task at a time. If only a sample of the items was run, the wait for its last item is counted once for the whole list."
	if outrun := s.byWorkers(true); len(outrun) > 0 {
		plot.Series = append(plot.Series, outrun.Series("on fewer items"))
	}
	if curve.Positive(task) {
		plot.Marks = append(plot.Marks, report.Mark{Label: label(serial), Value: 1e9 / task})
	}
	return plot
}

// casesPlot leaves out the pools that workersPlot shows, except the chosen one
// and the one that the batches vary.
func (s measuredSweep) casesPlot(chosen protocol.Case) report.Plot {
	bars := report.Series{Name: "measured"}
	for _, c := range s.cases {
		if c.Batch != 1 || c.Case == chosen || c.Workers == s.procs {
			bars.Points = append(bars.Points, report.Point{Label: curve.Sentences(label(c.Case), c.fewerItems()), Y: c.passRate, Highlight: c.Case == chosen})
		}
	}
	return report.Plot{
		Kind:    report.Bars,
		Title:   "Throughput by shape",
		Caption: "Longer is better.",
		Y:       report.Axis{Label: "tasks", Unit: "tasks/s"},
		Series:  []report.Series{bars},
	}
}
