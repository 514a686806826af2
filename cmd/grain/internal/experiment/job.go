package experiment

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/machine"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// SampleCommand is the hidden subcommand that must pass its arguments to Sample.
const SampleCommand = "lab-sample"

// NewJob returns the plan as work for the runner. Between its two batches the
// job calls load for the samples so far, to see what is still open.
func NewJob(p Plan, load func() (*result.Set, error)) runner.Job {
	encoded, err := json.Marshal(p)
	if err != nil {
		panic(err) // a Plan is strings and numbers
	}
	job := runner.Job{
		Schedule: p.schedule(),
		Seed:     p.Seed,
		ChildArgs: func(group, name string) []string {
			return []string{SampleCommand, group, name, string(encoded)}
		},
		Resources: func() runner.Resources {
			return runner.Resources{Memory: machine.FreeMemory(), Files: machine.MaxFiles()}
		},
		Open: func() ([]runner.Question, error) {
			set, err := load()
			if err != nil {
				return nil, err
			}
			return openQuestions(p, set), nil
		},
	}
	for _, e := range append([]*experiment{controls(p)}, p.build()...) {
		job.Groups = append(job.Groups, runner.Group{Name: e.name, Cases: e.cases})
	}
	return job
}

// openQuestions returns the cases of each inconclusive claim, and of each piece of
// advice that is in doubt. The controls are part of every verdict, so they are
// measured along with them.
func openQuestions(p Plan, set *result.Set) []runner.Question {
	var open []runner.Question
	for _, e := range p.build() {
		for _, c := range e.claims {
			hopeless := p.quick() && newView(p, set).ask(c.moot) != "" // in the few rounds that are left
			if e.judge(c, p, set).Verdict == verdict.Inconclusive && !hopeless {
				open = append(open, runner.Question{Cases: append(c.rule.Cases(), allCores)})
			}
		}
		v := e.view(p, set)
		for _, a := range slices.Concat(v.advice, v.asides) {
			if len(a.open) > 0 {
				open = append(open, runner.Question{Cases: a.open, Urgent: a.text == ""}) // or it is left out
			}
		}
	}
	if len(open) > 0 {
		open = append(open, runner.Question{Cases: []string{noiseA, noiseB}})
	}
	return open
}

// Sample measures one case in this process, as a child of the runner.
func Sample(group, name, encodedPlan string, stdout io.Writer) error {
	var p Plan
	if err := json.Unmarshal([]byte(encodedPlan), &p); err != nil {
		return fmt.Errorf("reading the plan: %w", err)
	}
	p.Experiments = []string{group}
	for _, e := range append(p.build(), controls(p)) {
		if c := e.find(name); c != nil {
			return runner.Serve(*c, stdout)
		}
	}
	return fmt.Errorf("experiment %s has no case %s", group, name)
}
