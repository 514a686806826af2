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
	{Key: "A", Title: "“Measuring cost of spawning Goroutines”, 2026 update; its code is github.com/gsarmaonline/golang-measurements", Machine: "Apple M4, 10 procs, Go 1.24; its appendix: M1 Max, 2023"},
	{Key: "B", Title: "“Golang: goroutines performance”, 2011", Machine: "Atom D525, 2 cores, Go r60.3"},
	{Key: "C", Title: "“Benchmarking Go Goroutines: Scaling From 10K to 1M Concurrent Routines”, Matthew Mattox, 2025", Machine: "Apple M2 Pro, 8 cores, Go 1.21"},
	{Key: "D", Title: "“Goroutine Worker Pools in Go”, goperf.dev", Machine: "Apple M3 Max, 14 procs"},
	{Key: "E", Title: "“How Goroutines Behave on CPU-Bound vs I/O-Bound Tasks”, HackerNoon, 2025", Machine: "Apple M1 Pro, 8 cores"},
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
	var asides []report.Advice
	for _, e := range experiments {
		for _, c := range e.claims {
			doc.Claims = append(doc.Claims, e.judge(c, p, set))
		}
		v := e.view(p, set)
		doc.Sections = append(doc.Sections, v.Section)
		doc.Advice, asides = append(doc.Advice, v.advice...), append(asides, v.asides...)
	}
	doc.Advice = append(doc.Advice, asides...)
	doc.Subtitle = fmt.Sprintf("Published claims about goroutines, measured again at the %s size with P=%d.", p.Size, p.Procs)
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
	v.note(sentence("Left out, for the reasons among the warnings: %s.", strings.Join(lost, ", ")))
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
			text += fmt.Sprintf(" (likewise %d more)", others)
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
		all = append(all, "other programs took "+percent(lost)+" of the cores during the run, so claims that need them are inconclusive and the advice on time is unreliable; run again when the machine is idle")
	}
	all = append(all, losses(set.Notes)...)
	var sharing []string
	for _, e := range experiments {
		if e.sharesCores {
			sharing = append(sharing, e.name)
		}
	}
	if len(sharing) > 0 {
		all = append(all, "client and server shared cores in "+strings.Join(sharing, ", ")+": rates are lower and latencies higher than between two machines")
	}
	if p.Procs > p.Cores {
		all = append(all, fmt.Sprintf("GOMAXPROCS is %d on %d cores: cases at that P are oversubscribed and decide no claim", p.Procs, p.Cores))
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
		fmt.Sprintf("Every sample is taken in a new process, which sets its own GOMAXPROCS (P) and collector. After a warm-up, cases run round by round in an order shuffled from the recorded seed. "+
			"Those that a claim needs get %d rounds, and up to %d more in one second batch if the claim is still open and time allows. Other rows get fewer samples, and below six they have no interval. "+
			"Every way of running the tasks returns a checksum, which must equal that of a plain loop.", s.Rounds, s.MoreRounds),
		fmt.Sprintf("A rule's ratio is taken within each round. A claim holds or differs when the 97.5%% interval of the median of those ratios lies wholly on one side of the threshold, and the median clears it by more than the run's noise; "+
			"two such looks keep 95%% confidence overall. Otherwise it is inconclusive. The noise, %s here, is how far from 1 that median came out for one case measured against itself. "+
			"Tables and plots show medians with 95%% intervals.", percent(noise(set))),
		fmt.Sprintf("Each round also counts the cores that the run can get. The share that other programs took is the margin when it exceeds the noise, and beyond %s a claim that depends on CPU time is inconclusive. "+
			"A claim that the quick size judges on fewer tasks must clear its threshold by %s. In advice and notes a figure has its 95%% interval or is called rough, and a difference within the noise is called none.",
			percent(crowded), percent(reducedMargin)),
		"The articles seldom give a threshold: the rules are grain's reading of them. A claim that differs here may well have held on its author's machine and Go version. " +
			"Compare ratios and orderings with the published figures, not times. A P above the number of cores is run and marked as oversubscribed, but decides no claim.",
	}
}
