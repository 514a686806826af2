// Package render writes a diagnosis for the terminal, as a page, and as JSON.
package render

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// Publish prints the diagnosis and saves its page.
func Publish(d *diagnose.Diagnosis, out report.Output) error {
	if !out.JSON {
		return report.Publish(Document(d), out)
	}
	stdout := out.Stdout
	out.Stdout = io.Discard // a Document's JSON is about benchmarks
	return errors.Join(report.Publish(Document(d), out), writeJSON(d, stdout))
}

// Document returns the report for people.
func Document(d *diagnose.Diagnosis) *report.Document {
	doc := &report.Document{
		Title:       "Diagnosis of " + d.Subject,
		Subtitle:    d.Verdict(),
		Facts:       facts(d),
		Warnings:    d.Warnings(),
		AdviceTitle: "Findings",
		Unsampled:   true,
		Method:      []string{"A finding is proven, or as good as. A suspect is something that the evidence shows and cannot decide."},
	}
	for _, f := range d.Findings {
		doc.Advice = append(doc.Advice, advice(f))
	}
	for _, f := range d.Suspects {
		doc.Suspects = append(doc.Suspects, advice(f))
	}
	if graphs := graphs(d); len(graphs) > 0 {
		doc.Sections = append(doc.Sections, report.Section{Title: "Who waits for whom", Graphs: graphs, PageOnly: true})
	}
	for _, run := range d.Runs {
		for _, s := range sections(run) {
			if s.PageOnly = s.PageOnly || len(d.Runs) > 1; run.Name != "" {
				s.Title = run.Name + ": " + s.Title
			}
			doc.Sections = append(doc.Sections, s)
		}
	}
	doc.Sections = append(doc.Sections, report.Section{Title: "What was checked", Notes: slices.Concat(coverage(d), d.Notes)})
	if slices.ContainsFunc(d.Runs, (*diagnose.Run).Traced) {
		doc.Method = append(doc.Method,
			"Times come from one execution trace, so they are sums and have no interval. Those in a table are summed over goroutines.",
			fmt.Sprintf("Tracing adds about %s to each goroutine and each block, which the findings allow for. Those that cost under %.0f%% of the run are left out.",
				span(activity.TracerCost), 100*check.MinCost))
	}
	return doc
}

func sections(run *diagnose.Run) (all []report.Section) {
	if run.Traced() {
		all = append(all, report.Section{
			Title:  "Goroutines, by the place that starts them",
			Plots:  plots(run.Activity),
			Tables: []report.Table{siteTable(sites(run))},
			Notes:  notes(run.Activity),
		})
	}
	if len(run.Dumps) > 0 {
		all = append(all, bucketSection(run))
	}
	return all
}

func coverage(d *diagnose.Diagnosis) (notes []string) {
	if checked := d.Checked(); len(checked) > 0 {
		notes = append(notes, "Checked: "+strings.Join(checked, ", ")+".")
	}
	notes = append(notes, d.Unchecked()...)
	for _, f := range d.Ignored {
		notes = append(notes, fmt.Sprintf("A //grain:ignore comment accepts the %s at %s.", f.Kind, at(f.Place)))
	}
	return notes
}

func facts(d *diagnose.Diagnosis) (facts []report.Fact) {
	if len(d.Runs) != 1 {
		return []report.Fact{{Name: "Runs", Value: strconv.Itoa(len(d.Runs))}}
	}
	run := d.Runs[0]
	if a := run.Activity; run.Traced() {
		facts = append(facts,
			report.Fact{Name: "Traced", Value: span(a.Duration)},
			report.Fact{Name: "GOMAXPROCS", Value: strconv.Itoa(a.Procs)},
			report.Fact{Name: "Procs in use", Value: fmt.Sprintf("%.2f", float64(a.Busy)/float64(a.Duration))})
	} else if len(run.Dumps) > 0 {
		var counts []string
		for _, dump := range run.Dumps {
			counts = append(counts, number(dump.Count()))
		}
		facts = append(facts, report.Fact{Name: "Goroutines", Value: strings.Join(counts, ", then ")})
	}
	if run.Exit != nil {
		facts = append(facts, report.Fact{Name: "Program", Value: run.Exit.Status})
	}
	return facts
}

func advice(f check.Finding) report.Advice {
	a := report.Advice{
		Topic: fmt.Sprintf("%s at %s, in %s", f.Kind, at(f.Place), stack.ShortName(f.Function)),
		Text:  strings.Join(strings.Fields(f.Summary+" "+f.Advice), " "),
	}
	switch {
	case f.Goroutines == 1:
		a.Figure = "1 goroutine"
	case f.Goroutines > 1:
		a.Figure = number(f.Goroutines) + " goroutines"
	default:
		a.Figure = fmt.Sprintf("%s of %s", report.Format(float64(max(1, int(100*f.Cost+0.5))), "%"), f.CostOf)
	}
	for _, r := range f.Related {
		a.Notes = append(a.Notes, at(r.Place)+": "+r.Message)
	}
	if f.Suspect() {
		a.Notes = append(a.Notes, "To decide: "+f.Doubt)
	}
	if f.Fix != nil && f.Fix.Outcome != "" {
		a.Notes = append(a.Notes, "Fix: "+f.Fix.Message+". "+f.Fix.Outcome)
	}
	if f.Source != "" {
		a.Code = fmt.Sprintf("// Line %d is: %s\n", f.Line, f.Source)
	}
	if f.Code != "" {
		a.Code += "// Write:\n" + f.Code
	}
	a.Code = strings.TrimSuffix(a.Code, "\n")
	return a
}

// at writes a place so that editors can open it. A path within the current folder is shortened.
func at(p stack.Place) string {
	dir, _ := os.Getwd() // without it, Rel fails
	if short, err := filepath.Rel(dir, p.File); err == nil && filepath.IsLocal(short) {
		p.File = short
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func span(d time.Duration) string { return report.Format(float64(d), "ns") }
func number(n int) string         { return report.Format(float64(n), "") }
