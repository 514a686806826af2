package service

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
)

var method = []string{
	"At each step that many clients send the request over HTTP/1.1, each sending again as soon as it has read an answer. " +
		"After a warm-up, a step is cut into up to 6 windows, each a sample of throughput and mean latency; percentiles and errors cover the whole step. " +
		"Only 2xx answers count as throughput or have their latency recorded, and a step with errors is never advised.",
	"Clients that wait for an answer slow down with the service, so these latencies are lower than those of an overloaded service whose requests keep arriving. " +
		"On one machine, the clients also take CPU time from the service.",
}

// A measuredService is what a results file holds of a URL.
type measuredService struct {
	name  string
	steps []measuredStep // by concurrency
}

type measuredStep struct {
	clients int
	curve.Figures
	causes string // of its errors
}

func (s measuredStep) failed() bool { return s.Total(unitErrors) > 0 }

func (s measuredStep) underWay() float64 {
	return curve.Little(s.Median(unitThroughput), s.Median(unitLatency))
}

func readService(set *result.Set) measuredService {
	found := map[int]curve.Figures{}
	for _, series := range set.Series {
		count, ok := strings.CutPrefix(series.Name, stepPrefix)
		if clients, err := strconv.Atoi(count); ok && err == nil && clients > 0 {
			if found[clients] == nil {
				found[clients] = curve.Figures{}
			}
			found[clients][series.Unit] = series.Values
		}
	}
	causes := map[string]string{}
	for _, note := range set.Notes {
		if note.Kind == noteErrors {
			causes[note.Name] = note.Text
		}
	}
	s := measuredService{name: cmp.Or(set.Value(urlKey), "URL")}
	for _, clients := range slices.Sorted(maps.Keys(found)) {
		s.steps = append(s.steps, measuredStep{clients, found[clients], causes[fmt.Sprint(stepPrefix, clients)]})
	}
	return s
}

// sound returns the curve of the steps below the first that had errors.
func (s measuredService) sound() curve.Curve {
	var c curve.Curve
	for _, step := range s.steps {
		if step.failed() {
			break
		}
		if rate := step.Summary(unitThroughput); curve.Positive(rate.Median) {
			c = append(c, curve.Point{Count: step.clients, Rate: rate})
		}
	}
	return c
}

func (s measuredService) at(clients int) measuredStep {
	return s.steps[slices.IndexFunc(s.steps, func(step measuredStep) bool { return step.clients == clients })]
}

// Describe adds the advice for the service in a set, if it has one, to doc.
func Describe(doc *report.Document, set *result.Set) {
	if s := readService(set); len(s.steps) > 0 {
		s.addTo(doc)
		doc.Subtitle = "How many requests at once the service takes before it only gets slower."
		doc.Method = append(doc.Method, method...)
	}
}

func (s measuredService) addTo(doc *report.Document) {
	section := report.Section{ID: "service", Title: s.name, Question: "What do throughput and latency do as more requests are sent at once?"}
	sound, limit := s.sound(), 0
	if len(sound) > 0 {
		knee := sound.Knee()
		limit = knee.Count
		doc.Advice = append(doc.Advice, s.advice(sound))
		doc.Tunings = append(doc.Tunings, report.Tuning{Name: s.name, Workers: limit})
		section.Notes = []string{curve.DescribeUSL(sound), s.littleNote(sound)}
		if !knee.Rate.HasInterval() || curve.Noisy(knee.Rate) {
			doc.Warnings = append(doc.Warnings, "throughput at the advised step has few or widely varying samples: repeat with a longer --duration")
		}
	} else {
		doc.Warnings = append(doc.Warnings, s.name+" gets no advice: no step was free of errors")
	}
	for _, step := range s.steps {
		if step.causes != "" {
			section.Notes = append(section.Notes, fmt.Sprintf("Errors at concurrency %d: %s.", step.clients, step.causes))
		}
	}
	section.Tables = []report.Table{s.table(limit)}
	throughput := sound.Plot("concurrency", "requests", limit)
	section.Plots = []report.Plot{throughput, s.latencyPlot(throughput)}
	doc.Sections = append(doc.Sections, section)
}

func (s measuredService) advice(sound curve.Curve) report.Advice {
	knee, top := s.at(sound.Knee().Count), s.at(sound[len(sound)-1].Count)
	rate := func(step measuredStep) string { return report.Format(step.Median(unitThroughput), unitThroughput) }
	latency := func(step measuredStep, p float64) string { return curve.Nanos(step.Median(percentileUnit(p))) }
	figures := fmt.Sprintf("%s, with a median latency of %s and a p99 of %s", rate(knee), latency(knee, 50), latency(knee, 99))

	var failure string
	if i := slices.IndexFunc(s.steps, measuredStep.failed); i >= 0 {
		failure = fmt.Sprintf("Errors appeared at %d, which ended the run.", s.steps[i].clients)
	}
	var text string
	switch {
	case knee.clients < top.clients:
		text = fmt.Sprintf("The knee is at a concurrency of %d: %s. More only wait: %d get %s, with a median latency of %s. %s",
			knee.clients, figures, top.clients, rate(top), latency(top, 50), curve.Sentences(failure, fmt.Sprintf("Set the limit to %d.", knee.clients)))
	case failure != "":
		text = fmt.Sprintf("A concurrency of %d gets %s. %s Set the limit to %[1]d.", knee.clients, figures, failure)
	default:
		text = fmt.Sprintf("No knee was found: the highest concurrency tried, %d, did best, and gets %s. That limit is safe, and a higher --concurrency may find a better one.", knee.clients, figures)
	}
	return report.Advice{
		Topic:  s.name,
		Figure: fmt.Sprint(knee.clients, " at once"),
		Text:   text,
		Code:   fmt.Sprintf("handler = grainhttp.Limit(handler, grain.NewLimiter(grain.Workers(%d), grain.Queue(%[1]d)))", knee.clients),
	}
}

// littleNote checks throughput and latency, which are measured apart, against
// the number of clients.
func (s measuredService) littleNote(sound curve.Curve) string {
	knee := s.at(sound.Knee().Count)
	text := fmt.Sprintf("Little's law: at concurrency %d, %s × %s mean latency = %s under way. ", knee.clients,
		report.Format(knee.Median(unitThroughput), unitThroughput), curve.Nanos(knee.Median(unitLatency)), report.Format(knee.underWay(), ""))
	var off []string
	for _, p := range sound {
		if underWay := s.at(p.Count).underWay(); !curve.ObeysLittle(underWay, p.Count) {
			off = append(off, fmt.Sprintf("%s at %d", report.Format(underWay, ""), p.Count))
		}
	}
	if len(off) == 0 {
		return text + fmt.Sprintf("It holds within %.0f%% at every step.", 100*curve.LittleTolerance)
	}
	return text + fmt.Sprintf("It does not hold at every step (%s): there the clients were short of CPU time, or the step was too short to settle.", strings.Join(off, ", "))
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
		if step.failed() {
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
