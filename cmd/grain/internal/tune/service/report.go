package service

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
)

var method = []string{
	"Each step runs a fixed number of clients, and each client sends its next request as soon as it has read an answer. " +
		"After a warm-up, the step is cut into up to 6 windows. Each window gives one sample of throughput and mean latency. Percentiles and errors cover the whole step. " +
		"Only 2xx answers count towards throughput and latency. A request that the server drops counts as an error, and is not sent again.",
	errorsRule,
	"Clients that wait for an answer slow down with the service, so these latencies are lower than those of an overloaded service whose requests keep arriving. " +
		"On one machine, the clients also take CPU time from the service.",
}

// Describe adds the advice for the service in a set, if it has one, to doc.
func Describe(doc *report.Document, set *result.Set) {
	for _, note := range set.Notes {
		if note.Kind == noteCaveat {
			doc.Warnings = append(doc.Warnings, note.Text)
		}
	}
	services := readServices(set)
	for _, s := range services {
		s.addTo(doc)
	}
	if len(services) > 0 {
		doc.Subtitle = "This report says how many requests the service can take at once before it only gets slower."
		doc.Method = append(doc.Method, method...)
	}
}

func (s measuredService) addTo(doc *report.Document) {
	section := report.Section{ID: "service", Title: s.name, Question: "What do throughput and latency do as more requests are sent at once?"}
	if len(doc.Sections) > 0 {
		section.ID += fmt.Sprint("-", len(doc.Sections)+1)
	}
	limit, limited := s.addQuota(doc)
	if !limited {
		limit, section.Notes = s.addLimit(doc)
	}
	for _, step := range s.steps {
		if step.causes != "" {
			section.Notes = append(section.Notes, fmt.Sprintf("Errors at concurrency %d: %s.", step.clients, step.causes))
		}
	}
	section.Tables = []report.Table{s.table(limit)}
	throughput := s.asMeasured().Plot("concurrency", "requests", limit)
	section.Plots = []report.Plot{throughput, s.latencyPlot(throughput)}
	doc.Sections = append(doc.Sections, section)
}

// addLimit gives the advice on concurrency, and returns notes for its section.
func (s measuredService) addLimit(doc *report.Document) (limit int, notes []string) {
	if sound := s.sound(); len(sound) == 0 {
		doc.Warnings = append(doc.Warnings, s.name+" gets no advice: most requests failed at every step")
	} else {
		knee := sound.Knee()
		limit, notes = knee.Count, []string{curve.DescribeUSL(s.asMeasured()), s.littleNote(sound)}
		doc.Advice = append(doc.Advice, s.advice(sound))
		doc.Tunings = append(doc.Tunings, report.Tuning{Name: s.name, Workers: limit})
		if s.longTailed() {
			doc.Warnings, doc.Method = append(doc.Warnings, s.tailWarning()), append(doc.Method, tailRule)
		} else if !knee.Rate.HasInterval() || curve.Noisy(knee.Rate) {
			doc.Warnings = append(doc.Warnings, "throughput at the advised step has few or widely varying samples: repeat with a longer --duration")
		}
	}
	doc.Warnings = append(doc.Warnings, s.strayErrors()...)
	return limit, notes
}

// littleNote checks throughput and latency, which are measured apart, against
// the number of clients.
func (s measuredService) littleNote(sound curve.Curve) string {
	knee := s.at(sound.Knee().Count)
	text := fmt.Sprintf("As a check on concurrency %d, Little's law says that %s at a mean latency of %s means %s requests at once. ", knee.clients,
		report.Format(knee.Median(unitThroughput), unitThroughput), curve.Nanos(knee.Median(unitLatency)), report.Format(knee.underWay(), ""))
	var off []string
	for _, p := range sound {
		if underWay := s.at(p.Count).underWay(); !curve.ObeysLittle(underWay, p.Count) {
			off = append(off, fmt.Sprintf("%s at %d", report.Format(underWay, ""), p.Count))
		}
	}
	if len(off) == 0 {
		return text + fmt.Sprintf("The law holds within %.0f%% at every step.", 100*curve.LittleTolerance)
	}
	return text + fmt.Sprintf("The law does not hold at every step (it gives %s). There, the clients lacked CPU time or spent it on failed requests, or the step was too short.", strings.Join(off, ", "))
}

func (s measuredService) table(limit int) report.Table {
	table := report.Table{Columns: []string{"Concurrency", "Throughput"}}
	for _, p := range percentiles {
		table.Columns = append(table.Columns, fmt.Sprint("p", p))
	}
	table.Columns = append(table.Columns, "Errors")
	for _, step := range s.steps {
		cells := []report.Cell{report.Text(strconv.Itoa(step.clients)), report.Measured(step.Summary(unitThroughput), unitThroughput)}
		for _, p := range percentiles {
			cells = append(cells, report.Number(step.Median(percentileUnit(p)), "ns"))
		}
		failures := report.Number(step.Total(unitErrors), "")
		if step.tally().errors > 0 {
			failures.Detail = "of " + report.Format(step.Total(unitRequests), "")
		}
		table.Rows = append(table.Rows, report.Row{Cells: append(cells, failures), Highlight: step.clients == limit})
	}
	return table
}

// latencyPlot shares the concurrency axis and mark of the throughput's plot.
func (s measuredService) latencyPlot(throughput report.Plot) report.Plot {
	plot := report.Plot{
		Kind:  report.Lines,
		Title: "Latency by concurrency",
		X:     throughput.X,
		Y:     report.Axis{Label: "latency", Unit: "ns", Log: true},
		Marks: throughput.Marks,
	}
	for _, p := range percentiles {
		line := report.Series{Name: fmt.Sprint("p", p)}
		for _, step := range s.steps {
			line.Points = append(line.Points, report.Point{X: float64(step.clients), Y: step.Summary(percentileUnit(p))})
		}
		plot.Series = append(plot.Series, line)
	}
	return plot
}
