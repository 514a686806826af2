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
	"Each case of a sweep is a Go benchmark that runs the function over the items, pass after pass. A pass includes starting its workers. " +
		"A pool is workers that take batches of items from one buffered channel. Time per task is elapsed time divided by tasks done.",
	"Under grain tune, a first round adds workers until they have long stopped gaining, and later rounds repeat those cases in shuffled order, " +
		"each round in a new process. Where a whole pass would be slow, a case runs an evenly spread part of the items.",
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
		doc.Subtitle = "Whether to run each function in parallel, on how many workers and in what batches."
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
	if ok {
		doc.Advice = append(doc.Advice, c.advice())
		doc.Tunings = append(doc.Tunings, report.Tuning{Name: s.name, Workers: c.workers})
		section.Notes = []string{curve.DescribeUSL(s.byWorkers()), c.littleNote()}
		switch rate := c.chosen.rate; {
		case rate.N < minRounds:
			doc.Warnings = append(doc.Warnings, fmt.Sprintf("%s has fewer than %d samples of a case, so its advice is provisional", s.name, minRounds))
		case curve.Noisy(rate):
			doc.Warnings = append(doc.Warnings, s.name+" varied widely between rounds: repeat it on a quieter machine, or for longer")
		}
	} else {
		doc.Warnings = append(doc.Warnings, s.name+" gets no advice: that takes results for the serial loop and for a pool of 2 or more")
	}
	section.Tables = []report.Table{s.table(c.chosen.Case)}
	section.Plots = []report.Plot{s.workersPlot(c.workers), s.casesPlot(c.chosen.Case)}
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

func (s measuredSweep) table(chosen protocol.Case) report.Table {
	loop, _ := s.find(serial)
	table := report.Table{Columns: []string{"Case", "Time per task", "Speed-up", "CPU per task", "Allocs per task"}}
	for _, c := range s.cases {
		table.Rows = append(table.Rows, report.Row{Highlight: c.Case == chosen, Cells: []report.Cell{
			report.Text(label(c.Case)),
			report.Measured(c.Summary(protocol.UnitTime), "ns"),
			report.Number(loop.cost()/c.cost(), "x"),
			report.Number(c.Median(protocol.UnitCPU), "ns"),
			report.Number(math.Round(100*c.perItem("allocs/op"))/100, ""),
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

func (s measuredSweep) workersPlot(advised int) report.Plot {
	plot := s.byWorkers().Plot("workers", "tasks", advised)
	plot.Caption = "Channel pools that hand over one task at a time."
	if loop, ok := s.find(serial); ok {
		plot.Marks = append(plot.Marks, report.Mark{Label: label(serial), Value: loop.rate.Median})
	}
	return plot
}

// casesPlot leaves out the pools that workersPlot shows, except the chosen one
// and the one that the batches vary.
func (s measuredSweep) casesPlot(chosen protocol.Case) report.Plot {
	bars := report.Series{Name: "measured"}
	for _, c := range s.cases {
		if c.Batch != 1 || c.Case == chosen || c.Workers == s.procs {
			bars.Points = append(bars.Points, report.Point{Label: label(c.Case), Y: c.rate, Highlight: c.Case == chosen})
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
