package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
)

// Verdict sums the diagnosis up in a sentence or two. It says "healthy" only of a
// run that ended well, and in which nothing is suspect.
func (d *Diagnosis) Verdict() string {
	if !slices.ContainsFunc(d.Runs, func(run *Run) bool { return !run.Empty() }) {
		return "Nothing could be diagnosed."
	}
	verdict := "No findings"
	if len(d.Findings) > 0 {
		verdict = counted(len(d.Findings), "finding")
	}
	if len(d.Suspects) > 0 {
		verdict += ", and " + counted(len(d.Suspects), "suspect")
	}
	switch trouble := d.Trouble(); {
	case len(d.Findings) > 1:
		verdict += ", the worst first"
	case len(d.Findings) > 0:
	case trouble != nil:
		verdict += ", but " + trouble.Error()
	case len(d.Suspects)+len(d.Ignored) > 0:
	case slices.ContainsFunc(d.Runs, func(run *Run) bool { return !run.Traced() || run.sourceLack() != "" || run.Graph().Partial }):
		verdict += " in what could be checked"
	default:
		verdict += ": the goroutines look healthy"
	}
	if len(d.Ignored) > 0 {
		verdict += fmt.Sprintf(". Comments in the source accept %d more", len(d.Ignored))
	}
	return verdict + "."
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Checked returns the names of the checks that had their evidence in some run.
func (d *Diagnosis) Checked() []string {
	names := []string{}
	for _, c := range check.All {
		if slices.ContainsFunc(d.Runs, func(run *Run) bool { return slices.Contains(run.Result.Checked, c.Name) }) {
			names = append(names, c.Name)
		}
	}
	return names
}

// Unchecked says, in sentences, what the evidence could not show.
func (d *Diagnosis) Unchecked() []string {
	all := []string{}
	for _, run := range d.Runs {
		for _, gap := range run.gaps() {
			if !slices.Contains(all, gap) {
				all = append(all, gap)
			}
		}
	}
	return all
}

func (run *Run) gaps() (gaps []string) {
	if skipped := run.Result.Skipped; len(skipped) > 0 {
		gaps = append(gaps, run.named("Not checked without a trace: "+strings.Join(skipped, ", ")+"."))
	}
	graph := run.Graph()
	if graph == nil {
		return gaps
	}
	if lack := run.sourceLack(); lack != "" {
		gaps = append(gaps, "Hangs and leaks were judged without their causes, since "+lack+".")
	}
	switch {
	case graph.Partial:
		gaps = append(gaps, run.named("The dump lacks some goroutines or frames, so few hangs can be proven. For a panic, GOTRACEBACK=all prints every goroutine."))
	case !run.LeakProfile && !graph.Asleep && run.Exit != nil:
		gaps = append(gaps, run.named("Go's leak profile did not run, so only the leaks that the source proves are found. It needs Go 1.26, and a program that does not crash."))
	case !run.LeakProfile && !graph.Asleep:
		gaps = append(gaps, "Only the leaks that the source proves are found. When grain runs a package, it adds Go's leak profile.")
	}
	return gaps
}

func (run *Run) sourceLack() string {
	if run.Graph() == nil {
		return ""
	}
	return run.Source.Lacks()
}
