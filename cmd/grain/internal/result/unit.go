package result

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchmath"
)

// unitMetadata takes a line such as "Unit size-bytes assume=exact better=lower".
// Any other is a log line.
func (p *parser) unitMetadata(l line) {
	for reader := benchfmt.NewReader(strings.NewReader(l.text), ""); reader.Scan(); {
		m, ok := reader.Result().(*benchfmt.UnitMetadata)
		if !ok {
			continue
		}
		if old := p.set.units[m.UnitMetadataKey]; old == nil {
			p.set.units = mergeUnits(p.set.units, benchfmt.UnitMetadataMap{m.UnitMetadataKey: m})
		} else if old.Value != m.Value {
			p.warnf(l.number, "%s was skipped: an earlier line has %s", shorten(l.text), shorten(old.Key+"="+old.Value))
		}
	}
}

// mergeUnits adds what into lacks.
func mergeUnits(into, from benchfmt.UnitMetadataMap) benchfmt.UnitMetadataMap {
	if into == nil {
		return maps.Clone(from)
	}
	for key, m := range from {
		if into[key] == nil {
			into[key] = m
		}
	}
	return into
}

// Exact reports whether the file declares that a unit has no noise.
func (s *Set) Exact(unit string) bool { return exact(s.units, unit) }

func exact(units benchfmt.UnitMetadataMap, unit string) bool {
	return units.GetAssumption(unit) == benchmath.AssumeExact
}

func (s *Set) checkExact() {
	var varying []*Series
	for _, series := range s.Series {
		if s.Exact(series.Unit) && slices.Min(series.Values) != slices.Max(series.Values) {
			varying = append(varying, series)
		}
	}
	if len(varying) == 0 {
		return
	}
	first := varying[0]
	warning := fmt.Sprintf("the unit %s is declared exact, but %s ranges from %v to %v",
		shorten(first.Unit), shorten(first.Name), slices.Min(first.Values), slices.Max(first.Values))
	if len(varying) > 1 {
		warning += fmt.Sprintf(", and %d more vary", len(varying)-1)
	}
	s.Warnings = append(s.Warnings, warning)
}

// Units whose direction is plain from their name. Not every rate is a
// throughput: errors/s is none.
var (
	throughputUnit = regexp.MustCompile(`^(?:[kKMG]i?)?(?:B|bytes|(?:op|req|request|item|task|job|msg|message|row|event|goroutine)s?)/s(?:ec)?$`)
	costUnit       = regexp.MustCompile(`^(?:[^/]*[-_])?(?:[nuµm]?s|sec|[kKMG]?i?B|bytes|allocs)(?:/|$)`)
)

// better returns 1 if more of a unit is better, -1 if less is, and otherwise 0.
func better(units benchfmt.UnitMetadataMap, unit string) int {
	switch {
	case units.Get(unit, "better") != nil:
		return units.GetBetter(unit)
	case throughputUnit.MatchString(unit):
		return 1
	case costUnit.MatchString(unit) && !strings.HasSuffix(unit, "/s") && !strings.HasSuffix(unit, "/sec"):
		return -1
	}
	return 0
}
