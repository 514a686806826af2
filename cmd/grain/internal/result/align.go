package result

import (
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/perf/benchunit"
)

// Align prepares runs to be compared with the first. It spells each unit as the
// last run does, so that ns/op meets sec/op, and it pools the samples that only
// a logged line such as "seed: 17" keeps apart. A run that needs neither is
// returned as it is.
func Align(runs []*Set) []*Set {
	spelling := map[string]string{}
	for _, run := range runs {
		for _, s := range run.Series {
			spelling[baseUnit(s.Unit)] = s.Unit
		}
	}
	incidental := incidentalKeys(runs)
	aligned := slices.Clone(runs)
	for i, run := range runs {
		pooled := slices.DeleteFunc(slices.Clone(incidental), func(key string) bool { return !slices.Contains(run.variantKeys, key) })
		if len(pooled) == 0 && !slices.ContainsFunc(run.Series, func(s *Series) bool { return spelling[baseUnit(s.Unit)] != s.Unit }) {
			continue
		}
		out := run.derive()
		out.Kind, out.Notes = run.Kind, run.Notes
		if run.Kind != Plain {
			out.Config = run.Config
		}
		for _, s := range run.Series {
			config, unit := s.config, spelling[baseUnit(s.Unit)]
			for _, key := range pooled {
				config = config.with(Config{Key: key})
			}
			series := out.series(seriesKey{s.Package, s.Name, unit}, config)
			for j, v := range s.Values {
				series.add(s.Rounds[j], convert(v, s.Unit, unit))
			}
		}
		for _, key := range pooled {
			out.Warnings = append(out.Warnings, fmt.Sprintf("samples that differ only in %s are combined, because the runs have no value of it in common", shorten(key)))
		}
		out.settle()
		aligned[i] = out
	}
	return aligned
}

func baseUnit(unit string) string {
	_, base := benchunit.Tidy(1, unit)
	return base
}

// convert rounds away the error of scaling, which an exact unit would show as a change.
func convert(v float64, from, to string) float64 {
	if from == to {
		return v
	}
	v, _ = benchunit.Tidy(v, from)
	size, _ := benchunit.Tidy(1, to)
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v/size, 'g', 14, 64), 64)
	return v
}

// incidentalKeys returns the keys that split a run but cannot pair its parts
// with those of another, because most of their values occur in one run only.
func incidentalKeys(runs []*Set) (keys []string) {
	for _, run := range runs {
		for _, key := range run.variantKeys {
			if run.Kind != Plain || slices.Contains(wellKnownKeys, key) || slices.Contains(keys, key) {
				continue
			}
			first := runs[0].valueSet(key)
			if !slices.ContainsFunc(runs[1:], func(later *Set) bool { return mostlyShared(first, later.valueSet(key)) }) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (s *Set) valueSet(key string) map[string]bool {
	values := map[string]bool{}
	for _, series := range s.Series {
		values[valueOf(series.config.lines, key)] = true
	}
	return values
}

func mostlyShared(a, b map[string]bool) bool {
	shared := 0
	for value := range a {
		if b[value] {
			shared++
		}
	}
	return 2*shared >= min(len(a), len(b))
}
