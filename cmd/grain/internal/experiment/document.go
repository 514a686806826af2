package experiment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
)

var sources = []report.Source{
	{Key: "A", Title: "“Measuring cost of spawning Goroutines”, 2026 update", Details: "Apple M4, 10 procs, Go 1.24 (its appendix: M1 Max, 2023). Its code is at github.com/gsarmaonline/golang-measurements."},
	{Key: "B", Title: "“Golang: goroutines performance”, 2011", Details: "Atom D525, 2 cores, Go r60.3"},
	{Key: "C", Title: "“Benchmarking Go Goroutines: Scaling From 10K to 1M Concurrent Routines”, Matthew Mattox, 2025", Details: "Apple M2 Pro, 8 cores, Go 1.21"},
	{Key: "D", Title: "“Goroutine Worker Pools in Go”, goperf.dev", Details: "Apple M3 Max, 14 procs"},
	{Key: "E", Title: "“How Goroutines Behave on CPU-Bound vs I/O-Bound Tasks”, HackerNoon, 2025", Details: "Apple M1 Pro, 8 cores"},
}

// Document returns the report on a results file of the lab. It uses nothing but
// the file, so it gives the same verdicts on any machine and at any time.
func Document(set *result.Set) *report.Document {
	p := planOf(set)
	experiments := p.build()
	doc := &report.Document{
		Title:    "What goroutines cost on this machine",
		Facts:    report.Facts(set),
		Warnings: warnings(p, experiments, set),
		Method:   method(p, set),
		Sources:  sources,
		Set:      set,
		Brief:    len(experiments) == len(builders),
	}
	if set.Get(noiseB, probe.Time).Summary().Known() {
		doc.Facts = append(doc.Facts, report.Fact{Name: "Noise", Value: percent(noise(set))})
	}
	if doc.Brief { // the list of all experiments tells nothing
		doc.Facts = slices.DeleteFunc(doc.Facts, func(f report.Fact) bool { return f.Name == "Experiments" })
	}
	var first, asides []advice
	for _, e := range experiments {
		for _, c := range e.claims {
			doc.Claims = append(doc.Claims, e.judge(c, p, set))
		}
		v := e.view(p, set)
		doc.Sections = append(doc.Sections, v.Section)
		first, asides = append(first, v.advice...), append(asides, v.asides...)
	}
	var vague []string
	if doc.Advice, vague = usable(append(first, asides...)); len(vague) > 0 {
		doc.Warnings = append(doc.Warnings, "the samples varied too much to give advice on "+strings.Join(vague, ", ")+"; a longer run on an idle machine may settle that")
	}
	doc.Subtitle = fmt.Sprintf("grain repeated published experiments at the %s size, with GOMAXPROCS (P for short) at %d.", p.Size, p.Procs)
	return doc
}

func (e *experiment) view(p Plan, set *result.Set) *view {
	v := newView(p, set)
	v.Section = report.Section{ID: e.name, Title: e.title, Question: e.question, Method: e.method}
	e.show(v)
	v.Tables = slices.DeleteFunc(v.Tables, func(t report.Table) bool { return len(t.Rows) == 0 })
	if len(v.Tables) == 0 {
		v.Plots, v.Notes = nil, []string{"Nothing was measured."}
	}
	var lost []string
	for _, n := range set.Notes {
		if e.find(n.Name) != nil {
			lost = append(lost, n.Name+" ("+n.Kind+")")
		}
	}
	v.note(sentence("These cases are missing, and the warnings say why: %s.", strings.Join(lost, ", ")))
	return v
}

// losses describes the skipped and failed cases among notes, each cause once.
func losses(notes []result.Note) []string {
	var causes []string
	byCause := map[string][]result.Note{}
	for _, n := range notes {
		if n.Kind != runner.Skipped && n.Kind != runner.Failed {
			continue
		}
		cause := runner.Cause(n)
		if byCause[cause] == nil {
			causes = append(causes, cause)
		}
		byCause[cause] = append(byCause[cause], n)
	}
	var texts []string
	for _, cause := range causes {
		text := describe(byCause[cause][0])
		if others := len(byCause[cause]) - 1; others > 0 {
			text += fmt.Sprintf(" (and %d more like it)", others)
		}
		texts = append(texts, text)
	}
	return texts
}

func warnings(p Plan, experiments []*experiment, set *result.Set) []string {
	var all []string
	for _, n := range set.Notes {
		if n.Kind == runner.Warning {
			all = append(all, n.Text)
		}
	}
	if lost := p.runCoresLost(set); lost > crowded {
		all = append(all, "other programs took "+percent(lost)+" of the CPU time during the run, so claims about speed are inconclusive and the times are unreliable; run the lab again when the machine is idle")
	}
	all = append(all, losses(set.Notes)...)
	var sharing []string
	for _, e := range experiments {
		if e.sharesCores {
			sharing = append(sharing, e.name)
		}
	}
	if len(sharing) > 0 {
		all = append(all, "in the HTTP experiments ("+strings.Join(sharing, ", ")+"), client and server shared cores, so they ran slower than two machines would")
	}
	if p.Procs > p.Cores {
		all = append(all, fmt.Sprintf("GOMAXPROCS is %d but there are only %d cores, so the cases that use it decide no claim", p.Procs, p.Cores))
	}
	known := Names()
	if unknown := slices.DeleteFunc(slices.Clone(p.Experiments), func(name string) bool { return slices.Contains(known, name) }); len(unknown) > 0 {
		all = append(all, "this version of grain does not know these experiments, and leaves them out: "+strings.Join(unknown, ", "))
	}
	return all
}

func method(p Plan, set *result.Set) []string {
	s := p.schedule()
	return []string{
		fmt.Sprintf("A case is one way of running some tasks, and a sample is one measurement of a case. Each sample is taken in a new process, which sets its own GOMAXPROCS (P) and garbage collector. "+
			"A round takes one sample of each case, in an order shuffled from the recorded seed. After a warm-up, the cases that a claim or a piece of advice needs get %d rounds. "+
			"If the answer is still in doubt and time allows, they get a second batch of up to %d more. Other cases get fewer samples. "+
			"Every case must return the same checksum as a plain loop.", s.Rounds, s.MoreRounds),
		fmt.Sprintf("Each claim has a rule, which compares a figure with a threshold. The figure is worked out within each round, and the verdict rests on the median of the rounds. "+
			"A claim holds or differs if the 97.5%% interval of that median lies on one side of the threshold, and the median is further from it than the noise. Otherwise it is inconclusive. "+
			"Judging twice at 97.5%%, once after each batch, keeps 95%% confidence overall. The noise is the difference between two copies of one case, and was %s in this run.", percent(noise(set))),
		fmt.Sprintf("Each round also measures how much CPU time other programs take. If that share is larger than the noise, the median must clear the threshold by that share. Above %s, every claim about speed is inconclusive. "+
			"A claim that the quick size judges on fewer tasks must clear its threshold by %s.", percent(crowded), percent(reducedMargin)),
		fmt.Sprintf("In the advice and the notes, a bare figure is known to within %s, and any other is called rough or given as a range. A difference within the noise is called none. Advice that is too vague to act on is left out.", percent(firm)),
		"The articles seldom give a threshold, so the rules are grain's reading of them. A claim that differs here may well have held on its author's machine and Go version. " +
			"Compare ratios and orderings with the published figures, and not times. A case with a P above the number of cores is marked as oversubscribed, and decides no claim.",
	}
}
