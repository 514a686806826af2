package experiment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// A claim is a published statement and our rule for it.
type claim struct {
	id, source, statement string
	rule                  verdict.Rule

	// reduced says that the plan judges it on fewer tasks than the default size
	// does, and that the figure depends on their number.
	reduced bool
	// understated says that the file's figure errs only against the claim, and
	// why. It can then hold, but not differ.
	understated string
	// moot says why the samples give the rule's figure no meaning, or "".
	moot func(*view) string
	// aside is a sentence that belongs beside its figure.
	aside func(*view) string
}

// reducedMargin is the share by which a reduced claim must clear its threshold.
const reducedMargin = 0.25

// steadyUnits do not depend on how much CPU time a process gets.
var steadyUnits = []string{residentEach, liveHeap, probe.Allocs}

// judge gives a claim its verdict, with the figures or the obstacle behind it.
func (e *experiment) judge(c *claim, p Plan, set *result.Set) report.Claim {
	judged := report.Claim{ID: c.id, Experiment: e.name, Statement: c.statement, Source: c.source, Rule: c.rule.Describe(format)}
	untested := func(gist, reason string) report.Claim {
		judged.Verdict, judged.Figure, judged.Reason = verdict.Untested, gist, reason
		return judged
	}
	if gist, reason := e.undecidable(c, p); reason != "" {
		return untested(gist, reason)
	}

	lost := e.coresLost(c, set)
	margin := c.margin(set, lost)
	settling, findings := c.rule.Judge(set, margin.share)
	for _, n := range set.Notes {
		// A case that ran short of memory late keeps the verdict that it had
		// earned. One that failed casts doubt on its earlier samples too.
		if slices.Contains(c.rule.Cases(), n.Name) && (n.Kind == runner.Failed || n.Kind == runner.Skipped && !settling.Verdict.Decided()) {
			return untested("Its case did not run, and the warnings say why.", describe(n)+".")
		}
	}
	if settling.Verdict == verdict.Untested {
		return untested("This was not measured.", "No round has all the figures that the rule needs.")
	}

	var reasons []string
	for _, f := range findings {
		reasons = append(reasons, explain(f, margin))
	}
	judged.Verdict, judged.Figure = settling.Verdict, "Here, "+verdict.Fill(settling.Label, inWords(settling.Median, settling.Unit))+"."
	leaveOpen := func(gist string) {
		judged.Verdict, judged.Figure = verdict.Inconclusive, paragraph(judged.Figure, gist)
	}
	v, threshold := newView(p, set), strings.TrimSuffix(format(settling.Threshold, settling.Unit), "×")
	switch moot := v.ask(c.moot); {
	case lost > crowded:
		leaveOpen("But the machine was busy.")
		reasons = append(reasons, "other programs took "+percent(lost)+" of the cores that it needs")
	case moot != "":
		judged.Verdict, judged.Figure, reasons = verdict.Inconclusive, "Here, "+moot+".", []string{moot}
	case c.understated != "" && judged.Verdict == verdict.Differs:
		leaveOpen("But this old run understates it.")
		reasons = append(reasons, c.understated)
	case !settling.HasInterval():
		leaveOpen("There were too few samples to tell.")
	case settling.TooNear:
		leaveOpen("That is too close to " + threshold + " to tell.")
	case !judged.Verdict.Decided():
		leaveOpen("Samples fell on both sides of " + threshold + ".")
	}
	judged.Reason = "Here, " + strings.Join(reasons, "; ") + "."
	if aside := v.ask(c.aside); aside != "" {
		judged.Figure, judged.Reason = judged.Figure+" "+aside, judged.Reason+" "+aside
	}
	return judged
}

// ask returns what one of a claim's optional texts says of this run.
func (v *view) ask(text func(*view) string) string {
	if text == nil {
		return ""
	}
	return text(v)
}

// undecidable says why the plan cannot decide a claim, briefly and in full, or "".
func (e *experiment) undecidable(c *claim, p Plan) (gist, reason string) {
	for _, name := range c.rule.Cases() {
		switch found := e.find(name); {
		case found == nil:
			return "A " + string(p.Size) + " run does not test this.", fmt.Sprintf("The %s size leaves out %s. A larger size runs it.", p.Size, name)
		case found.Procs > p.Cores:
			return fmt.Sprintf("Testing this takes %d cores.", found.Procs), fmt.Sprintf("The rule needs %d cores and this machine has %d.", found.Procs, p.Cores)
		}
	}
	return "", ""
}

// coresLost returns the share of a claim's cores that went to other programs,
// or 0 where that cannot matter.
func (e *experiment) coresLost(c *claim, set *result.Set) float64 {
	terms, cores := c.rule.Terms(), 0
	for _, t := range terms {
		if !slices.Contains(steadyUnits, t.Unit) {
			cores = max(cores, e.find(t.Case).Procs)
		}
	}
	if cores == 0 {
		return 0
	}
	return coresLost(set, cores, terms...)
}

// A margin is the share by which a median must clear its threshold, and why.
type margin struct {
	share float64
	cause string
}

func (c *claim) margin(set *result.Set, coresLost float64) margin {
	margins := []margin{{noise(set), "the run's noise of %s"}}
	if coresLost <= crowded { // more is an obstacle of its own
		margins = append(margins, margin{coresLost, "the %s of its cores that other programs took"})
	}
	if c.reduced {
		margins = append(margins, margin{reducedMargin, "the %s by which a run with fewer tasks can be off"})
	}
	return slices.MaxFunc(margins, func(a, b margin) int { return cmp.Compare(a.share, b.share) })
}

func explain(f verdict.Finding, m margin) string {
	found := verdict.Fill(f.Label, format(f.Median, f.Unit))
	if !f.HasInterval() {
		return fmt.Sprintf("%s, but that rests on only %d of the %d rounds that a verdict needs", found, f.N, verdict.MinRounds)
	}
	found += fmt.Sprintf(" (%s to %s over %d rounds)", format(f.Low, f.Unit), format(f.High, f.Unit), f.N)
	if f.TooNear {
		found += ", which is closer to the threshold than " + fmt.Sprintf(m.cause, percent(m.share))
	}
	return found
}

func describe(n result.Note) string {
	if n.Kind == runner.Skipped {
		return fmt.Sprintf("%s was skipped: it %s", n.Name, n.Text)
	}
	return fmt.Sprintf("%s %s: %s", n.Name, n.Kind, n.Text)
}
