package experiment

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// A view is the report's section on one experiment, while it is being filled.
// Whatever lacks its figures is left out, so an experiment can describe a whole
// run and still show an interrupted one.
type view struct {
	report.Section
	set    *result.Set
	plan   Plan
	margin float64 // by which a figure must clear a threshold
	advice []advice
	asides []advice // advice that goes after that of all experiments
}

func newView(p Plan, set *result.Set) *view {
	return &view{set: set, plan: p, margin: max(noise(set), p.runCoresLost(set))}
}

// nothing is the summary of what was not measured.
var nothing = result.Summary{Median: math.NaN()}

func (v *view) get(name, unit string) result.Summary { return v.set.Get(name, unit).Summary() }

func (v *view) time(name string) result.Summary { return v.get(name, probe.Time) }

func (v *view) figure(name, unit string) figure { return fig(v.get(name, unit), unit, name) }

func (v *view) summary(m verdict.Measure) result.Summary { return m.Summary(v.set, result.Confidence) }

// ratio is the time of a over the time of b, round by round.
func (v *view) ratio(a, b string) result.Summary { return v.summary(timeRatio("", a, b)) }

func (v *view) cell(name, unit string) report.Cell { return report.Measured(v.get(name, unit), unit) }

// roundedCell is for allocations per task, where a stray one by the runtime is
// not worth a figure like 3e-05.
func (v *view) roundedCell(name, unit string) report.Cell {
	return report.Number(math.Round(100*v.get(name, unit).Median)/100, unit)
}

func (v *view) ratioCell(a, b string) report.Cell { return report.Measured(v.ratio(a, b), "x") }

// table starts a table, which takes the rows added until the next one.
func (v *view) table(title string, columns ...string) {
	v.Tables = append(v.Tables, report.Table{Title: title, Columns: columns})
}

// row adds a row about the named case, if that was measured.
func (v *view) row(name, label string, cells ...report.Cell) {
	if !slices.ContainsFunc(v.set.Series, func(s *result.Series) bool { return s.Name == name }) {
		return
	}
	t := &v.Tables[len(v.Tables)-1]
	t.Rows = append(t.Rows, report.Row{Cells: append([]report.Cell{report.Text(label)}, cells...), Highlight: isGrain(name)})
}

func isGrain(name string) bool { return strings.Contains(name, "=grain.") }

// bar returns a case's figure as a point of a bar plot.
func (v *view) bar(label, name, unit string) report.Point {
	return report.Point{Label: label, Y: v.get(name, unit), Highlight: isGrain(name)}
}

func (v *view) bars(title string, axis report.Axis, series ...report.Series) {
	v.Plots = append(v.Plots, report.Plot{Kind: report.Bars, Title: title, Y: axis, Series: series})
}

func (v *view) lines(title string, x, y report.Axis, series []report.Series, marks ...report.Mark) {
	v.Plots = append(v.Plots, report.Plot{Kind: report.Lines, Title: title, X: x, Y: y, Series: series, Marks: marks})
}

func linear(label, unit string) report.Axis { return report.Axis{Label: label, Unit: unit} }

func logarithmic(label, unit string) report.Axis {
	return report.Axis{Label: label, Unit: unit, Log: true}
}

// line returns the series of y(x) for each x.
func line[X int | time.Duration](name string, xs []X, y func(x X) result.Summary) report.Series {
	s := report.Series{Name: name}
	for _, x := range xs {
		s.Points = append(s.Points, report.Point{X: float64(x), Y: y(x)})
	}
	return s
}

// published holds an article's figures by what they were measured for.
type published[K comparable] map[K]float64

func (p published[K]) at(key K) result.Summary {
	if v, ok := p[key]; ok {
		return result.Summary{Median: v}
	}
	return nothing
}

func (p published[K]) cell(key K, unit string) report.Cell { return report.Measured(p.at(key), unit) }

// asPublished marks a series as an article's.
func asPublished(s report.Series) report.Series {
	s.Style = report.Published
	return s
}

// note adds a finding and what follows from it, unless the finding is empty.
func (v *view) note(finding string, more ...string) {
	if finding != "" {
		v.Notes = append(v.Notes, paragraph(finding, paragraph(more...)))
	}
}

// procsLabel names a GOMAXPROCS, and marks one that has too few cores.
func (v *view) procsLabel(procs int) string {
	if procs > v.plan.Cores {
		return fmt.Sprintf("P=%d (oversubscribed)", procs)
	}
	return fmt.Sprintf("P=%d", procs)
}

// count writes a round number briefly: 1,000, 10K, 1M, 1B.
func count(n int) string {
	if n >= 1e9 && n%1e9 == 0 {
		return strconv.Itoa(n/1e9) + "B"
	}
	return report.Format(float64(n), "")
}

func duration(d time.Duration) string { return report.Format(float64(d), "ns") }

// ascending returns its arguments in order, each once.
func ascending(values ...int) []int { return slices.Compact(slices.Sorted(slices.Values(values))) }
