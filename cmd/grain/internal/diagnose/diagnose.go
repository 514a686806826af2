// Package diagnose says what is wrong with the goroutines of a program: evidence
// goes in, and findings come out.
//
// Data flows one way. Package capture gets the evidence, input and activity read
// it, check judges it, and render writes the report.
package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// A Run is the evidence from one process.
type Run struct {
	check.Evidence
	Name     string        // of its package, where there are several runs
	Trace    string        // the file that keeps the trace, if one does
	Exit     *capture.Exit // of the program, if grain ran it
	Warnings []string      // about how the evidence was got

	Result check.Result // set by New
}

// A Diagnosis is what one or more runs show.
type Diagnosis struct {
	Subject string
	Runs    []*Run

	Findings, Suspects []check.Finding // of all runs, the worst first
	Ignored            []check.Finding // that a comment in the source accepts
	Notes              []string        // sentences to follow the findings
}

// New judges the evidence.
func New(subject string, runs ...*Run) *Diagnosis {
	d := &Diagnosis{Subject: subject, Runs: runs}
	var all []check.Finding
	for _, run := range runs {
		run.Result = check.Run(&run.Evidence, check.MinCost)
		all = slices.Concat(all, run.Result.Findings, run.Result.Suspects)
	}
	d.Findings, d.Suspects = check.Rank(all)
	return d
}

// Empty reports whether no evidence could be read, so that the lack of findings
// says nothing.
func (run *Run) Empty() bool { return !run.Traced() && len(run.Dumps)+len(run.Profiles) == 0 }

// Traced reports whether some of a trace could be read.
func (run *Run) Traced() bool { return run.Activity != nil && run.Activity.Duration > 0 }

// Trouble says why the program cannot be called healthy even without findings,
// or returns nil.
func (d *Diagnosis) Trouble() error {
	if len(d.Runs) == 0 {
		return errors.New("nothing ran")
	}
	for _, run := range d.Runs {
		switch {
		case run.Exit != nil && run.Exit.Problem() != "":
			return errors.New(run.named(run.Exit.Problem()))
		case run.Ending == check.Hung:
			return errors.New(run.named("the program hung"))
		case run.Empty():
			return errors.New(run.named("no part of the trace could be read"))
		case run.Exit == nil && run.ended() != "":
			return errors.New(run.named(run.ended()))
		}
	}
	return nil
}

// ended says why the process of the last dump did not end well, if the dump shows that.
func (run *Run) ended() string {
	if len(run.Dumps) == 0 {
		return ""
	}
	return map[snapshot.Cause]string{
		snapshot.Crash:   "the dump is of a program that crashed or was killed",
		snapshot.Timeout: "the dump is of a test that timed out",
		snapshot.Asleep:  "the dump is of a program that deadlocked",
		snapshot.Bubble:  "the dump is of a test that deadlocked",
	}[run.Dumps[len(run.Dumps)-1].Cause]
}

// Warnings says what limits the evidence.
func (d *Diagnosis) Warnings() []string {
	warnings := []string{}
	for _, run := range d.Runs {
		for _, w := range run.warnings() {
			warnings = append(warnings, run.named(w))
		}
	}
	return warnings
}

func (run *Run) named(text string) string {
	if run.Name == "" {
		return text
	}
	return run.Name + ": " + text
}

func (run *Run) warnings() []string {
	warnings := slices.Clone(run.Warnings)
	switch a := run.Activity; {
	case a == nil:
	case errors.Is(a.Incomplete, context.Canceled):
		warnings = append(warnings, fmt.Sprintf("reading was interrupted, so this rests on the first %s of the trace", span(a.Duration)))
	case a.Duration == 0:
		warnings = append(warnings, "the trace is cut short or damaged within its first part, so none of it can be read: Go writes the stacks about once a second, and when tracing stops")
	case a.Incomplete != nil:
		warnings = append(warnings, fmt.Sprintf("the trace is cut short or damaged (%v), so this rests on its first %s", a.Incomplete, span(a.Duration)))
	}
	if slices.ContainsFunc(run.Dumps, func(s *snapshot.Snapshot) bool { return s.Cut }) {
		warnings = append(warnings, "the dump is cut short, so this rests on the goroutines before the cut")
	}
	if run.Exit != nil && run.Exit.Problem() != "" && !run.Exit.Deadlocked {
		warnings = append(warnings, run.Exit.Problem()+", so this may not show all of its work")
	}
	return warnings
}

func span(d time.Duration) string { return report.Format(float64(d), "ns") }
