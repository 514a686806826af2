package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// A comparison is what changed from one run to another.
type comparison struct {
	result.Comparison
	before, after *Document
	verdicts      []verdictChange
}

type verdictChange struct {
	ID         string          `json:"id"`
	Experiment string          `json:"experiment"`
	Old        verdict.Verdict `json:"old"`
	New        verdict.Verdict `json:"new"`
}

// Compare describes how each later run differs from the first. Every document
// has a Set. The claims, tunings and results of the report are the last run's.
func Compare(first *Document, later ...*Document) (*Document, error) {
	last := later[len(later)-1]
	doc := &Document{
		Title: "Comparison of runs", Claims: last.Claims, Tunings: last.Tunings, Sources: last.Sources,
		Set: &result.Set{Series: last.Set.Series},
		Method: []string{
			"A change is that of the median. It is significant when the Mann-Whitney U test gives p < 0.05, which takes four " +
				"samples in each run; otherwise the table shows ~. Of benchmarks that did not change, about one in twenty " +
				"will pass that test by chance, and more if the machine was busier during one run.",
		},
	}
	for _, run := range slices.Concat([]*Document{first}, later) {
		warnings := run.warnings()
		if run.Set.Kind == result.Plain {
			warnings = run.Set.Warnings // the comparison has its own word on sample sizes
		}
		for _, warning := range warnings {
			doc.Warnings = append(doc.Warnings, run.Set.Source+": "+warning)
		}
	}
	var summaries []string
	for _, run := range later {
		c := comparison{result.Compare(first.Set, run.Set), first, run, changedVerdicts(first.Claims, run.Claims)}
		if len(c.Changes) == 0 {
			return nil, fmt.Errorf("%s and %s have no benchmark in common, so there is nothing to compare: report each on its own",
				first.Set.Source, run.Set.Source)
		}
		sections := slices.Concat([]Section{c.overview()}, c.details())
		if len(later) > 1 {
			for i := range sections {
				sections[i].Title += " (" + run.Set.Source + ")"
			}
		}
		if slices.ContainsFunc(c.Changes, func(ch result.Change) bool { return ch.TooFew }) {
			doc.Warnings = append(doc.Warnings, run.Set.Source+": some benchmarks have too few samples for any change to be significant; go test -count=10 gives enough")
		}
		doc.Sections, doc.comparisons = append(doc.Sections, sections...), append(doc.comparisons, c)
		summaries = append(summaries, c.summary())
	}
	doc.Subtitle = strings.Join(summaries, " ")
	return doc, nil
}

func changedVerdicts(before, after []Claim) []verdictChange {
	var changes []verdictChange
	for _, c := range after {
		at := slices.IndexFunc(before, func(old Claim) bool { return old.ID == c.ID })
		if at >= 0 && before[at].Verdict != c.Verdict {
			changes = append(changes, verdictChange{c.ID, c.Experiment, before[at].Verdict, c.Verdict})
		}
	}
	return changes
}

func (c comparison) significant() []result.Change {
	return slices.DeleteFunc(slices.Clone(c.Changes), func(ch result.Change) bool { return !ch.Significant })
}

func (c comparison) summary() string {
	summary := fmt.Sprintf("From %s to %s, %s of %s changed significantly", c.before.Set.Source, c.after.Set.Source,
		digits(float64(len(c.significant()))), count(len(c.Changes), "figure"))
	if len(c.before.Claims) > 0 && len(c.after.Claims) > 0 {
		summary += ", and " + count(len(c.verdicts), "verdict") + " changed"
	}
	return summary + "."
}

// overview sets the two runs side by side and plots the largest changes.
func (c comparison) overview() Section {
	section := Section{Title: "What changed", Plots: []Plot{c.largestChanges()}}
	if len(c.verdicts) > 0 {
		t := Table{Title: "Verdicts that changed", Columns: []string{"claim", "experiment", "old", "new"}}
		for _, v := range c.verdicts {
			reversed := v.Old == verdict.Holds && v.New == verdict.Differs || v.Old == verdict.Differs && v.New == verdict.Holds
			t.Rows = append(t.Rows, Row{[]Cell{Text(v.ID), Text(v.Experiment), Text(string(v.Old)), Text(string(v.New))}, reversed})
		}
		section.Tables = append(section.Tables, t)
	}
	section.Tables = append(section.Tables, c.runsTable())
	for _, only := range []struct {
		series []*result.Series
		run    string
	}{{c.OnlyOld, "old"}, {c.OnlyNew, "new"}} {
		const listed = 5
		var names []string
		for _, s := range only.series[:min(len(only.series), listed)] {
			names = append(names, s.Name+" ("+s.Unit+")")
		}
		if more := len(only.series) - listed; more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		if len(names) > 0 {
			section.Notes = append(section.Notes, fmt.Sprintf("Only in the %s run: %s.", only.run, strings.Join(names, ", ")))
		}
	}
	return section
}

// runsTable lists the facts of both runs, and marks those that differ.
func (c comparison) runsTable() Table {
	t := Table{Title: "The two runs", Columns: []string{"", "old", "new"}}
	t.Rows = []Row{{Cells: []Cell{Text("File"), Text(c.before.Set.Source), Text(c.after.Set.Source)}}}
	describe := func(run *Document) []Fact {
		facts := slices.Clone(run.Facts)
		for _, tuning := range run.Tunings {
			facts = append(facts, Fact{"Workers for " + tuning.Name, digits(float64(tuning.Workers))})
		}
		return facts
	}
	before, after := describe(c.before), describe(c.after)
	value := func(facts []Fact, name string) string {
		if at := slices.IndexFunc(facts, func(f Fact) bool { return f.Name == name }); at >= 0 {
			return facts[at].Value
		}
		return missing
	}
	for _, same := range groupBy(slices.Concat(before, after), func(f Fact) string { return f.Name }) {
		name := same[0].Name
		old, now := value(before, name), value(after, name)
		t.Rows = append(t.Rows, Row{[]Cell{Text(name), Text(old), Text(now)}, old != now})
	}
	return t
}

func (c comparison) largestChanges() Plot {
	const shown = 12
	changes := slices.DeleteFunc(c.significant(), func(ch result.Change) bool { return !(ch.Ratio() > 0) || ch.Old.Median <= 0 })
	slices.SortStableFunc(changes, func(a, b result.Change) int {
		return cmp.Compare(math.Abs(math.Log(b.Ratio())), math.Abs(math.Log(a.Ratio())))
	})
	var points []Point
	for _, ch := range changes[:min(len(changes), shown)] {
		ratio := result.Summary{Median: ch.Ratio()}
		if ch.Old.HasInterval() && ch.New.HasInterval() && ch.Old.Low > 0 {
			ratio.Low, ratio.High, ratio.N = ch.New.Low/ch.Old.High, ch.New.High/ch.Old.Low, ch.New.N
		}
		points = append(points, Point{Label: c.name(ch) + ", " + ch.Unit, Y: ratio})
	}
	p := Plot{
		Title:   "The largest significant changes",
		Caption: "Each whisker spans every ratio that the intervals of the two runs allow.",
		Y:       Axis{Label: "new / old", Unit: "x"},
		Series:  []Series{{Points: points}},
		Marks:   []Mark{{Label: "no change", Value: 1}},
	}
	p.Y.Log = len(points) > 0 && spansDecades(p, func(pt Point) float64 { return pt.Y.Median })
	return p
}

func (c comparison) name(ch result.Change) string {
	if c.after.Set.ManyPackages() {
		return ch.Package + " " + ch.Name
	}
	return ch.Name
}

// details has a table for each unit: in a section for each experiment of a lab
// run, and otherwise in one.
func (c comparison) details() []Section {
	title := func(ch result.Change) string {
		if c.after.Set.Kind == result.Plain {
			return "All benchmarks"
		}
		return family(ch.Name)
	}
	var sections []Section
	for _, group := range groupBy(c.Changes, title) {
		section := Section{Title: title(group[0])}
		for _, changes := range groupBy(group, func(ch result.Change) string { return ch.Unit }) {
			unit := changes[0].Unit
			t := Table{Title: unitHeading(unit), Columns: []string{"benchmark", "old", "new", "change", "p"}}
			for _, ch := range changes {
				p := Cell{Text: fmt.Sprintf("%.3f", ch.P), Numeric: true}
				if ch.P < 0.001 {
					p.Text = "<0.001"
				}
				cells := []Cell{Text(c.name(ch)), Measured(ch.Old, unit), Measured(ch.New, unit), changeCell(ch), p}
				t.Rows = append(t.Rows, Row{cells, ch.Significant})
			}
			section.Tables = append(section.Tables, t)
		}
		sections = append(sections, section)
	}
	return sections
}

func changeCell(ch result.Change) Cell {
	cell := Cell{Text: "~", Numeric: true}
	switch {
	case !ch.Significant:
	case math.IsNaN(ch.Ratio()):
		cell.Text = "from 0"
	case ch.New.Median > ch.Old.Median:
		cell.Text = "+" + Format(100*math.Abs(ch.Ratio()-1), "%")
	default:
		cell.Text = "-" + Format(100*math.Abs(ch.Ratio()-1), "%")
	}
	return cell
}
