package report

import (
	"fmt"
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

// A lineup is some runs, each compared with the first.
type lineup struct {
	key         string // whose values the runs are; "" if they are files
	runs        []*Document
	comparisons []comparison // of runs[1:]
}

func newLineup(key string, runs []*Document) lineup {
	l := lineup{key: key, runs: runs}
	for _, run := range runs[1:] {
		l.comparisons = append(l.comparisons,
			comparison{result.Compare(runs[0].Set, run.Set), runs[0], run, changedVerdicts(runs[0].Claims, run.Claims)})
	}
	return l
}

// Compare describes how each later run differs from the first. Every document
// has a Set. The claims, tunings and results of the report are the last run's.
func Compare(first *Document, later ...*Document) (*Document, error) {
	l := newLineup("", slices.Concat([]*Document{first}, later))
	var warnings []string
	for _, run := range l.runs {
		own := run.warnings()
		if run.Set.Kind == result.Plain {
			own = run.Set.Warnings // the comparison has its own word on sample sizes
		}
		for _, warning := range own {
			warnings = append(warnings, "in "+run.Set.Source+": "+warning)
		}
	}
	if at := slices.IndexFunc(l.comparisons, comparison.empty); at >= 0 {
		return nil, l.comparisons[at].nothingInCommon()
	}
	last := later[len(later)-1]
	doc := l.document("Comparison of runs", warnings)
	doc.Claims, doc.Tunings, doc.Sources, doc.Set = last.Claims, last.Tunings, last.Sources, &result.Set{Series: last.Set.Series}
	return doc, nil
}

// CompareBy describes how the later values of a key differ from the first, given
// what result.Query.Split returned.
func CompareBy(key string, all *result.Set, sets []*result.Set) (*Document, error) {
	var runs []*Document
	warnings := all.Warnings
	for _, set := range sets {
		runs = append(runs, &Document{Set: set, Facts: Facts(set)})
		warnings = slices.Concat(warnings, set.Warnings)
	}
	key, _, _ = strings.Cut(key, "@")
	l := newLineup(key, runs)
	if !slices.ContainsFunc(l.comparisons, func(c comparison) bool { return !c.empty() }) {
		return nil, l.comparisons[0].nothingInCommon()
	}
	doc := l.document("Comparison by "+key, warnings)
	doc.Facts, doc.Set = Facts(all), &result.Set{Series: all.Series}
	return doc, nil
}

func (l lineup) document(title string, warnings []string) *Document {
	var summaries []string
	for _, c := range l.comparisons {
		summaries, warnings = append(summaries, c.summary()), slices.Concat(warnings, c.warnings())
	}
	return &Document{
		Title: title, Subtitle: strings.Join(summaries, " "), Warnings: warnings,
		Sections: slices.Concat([]Section{l.overview()}, l.details()),
		Method: []string{
			"A change is the difference between two medians. It is significant if the Mann-Whitney U test gives p < 0.05, which takes at least four " +
				"samples in each run. Otherwise the table shows ~. About one unchanged benchmark in twenty " +
				"looks significant by chance, and more do if the machine was busier during one run.",
			"A geomean is the geometric mean of the medians that are above zero in both runs. Its change is not tested for significance.",
		},
		comparisons: l.comparisons,
	}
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

func (c comparison) empty() bool { return len(c.Changes) == 0 }

func (c comparison) nothingInCommon() error {
	var sides []string
	for _, set := range []*result.Set{c.before.Set, c.after.Set} {
		side := set.Source + " has none"
		if len(set.Series) > 0 {
			side = set.Source + " starts with " + seriesName(set.Series[0], set.ManyPackages())
		}
		if len(set.Failures) > 0 {
			side += " and reports a failure (" + set.Failures[0] + ")"
		}
		sides = append(sides, side)
	}
	return fmt.Errorf("%s and %s have no benchmark in common, so there is nothing to compare: %s%s",
		c.before.Set.Source, c.after.Set.Source, strings.Join(sides, "; "), c.ignoreHint())
}

// ignoreHint names the flag that pools samples, if some key keeps them apart.
func (c comparison) ignoreHint() string {
	var keys []string
	for _, set := range []*result.Set{c.before.Set, c.after.Set} {
		for _, s := range set.Series[:min(len(set.Series), 1)] { // all have the same keys
			for _, line := range s.Variant {
				keys = append(keys, line.Key)
			}
		}
	}
	if len(keys) == 0 {
		return ""
	}
	slices.Sort(keys)
	return fmt.Sprintf("; samples that differ in %[1]s are kept apart, and --ignore %[1]s combines them", strings.Join(slices.Compact(keys), ","))
}

// seriesName names a series in full, for a sentence.
func seriesName(s *result.Series, withPackage bool) string {
	return fmt.Sprintf("%s (%s)", benchmarkName(s, withPackage), withVariant(s.Unit, s))
}

func benchmarkName(s *result.Series, withPackage bool) string {
	if withPackage && s.Package != "" {
		return s.Package + " " + s.Name
	}
	return s.Name
}

// withVariant adds to a title the configuration that sets a series apart.
func withVariant(title string, s *result.Series) string {
	if len(s.Variant) == 0 {
		return title
	}
	return title + ", " + result.Label(s.Variant)
}

func (c comparison) manyPackages() bool {
	return c.before.Set.ManyPackages() || c.after.Set.ManyPackages()
}

func (c comparison) where(keep func(result.Change) bool) []result.Change {
	return slices.DeleteFunc(slices.Clone(c.Changes), func(ch result.Change) bool { return !keep(ch) })
}

func (c comparison) summary() string {
	if c.empty() {
		return fmt.Sprintf("%s has no benchmark in common with %s.", c.after.Set.Source, c.before.Set.Source)
	}
	significant := c.where(func(ch result.Change) bool { return ch.Significant })
	summary := fmt.Sprintf("From %s to %s, %s of %s changed significantly", c.before.Set.Source, c.after.Set.Source,
		digits(float64(len(significant))), count(len(c.Changes), "figure"))
	var effects []string
	for _, effect := range []result.Effect{result.Worse, result.Better} {
		if n := len(c.where(func(ch result.Change) bool { return ch.Effect() == effect })); n > 0 {
			effects = append(effects, digits(float64(n))+" "+string(effect))
		}
	}
	if len(effects) > 0 {
		summary += " (" + strings.Join(effects, ", ") + ")"
	}
	if len(c.before.Claims) > 0 && len(c.after.Claims) > 0 {
		summary += ", and " + count(len(c.verdicts), "verdict") + " changed"
	}
	return summary + "."
}

// otherMachine warns if the runs did not come from one kind of machine.
func (c comparison) otherMachine() []string {
	for _, ch := range c.Changes {
		if key, before, after := ch.Machines(); key != "" {
			return []string{fmt.Sprintf("the runs come from different machines, which may explain a change: the %s is %s in %s and %s in %s",
				factNames[key], before, c.before.Set.Source, after, c.after.Set.Source)}
		}
	}
	return nil
}

func (c comparison) warnings() []string {
	warnings := c.otherMachine()
	moved := func(ch result.Change) bool { return ch.Before.Package != ch.After.Package }
	if at := slices.IndexFunc(c.Changes, moved); at >= 0 && c.manyPackages() {
		warnings = append(warnings, fmt.Sprintf("a package seems to have moved: %s in %s is matched with %s in %s",
			benchmarkName(c.Changes[at].Before, true), c.before.Set.Source, benchmarkName(c.Changes[at].After, true), c.after.Set.Source))
	}
	if at := slices.IndexFunc(c.Changes, func(ch result.Change) bool { return ch.Before.Name != ch.After.Name }); at >= 0 {
		warnings = append(warnings, fmt.Sprintf("the number at the end of a name is read as GOMAXPROCS, so %s in %s is matched with %s in %s",
			c.Changes[at].Before.Name, c.before.Set.Source, c.Changes[at].After.Name, c.after.Set.Source))
	}
	if slices.ContainsFunc(c.Changes, func(ch result.Change) bool { return ch.TooFew }) {
		warnings = append(warnings, "some benchmarks have too few samples for any change to be significant; go test -count=10 gives enough")
	}
	return warnings
}
