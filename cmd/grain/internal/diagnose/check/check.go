// Package check judges the evidence about a program. Each kind of finding is one
// file that defines a Check, and one line in All.
//
// A false finding is worse than a missed one. Where a healthy program and a
// faulty one leave the same evidence, a check reports a suspect.
package check

import (
	"cmp"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// MinCost is the share of the run below which a finding is left out.
const MinCost = 0.03

// A Check looks for one kind of fault.
type Check struct {
	Name   string // the Kind of its findings
	Doc    string // a sentence that says what the fault is
	Needs  Need
	CostOf string // what its findings' Cost is a share of, if not of the run
	// Hang says that its findings come first, and are never too small to report.
	Hang bool
	// Run returns each instance, however little it costs. It need not set Kind,
	// Source or CostOf.
	Run func(*Evidence) []Finding
}

// What a Cost can be a share of.
const (
	TheRun = "the run"
	Memory = "memory"
)

// All has every check.
var All = slices.Concat([]Check{deadlock, leak, exhausted}, slowChecks)

// A Result is what the checks say of one run of a program.
type Result struct {
	Findings, Suspects []Finding // the worst first
	Checked, Skipped   []string  // the names of checks; those that were skipped lacked their evidence
}

// Run runs every check that has the evidence that it needs. It leaves out what
// costs less than minCost.
func Run(e *Evidence, minCost float64) Result {
	var r Result
	var all []Finding
	e.Graph() // first, so that source which does not fit the stacks is known
	for _, c := range All {
		if !e.has(c.Needs) {
			r.Skipped = append(r.Skipped, c.Name)
			continue
		}
		r.Checked = append(r.Checked, c.Name)
		for _, f := range c.Run(e) {
			f.Place, _ = e.Source.Local(f.Place)
			f.Kind, f.Source, f.Cost, f.CostOf = c.Name, e.Source.Line(f.Place), min(f.Cost, 1), cmp.Or(f.CostOf, c.CostOf, TheRun)
			f.hang = f.hang || c.Hang
			if e.TestLoad && !f.hang {
				f.Doubt = cmp.Or(f.Doubt, testLoadDoubt)
			}
			f.Related = e.tidy(f)
			if f.Line > 0 && (f.hang || f.Cost >= minCost) { // a finding without a line would not help
				all = append(all, f)
			}
		}
	}
	r.Findings, r.Suspects = Rank(all)
	return r
}

// tidy returns a finding's related lines, each once, with their paths on this machine.
func (e *Evidence) tidy(f Finding) []Related {
	const most = 12
	related := []Related{} // JSON has [], not null
	for _, r := range f.Related {
		r.Place, _ = e.Source.Local(r.Place)
		same := func(o Related) bool { return o.WithoutFunction() == r.WithoutFunction() }
		if r.Line > 0 && len(related) < most && !same(Related{Place: f.Place}) && !slices.ContainsFunc(related, same) {
			related = append(related, r)
		}
	}
	return related
}

// Rank puts the worst first, keeps one of each kind at a line, and parts the
// findings from the suspects.
func Rank(all []Finding) (findings, suspects []Finding) {
	type key struct {
		kind string
		line stack.Place
	}
	findings, suspects = []Finding{}, []Finding{}
	seen := map[key]bool{}
	for _, f := range slices.SortedStableFunc(slices.Values(all), worseFirst) {
		k := key{f.Kind, f.WithoutFunction()}
		switch {
		case seen[k]:
		case f.Suspect():
			suspects = append(suspects, f)
		default:
			findings = append(findings, f)
		}
		seen[k] = true
	}
	return findings, suspects
}

func worseFirst(a, b Finding) int {
	return cmp.Or(trueFirst(!a.Suspect(), !b.Suspect()), trueFirst(a.hang, b.hang), trueFirst(a.stops, b.stops), cmp.Compare(b.Goroutines, a.Goroutines), cmp.Compare(b.Cost, a.Cost))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
