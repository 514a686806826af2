// Package experiment has the lab's experiments, a file each: their cases, the
// published claims with the rules that judge them, and how their figures are
// shown. [NewJob] turns them into work for the runner, and [Document] turns a
// results file into a report.
package experiment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// builders lists the experiments in the order of the report.
var builders = []func(Plan) *experiment{
	spawn,
	fixedN,
	taskSize,
	memory,
	scale,
	buffer,
	procs,
	pool,
	cpu,
	ioBound,
	reuse,
	server,
	fastHTTP,
}

// An experiment is built for one Plan. Building it measures nothing.
type experiment struct {
	name     string // the command's argument
	title    string
	question string
	cases    []runner.Case
	claims   []*claim
	method   []string
	// sharesCores says that its client and server cannot each have their own.
	sharesCores bool
	show        func(*view) // adds tables, plots, notes and advice
}

// add appends a case, unless it is there already, as happens where P equals one
// of an experiment's fixed counts.
func (e *experiment) add(c runner.Case) {
	if e.find(c.Name) == nil {
		e.cases = append(e.cases, c)
	}
}

func (e *experiment) find(name string) *runner.Case {
	if i := slices.IndexFunc(e.cases, func(c runner.Case) bool { return c.Measures(name) }); i >= 0 {
		return &e.cases[i]
	}
	return nil
}

// claim adds a claim that holds when all the checks do.
func (e *experiment) claim(id, source, statement string, checks ...verdict.Check) *claim {
	c := &claim{id: id, source: source, statement: statement, rule: checks}
	e.claims = append(e.claims, c)
	return c
}

// feature gives every round to cases that no claim needs but the advice or a
// headline figure does.
func (e *experiment) feature(names ...string) {
	for _, name := range names {
		if c := e.find(name); c != nil {
			c.Priority = runner.Key
		}
	}
}

// build returns the plan's experiments, with every round given to the cases
// that can decide a claim.
func (p Plan) build() []*experiment {
	var built []*experiment
	for _, builder := range builders {
		e := builder(p)
		if len(p.Experiments) > 0 && !slices.Contains(p.Experiments, e.name) {
			continue
		}
		for i := range e.cases {
			if e.cases[i].Procs == 0 {
				e.cases[i].Procs = p.Procs
			}
		}
		for _, c := range e.claims {
			if _, why := e.undecidable(c, p); why == "" {
				e.feature(c.rule.Cases()...)
			}
		}
		built = append(built, e)
	}
	return built
}

// An Entry describes an experiment to someone choosing among them.
type Entry struct {
	Name     string   `json:"name"`
	Question string   `json:"question"`
	Claims   []string `json:"claims"`
}

// List returns all the experiments.
func List() []Entry {
	var entries []Entry
	for _, e := range (Plan{Edition: edition, Size: Default, Procs: 1, Cores: 1}).build() {
		entry := Entry{Name: e.name, Question: e.question}
		for _, c := range e.claims {
			entry.Claims = append(entry.Claims, c.id)
		}
		entries = append(entries, entry)
	}
	return entries
}

// Names returns the names of all the experiments.
func Names() []string {
	var names []string
	for _, e := range List() {
		names = append(names, e.Name)
	}
	return names
}

// Check fails if one of names is not an experiment.
func Check(names []string) error {
	known := Names()
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown experiment %q; the experiments are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// timeOf is the term for the time of a case.
func timeOf(name string) verdict.Term { return term(name, probe.Time) }

func term(name, unit string) verdict.Term { return verdict.Term{Case: name, Unit: unit} }

// timeRatio is the measure "time of a / time of b", for a label like "a takes {} as long as b".
func timeRatio(label, a, b string) verdict.Measure { return verdict.Ratio(label, timeOf(a), timeOf(b)) }
