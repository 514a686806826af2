package result

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchproc"
	"golang.org/x/perf/benchunit"
)

// A Query selects and groups results, in the syntax of
// golang.org/x/perf/benchproc/syntax. Any part may be empty.
type Query struct {
	Filter string // which results to keep
	By     string // the key whose values are runs to compare
	Ignore string // keys that keep no samples apart
}

// Check reports a mistake in the syntax.
func (q Query) Check() error {
	_, err := q.compile()
	return err
}

// A selector is a compiled Query.
type selector struct {
	filter             *benchproc.Filter
	run, name, residue *benchproc.Projection
	configs            map[benchproc.Key]configuration
}

func (q Query) compile() (*selector, error) {
	var (
		parser benchproc.ProjectionParser
		sel    = &selector{configs: map[benchproc.Key]configuration{}}
		err    error
	)
	if sel.filter, err = benchproc.NewFilter(cmp.Or(q.Filter, "*")); err != nil {
		return nil, fmt.Errorf("--filter: %w", err)
	}
	if sel.run, err = parser.Parse(q.By, sel.filter); err != nil {
		return nil, fmt.Errorf("--by: %w", err)
	}
	ignored, err := parser.Parse(q.Ignore, sel.filter)
	if err != nil {
		return nil, fmt.Errorf("--ignore: %w", err)
	}
	if slices.ContainsFunc(slices.Concat(sel.run.Fields(), ignored.Fields()), func(f *benchproc.Field) bool { return f.Name == ".fullname" }) {
		return nil, errors.New(".fullname would leave no name to match benchmarks by: use .name, or a key of the name such as /size")
	}
	if sel.name, err = parser.Parse(".fullname", nil); err != nil {
		return nil, err
	}
	sel.residue = parser.Residue()
	return sel, nil
}

// asResult returns a series as benchproc sees it.
func asResult(set *Set, s *Series) *benchfmt.Result {
	_, tidy := benchunit.Tidy(1, s.Unit)
	r := &benchfmt.Result{
		Name:   benchfmt.Name(s.Name),
		Values: []benchfmt.Value{{Unit: tidy, OrigUnit: s.Unit}},
		Config: []benchfmt.Config{{Key: ".file", Value: []byte(set.Source)}, {Key: pkgKey, Value: []byte(s.Package), File: true}},
	}
	for _, c := range s.config.lines {
		r.Config = append(r.Config, benchfmt.Config{Key: c.Key, Value: []byte(c.Value), File: true})
	}
	return r
}

// add puts the samples of s in a set, under what the query leaves of its name
// and configuration, and returns the series that holds them.
func (sel *selector) add(to *Set, s *Series, r *benchfmt.Result) *Series {
	residue := sel.residue.Project(r)
	config, ok := sel.configs[residue]
	if !ok {
		var lines []Config
		for _, f := range sel.residue.FlattenedFields() {
			if value := residue.Get(f); value != "" {
				lines = append(lines, Config{f.Name, value})
			}
		}
		config = newConfiguration(lines)
		sel.configs[residue] = config
	}
	key := seriesKey{valueOf(config.lines, pkgKey), sel.name.Project(r).StringValues(), s.Unit}
	series := to.series(key, config)
	series.Values, series.Rounds = append(series.Values, s.Values...), append(series.Rounds, s.Rounds...)
	return series
}

// derive returns a plain set without series, which keeps what was learnt in
// reading s.
func (s *Set) derive() *Set {
	return &Set{
		Source: s.Source, Failures: s.Failures, Unfinished: s.Unfinished, Finished: s.Finished, units: s.units,
		Warnings: slices.Clone(s.Warnings[:s.readWarnings]), readWarnings: s.readWarnings,
	}
}

// Select returns the results that pass the filter, with the ignored keys gone.
// It is a plain set, because verdicts and advice need all the samples of a run.
func (q Query) Select(set *Set) (*Set, error) {
	sel, err := Query{Filter: q.Filter, Ignore: q.Ignore}.compile()
	if err != nil {
		return nil, err
	}
	out := set.derive()
	for _, s := range set.Series {
		r := asResult(set, s)
		if keep, _ := sel.filter.Apply(r); keep { // the error only says why not
			sel.add(out, s, r)
		}
	}
	if len(out.Series) == 0 {
		return nil, fmt.Errorf("no benchmark in %s matches the filter %q", set.Source, q.Filter)
	}
	out.settle()
	return out, nil
}

// Split returns a run for each value of the key By, in the order seen unless By
// asks for another, and the set of all their results under their own names. The
// runs' names and configuration lack the key, so that they match.
func (q Query) Split(sets ...*Set) (all *Set, runs []*Set, err error) {
	q.By = spellKey(q.By, sets)
	sel, err := q.compile()
	if err != nil {
		return nil, nil, err
	}
	all = &Set{}
	byValue := map[benchproc.Key]*Set{}
	sources := map[*Series]*Set{}
	pooled := false
	var masks masker
	for _, set := range sets {
		all.absorb(set)
		for _, s := range set.Series {
			r := asResult(set, s)
			if keep, _ := sel.filter.Apply(r); !keep {
				continue
			}
			value := sel.run.Project(r)
			if byValue[value] == nil {
				byValue[value] = &Set{Source: runName(value, &masks)}
			}
			series := sel.add(byValue[value], s, r)
			pooled = pooled || sources[series] != nil && sources[series] != set
			sources[series] = set
			whole := all.series(s.key(), s.config)
			whole.Values, whole.Rounds = append(whole.Values, s.Values...), append(whole.Rounds, s.Rounds...)
		}
	}
	if pooled {
		all.Warnings = append(all.Warnings, "samples from several files are combined where they have the same name and configuration")
	}
	warnings := all.Warnings
	all.settle()
	all.Warnings = warnings // the runs have their own word on their samples

	values := slices.Collect(maps.Keys(byValue))
	benchproc.SortKeys(values)
	for _, value := range values {
		run := byValue[value]
		run.units, run.Unfinished, run.Finished = all.units, all.Unfinished, all.Finished
		run.settle()
		runs = append(runs, run)
	}
	runs = all.dropStrays(runs, q.By)
	if len(runs) < 2 {
		return nil, nil, tooFewRuns(q, all, runs)
	}
	return all, runs, nil
}

// absorb takes over what was learnt in reading another set.
func (s *Set) absorb(other *Set) {
	s.units = mergeUnits(s.units, other.units)
	s.Unfinished, s.Finished = cmp.Or(s.Unfinished, other.Unfinished), s.Finished || other.Finished
	for _, warning := range other.Warnings[:other.readWarnings] {
		s.Warnings = append(s.Warnings, "in "+other.Source+": "+warning)
	}
	for _, failure := range other.Failures {
		s.Failures = append(s.Failures, other.Source+": "+failure)
	}
}

// noValue names the run of results that lack the key.
const noValue = "(none)"

func runName(value benchproc.Key, masks *masker) string {
	var parts []string
	for _, f := range value.Projection().FlattenedFields() {
		if part := value.Get(f); part != "" {
			parts = append(parts, masks.show(Config{f.Name, part}))
		} else if f.Name == "/gomaxprocs" {
			parts = append(parts, "1") // go test adds no suffix for it
		}
	}
	return cmp.Or(strings.Join(parts, " "), noValue)
}

// dropStrays leaves out the results that lack the key, unless some of them have
// a counterpart that has it: they would be a baseline for nothing.
func (s *Set) dropStrays(runs []*Set, key string) []*Set {
	at := slices.IndexFunc(runs, func(run *Set) bool { return run.Source == noValue })
	if at < 0 || slices.ContainsFunc(runs, func(run *Set) bool { return run != runs[at] && len(match(runs[at], run).Changes) > 0 }) {
		return runs
	}
	s.Warnings = append(s.Warnings, fmt.Sprintf("benchmarks without %s, such as %s, are not compared", key, shorten(runs[at].Series[0].Name)))
	return slices.Delete(runs, at, at+1)
}

// keys returns the configuration keys of the series, and those in their names.
func (s *Set) keys() map[string]bool {
	keys := map[string]bool{}
	for _, series := range s.Series {
		for _, c := range series.config.lines {
			keys[c.Key] = true
		}
		if series.Package != "" {
			keys[pkgKey] = true
		}
		_, parts := benchfmt.Name(series.Name).Parts()
		for _, part := range parts {
			if key, _, ok := strings.Cut(string(part), "="); ok {
				keys[key] = true
			} else if part[0] == '-' {
				keys["/gomaxprocs"] = true
			}
		}
	}
	return keys
}

// spellKey lets "impl" stand for "/impl" where no configuration key has that name.
func spellKey(by string, sets []*Set) string {
	key, _, _ := strings.Cut(by, "@")
	known := map[string]bool{}
	for _, set := range sets {
		maps.Copy(known, set.keys())
	}
	if !known[key] && known["/"+key] {
		return "/" + by
	}
	return by
}

func tooFewRuns(q Query, all *Set, runs []*Set) error {
	switch {
	case len(all.Series) == 0:
		return fmt.Errorf("no benchmark is left by --filter %q and --by %q", cmp.Or(q.Filter, "*"), q.By)
	case len(runs) == 1:
		return fmt.Errorf("%s has only the value %q, so there is nothing to compare", q.By, shorten(runs[0].Source))
	}
	keys := append(slices.Sorted(maps.Keys(all.keys())), ".name")
	return fmt.Errorf("no benchmark has the key %s; there are %s", q.By, strings.Join(keys[:min(len(keys), 20)], ", "))
}
