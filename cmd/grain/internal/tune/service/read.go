package service

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
)

// A measuredService is what a results file holds of a URL.
type measuredService struct {
	name  string
	steps []measuredStep // by concurrency

	quota     curve.Figures // of its rate limit, if one was measured
	quotaNote string        // the evidence of one that could not be
}

type measuredStep struct {
	clients int
	curve.Figures
	causes     string // of its errors
	overloaded bool   // its errors rose above those of the steps below
}

func (s measuredStep) tally() tally { return tally{s.Total(unitRequests), s.Total(unitErrors)} }

func (s measuredStep) underWay() float64 {
	return curve.Little(s.Median(unitThroughput), s.Median(unitLatency))
}

// byConcurrency returns the figures of the benchmarks whose names have a prefix.
func byConcurrency(all []*result.Series, prefix string) map[int]curve.Figures {
	found := map[int]curve.Figures{}
	for _, series := range all {
		count, ok := strings.CutPrefix(series.Name, prefix)
		if clients, err := strconv.Atoi(count); ok && err == nil && clients > 0 {
			if found[clients] == nil {
				found[clients] = curve.Figures{}
			}
			found[clients][series.Unit] = series.Values
		}
	}
	return found
}

// tallies returns one for each visit.
func tallies(f curve.Figures) []tally {
	var all []tally
	for i, requests := range f[unitRequests] {
		if t := (tally{requests, f.At(unitErrors, i)}); t.possible() {
			all = append(all, t)
		}
	}
	return all
}

// readServices returns one for each configuration, as files may have been joined.
func readServices(set *result.Set) []measuredService {
	var labels []string
	runs := map[string][]*result.Series{}
	for _, series := range set.Series {
		label := result.Label(series.Variant)
		if runs[label] == nil {
			labels = append(labels, label)
		}
		runs[label] = append(runs[label], series)
	}
	var services []measuredService
	for _, label := range labels {
		if s := readService(cmp.Or(label, set.Value(urlKey), "URL"), runs[label], set.Notes); len(s.steps) > 0 {
			services = append(services, s)
		}
	}
	return services
}

func readService(name string, run []*result.Series, notes []result.Note) measuredService {
	found := byConcurrency(run, stepPrefix)
	causes := map[string][]string{}
	for _, note := range notes {
		if note.Kind == noteErrors {
			causes[note.Name] = append(causes[note.Name], note.Text)
		}
	}
	h := newHistory()
	for clients, f := range found {
		h.visits[clients] = tallies(f)
	}
	for clients, f := range byConcurrency(run, recheckPrefix) {
		for _, t := range tallies(f) {
			h.rechecks[clients] = t
		}
	}
	s := newMeasuredService(found, h, causes)
	s.name, s.quota = name, curve.Figures{}
	for _, series := range run {
		if series.Name == quotaName {
			s.quota[series.Unit] = series.Values
		}
	}
	if i := slices.IndexFunc(notes, func(n result.Note) bool { return n.Kind == noteQuota }); i >= 0 {
		s.quotaNote = notes[i].Text
	}
	return s
}

func newMeasuredService(found map[int]curve.Figures, h history, causes map[string][]string) (s measuredService) {
	for _, clients := range h.steps() {
		s.steps = append(s.steps, measuredStep{clients, found[clients], strings.Join(causes[fmt.Sprint(stepPrefix, clients)], ", then "), h.overloaded(clients)})
	}
	return s
}

// sound returns the curve of the steps that were not overloaded.
func (s measuredService) sound() curve.Curve {
	if s.longTailed() {
		return s.steadied(s.asMeasured())
	}
	return s.asMeasured()
}

func (s measuredService) asMeasured() curve.Curve {
	var c curve.Curve
	for _, step := range s.steps {
		if rate := step.Summary(unitThroughput); curve.Positive(rate.Median) && !step.overloaded {
			c = append(c, curve.Point{Count: step.clients, Rate: rate})
		}
	}
	return c
}

// onset returns the step from which on all are overloaded, if there is one.
func (s measuredService) onset() (measuredStep, bool) {
	i := len(s.steps)
	for i > 0 && s.steps[i-1].overloaded {
		i--
	}
	if i == len(s.steps) {
		return measuredStep{}, false
	}
	return s.steps[i], true
}

func (s measuredService) at(clients int) measuredStep {
	return s.steps[slices.IndexFunc(s.steps, func(step measuredStep) bool { return step.clients == clients })]
}
