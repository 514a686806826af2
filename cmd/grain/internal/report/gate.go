package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	// falseAlarms is the share of unchanged builds that a gate fails in theory. It
	// promises 5%, and real noise is less regular than the tests assume.
	falseAlarms = 0.02
	// worthNaming is the p below which a figure that passes is still pointed out.
	worthNaming = 0.05
)

// A Gate is the outcome of --fail-over. It passes if Worse and Obstacles are empty.
type Gate struct {
	Percent   float64
	Worse     []string // figures that are worse by more than Percent, beyond chance
	Obstacles []string // why it could not judge; each completes "cannot pass"
	Caveats   []string // what it left out, and other doubts

	judged int
}

// ApplyGate judges a comparison, and adds the outcome to the document. Inputs
// are the files in which a crash or a failed test must fail the gate: the
// benchmark that crashed has no figures to be worse.
func (d *Document) ApplyGate(percent float64, inputs []*result.Set) Gate {
	g := Gate{Percent: percent}
	for _, set := range inputs {
		if len(set.Failures) > 0 {
			g.Obstacles = append(g.Obstacles, fmt.Sprintf("a run that failed: %s, %s", set.Source, set.Failures[0]))
		}
	}
	worse := worseBy(percent, d.comparisons)
	for _, c := range d.comparisons {
		g.Caveats = append(g.Caveats, c.otherMachine()...)
		for _, left := range g.judge(c, worse) {
			if len(left.series) > 0 {
				g.Caveats = append(g.Caveats, left.why+":\n  "+strings.Join(c.allNames(left.series), "\n  "))
				d.Warnings = append(d.Warnings, left.why+": "+c.someNames(left.series))
			}
		}
	}
	g.headline(d)
	return g
}

// worseBy returns the new series that are worse by more than a percentage. It
// asks first which figures are worse at all, and then which of those are past
// the threshold. Each step divides its level by the number of figures that it
// tests (Bonferroni's correction), so a large suite neither raises false alarms
// nor hides a plain loss.
func worseBy(percent float64, comparisons []comparison) map[*result.Series]bool {
	var changes []result.Change
	for _, c := range comparisons {
		changes = append(changes, c.where(func(ch result.Change) bool { return ch.Better != 0 && !ch.TooFew && !ch.Constant() })...)
	}
	for _, threshold := range []float64{0, percent} {
		alpha := falseAlarms / float64(len(changes))
		changes = slices.DeleteFunc(changes, func(ch result.Change) bool { return !(ch.POver(threshold) < alpha) })
	}
	worse := map[*result.Series]bool{}
	for _, ch := range changes {
		worse[ch.After] = true
	}
	return worse
}

// Unjudged returns the report of a gate whose input could not be compared.
func Unjudged(percent float64, cause error) *Document {
	doc := &Document{Title: "Comparison of runs"}
	Gate{Percent: percent, Obstacles: []string{"this input: " + cause.Error()}}.headline(doc)
	return doc
}

// An omission is some figures on which the gate has no verdict.
type omission struct {
	why    string
	series []*result.Series
}

// judge adds the outcome of one comparison, and returns what it leaves out.
func (g *Gate) judge(c comparison, worse map[*result.Series]bool) []omission {
	before, after := c.before.Set, c.after.Set
	var tooFew, suspect, undirected, unsettled []*result.Series
	judged := 0
	for _, ch := range c.Changes {
		switch {
		case ch.Better == 0:
			if math.Abs(ch.Percent()) > g.Percent {
				undirected = append(undirected, named(ch))
			}
		case ch.TooFew:
			tooFew = append(tooFew, named(ch))
			if ch.Over(g.Percent) {
				suspect = append(suspect, named(ch))
			}
		default:
			judged++
			if worse[ch.After] {
				g.Worse = append(g.Worse, printable(fmt.Sprintf("%s in %s: %s to %s, %s", seriesName(named(ch), c.manyPackages()), after.Source,
					Format(ch.Old.Median, ch.After.Unit), Format(ch.New.Median, ch.After.Unit), signedPercent(ch.Percent()))))
			} else if ch.POver(g.Percent) < worthNaming || ch.Over(max(2*g.Percent, 50)) {
				unsettled = append(unsettled, named(ch))
			}
		}
	}
	g.judged += judged

	const moreSamples = "each run needs 4 or more, and go test -count=10 gives enough"
	obstacle := func(format string, args ...any) {
		g.Obstacles = append(g.Obstacles, printable(fmt.Sprintf(format, args...)))
	}
	switch {
	case judged == 0 && len(tooFew) > 0:
		obstacle("%s, because there are too few samples to judge anything: %s%s", after.Source, moreSamples, c.ignoreHint())
	case c.empty():
		obstacle("%s, because it has no benchmark in common with %s%s", after.Source, before.Source, c.ignoreHint())
	case judged == 0:
		obstacle(`%s, because it is not known whether higher or lower is better for any of its units: add a line such as "Unit NAME better=lower"`, after.Source)
	case len(suspect) > 0:
		obstacle("%s, because figures that look worse have too few samples (%s): %s%s", after.Source, c.someNames(suspect), moreSamples, c.ignoreHint())
	}
	// Output that was filtered lacks its PASS too, but then so does the baseline's.
	if after.Unfinished != "" && len(after.Failures) == 0 && (len(c.OnlyOld) > 0 || before.Finished && before.Unfinished == "") {
		obstacle("a run that did not finish: in %s, %s", after.Source, after.Unfinished)
	}

	const notJudged = "not judged by --fail-over, "
	return []omission{
		{notJudged + "because of too few samples in " + before.Source + " and " + after.Source, tooFew},
		{notJudged + `because no line such as "Unit NAME better=lower" says whether the change is good`, undirected},
		{notJudged + "because it is missing from " + after.Source, c.OnlyOld},
		{notJudged + "because it is missing from " + before.Source, c.OnlyNew},
		{fmt.Sprintf("possibly worse by more than %v%% in %s, but it takes more samples to rule out chance", g.Percent, after.Source), unsettled},
	}
}

// allNames has a line for each benchmark, with its units.
func (c comparison) allNames(series []*result.Series) (lines []string) {
	name := func(s *result.Series) string { return withVariant(benchmarkName(s, c.manyPackages()), s) }
	for _, group := range groupBy(series, name) {
		var units []string
		for _, s := range group {
			units = append(units, s.Unit)
		}
		lines = append(lines, printable(fmt.Sprintf("%s (%s)", name(group[0]), strings.Join(units, ", "))))
	}
	return lines
}

// headline puts the verdict at the head of the document, in all its forms.
func (g Gate) headline(d *Document) {
	const listed = 20
	verdict := Advice{Topic: fmt.Sprintf("The gate (--fail-over %v)", g.Percent), Figure: "passed"}
	var sentences []string
	switch {
	case len(g.Worse) > 0:
		names := slices.Clone(g.Worse[:min(len(g.Worse), listed)])
		if more := len(g.Worse) - listed; more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		verdict.Figure = "failed"
		sentences = append(sentences, fmt.Sprintf("Significantly worse by more than %v%%: %s.", g.Percent, strings.Join(names, "; ")))
	case len(g.Obstacles) > 0:
		verdict.Figure = "failed, because it could not judge"
	default:
		sentences = append(sentences, fmt.Sprintf("It judged %s, and found none significantly worse by more than %v%%.", count(g.judged, "figure"), g.Percent))
	}
	for _, obstacle := range g.Obstacles {
		sentences = append(sentences, "It cannot pass "+obstacle+".")
	}
	verdict.Text = strings.Join(sentences, " ")
	d.AdviceTitle, d.Advice = "Verdict", slices.Insert(d.Advice, 0, verdict)
}
