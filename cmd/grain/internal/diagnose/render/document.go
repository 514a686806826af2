// Package render writes a diagnosis for the terminal, as a page, and as JSON.
package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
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
		Subtitle:    verdict(d),
		Facts:       facts(d),
		Warnings:    d.Warnings(),
		AdviceTitle: "Findings",
		Method: []string{
			"This report rests on one execution trace, so its figures are sums and have no interval. Times in the table are summed over goroutines.",
			fmt.Sprintf("Tracing adds about %s to each goroutine and each block, which the findings allow for. Those that cost under %.0f%% of the run are left out.",
				span(activity.TracerCost), 100*check.MinCost),
		},
	}
	for _, f := range d.Findings {
		doc.Advice = append(doc.Advice, advice(f))
	}
	if !d.Runs[0].Empty() {
		doc.Sections = []report.Section{{
			Title:  "Goroutines, by the place that starts them",
			Plots:  plots(d.Runs[0].Activity),
			Tables: []report.Table{siteTable(sites(d))},
			Notes:  notes(d.Runs[0].Activity),
		}}
	}
	return doc
}

func verdict(d *diagnose.Diagnosis) string {
	switch n := len(d.Findings); {
	case d.Runs[0].Empty():
		return "Nothing could be diagnosed."
	case n == 0:
		return "No findings: the goroutines in this trace look healthy."
	case n == 1:
		return "1 finding."
	default:
		return fmt.Sprintf("%d findings, the worst first.", n)
	}
}

func facts(d *diagnose.Diagnosis) []report.Fact {
	var facts []report.Fact
	if a := d.Runs[0].Activity; !d.Runs[0].Empty() {
		facts = append(facts,
			report.Fact{Name: "Traced", Value: span(a.Duration)},
			report.Fact{Name: "GOMAXPROCS", Value: strconv.Itoa(a.Procs)},
			report.Fact{Name: "Procs in use", Value: fmt.Sprintf("%.2f", float64(a.Busy)/float64(a.Duration))})
	}
	if d.Runs[0].Exit != nil {
		facts = append(facts, report.Fact{Name: "Program", Value: d.Runs[0].Exit.Status})
	}
	return facts
}

func advice(f check.Finding) report.Advice {
	code := "// Write:\n" + f.Code
	if f.Source != "" {
		code = fmt.Sprintf("// Line %d is: %s\n%s", f.Line, f.Source, code)
	}
	return report.Advice{
		Topic:  fmt.Sprintf("%s at %s:%d, in %s", f.Kind, relative(f.File), f.Line, stack.ShortName(f.Function)),
		Figure: fmt.Sprintf("%s of %s", report.Format(float64(max(1, int(100*f.Cost+0.5))), "%"), f.CostOf),
		Text:   f.Summary + " " + f.Advice,
		Code:   code,
	}
}

// relative shortens a path within the current folder, so that editors can still open it.
func relative(file string) string {
	dir, _ := os.Getwd() // without it, Rel fails
	if short, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(short) {
		return short
	}
	return file
}

// sites returns them by their run time, the longest first.
func sites(d *diagnose.Diagnosis) []*activity.Site {
	return slices.SortedStableFunc(slices.Values(d.Runs[0].Activity.Sites), func(a, b *activity.Site) int { return cmp.Compare(b.Running, a.Running) })
}

// decoration is the package and receiver before a function's own name, and the
// closures after it. The table has no room for them.
var decoration = regexp.MustCompile(`^[^.]*\.(\(.*?\)\.)?|[.[-].*`)

func siteTable(sites []*activity.Site) report.Table {
	t := report.Table{Columns: []string{"place", "started", "peak alive", "running", "runnable", "blocked", "mostly on"}}
	for _, s := range sites {
		name := s.String() + " " + decoration.ReplaceAllString(stack.ShortName(s.Function), "")
		if s.Old > 0 {
			name += fmt.Sprintf(" (%s older)", report.Format(float64(s.Old), ""))
		}
		t.Rows = append(t.Rows, report.Row{Cells: []report.Cell{
			report.Text(name),
			report.Number(float64(s.Started), ""),
			report.Number(float64(s.Peak), ""),
			report.Number(float64(s.Running), "ns"),
			report.Number(float64(s.Runnable), "ns"),
			report.Number(float64(s.BlockedTotal()+s.Syscall), "ns"),
			report.Text(mostlyOn(&s.Times)),
		}})
	}
	return t
}

// blockedOn returns the time blocked on each thing that took any.
func blockedOn(t *activity.Times) map[string]time.Duration {
	times := map[string]time.Duration{"system call": t.Syscall}
	for op, d := range t.Blocked {
		times[stack.Op(op).String()] = d
	}
	maps.DeleteFunc(times, func(_ string, d time.Duration) bool { return d == 0 })
	return times
}

// mostlyOn names what takes a quarter or more of the time blocked.
func mostlyOn(t *activity.Times) string {
	times := blockedOn(t)
	maps.DeleteFunc(times, func(_ string, d time.Duration) bool { return 4*d < t.BlockedTotal()+t.Syscall })
	return strings.Join(slices.SortedFunc(maps.Keys(times), func(a, b string) int { return cmp.Or(cmp.Compare(times[b], times[a]), cmp.Compare(a, b)) }), ", ")
}

func notes(a *activity.Activity) []string {
	switch {
	case len(a.Sites) == 0:
		return []string{"The trace shows none but the main goroutine and those of the standard library."}
	case slices.ContainsFunc(a.Sites, func(s *activity.Site) bool { return s.Old > 0 }):
		return []string{"Goroutines that are older than the trace are placed by the stack that they show."}
	}
	return nil
}

func plots(a *activity.Activity) []report.Plot {
	alive, busy := report.Series{Name: "goroutines"}, report.Series{Name: "procs"}
	for _, m := range a.Timeline {
		x := float64(m.Start + m.Length/2)
		alive.Points = append(alive.Points, report.Point{X: x, Y: result.Summary{Median: float64(m.Alive)}})
		busy.Points = append(busy.Points, report.Point{X: x, Y: result.Summary{Median: float64(m.Busy) / float64(m.Length)}})
	}
	x := report.Axis{Label: "time", Unit: "ns"}
	return []report.Plot{{
		Kind: report.Lines, Title: "Goroutines alive", Caption: "The most in each step, without the runtime's own.",
		X: x, Y: report.Axis{Label: "goroutines"}, Series: []report.Series{alive},
	}, {
		Kind: report.Lines, Title: "Procs in use", Caption: "The mean in each step, with the collector's work.",
		X: x, Y: report.Axis{Label: "procs"}, Series: []report.Series{busy},
		Marks: []report.Mark{{Label: "GOMAXPROCS", Value: float64(a.Procs)}},
	}}
}

func span(d time.Duration) string { return report.Format(float64(d), "ns") }
