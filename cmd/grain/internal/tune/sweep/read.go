package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

// A measuredSweep is what a results file holds of one sweep.
type measuredSweep struct {
	name  string
	procs int
	cases []measuredCase // in the order of a table

	failed   bool          // the benchmark failed in some case
	failedAt protocol.Case // the first such, if it is known and ran calls concurrently
}

// A measuredCase has at least one time.
type measuredCase struct {
	protocol.Case
	curve.Figures
	times *result.Series // of protocol.UnitTime
	// Tasks each second: as measured, and as expected on the whole list.
	passRate, rate result.Summary
	// An outrun case was far behind on a smaller sample, and ran no larger one.
	outrun bool
}

// cost returns the elapsed nanoseconds for each task.
func (c measuredCase) cost() float64 { return c.Median(protocol.UnitTime) }

// items returns how many a pass had.
func (c measuredCase) items() float64 { return c.Median(protocol.UnitItems) }

// allItems returns Sweep's n.
func (c measuredCase) allItems() float64 {
	if n := c.Median(protocol.UnitAllItems); curve.Positive(n) {
		return n
	}
	return c.items()
}

// In reports whether the set holds results of a sweep.
func In(set *result.Set) bool { return slices.ContainsFunc(set.Series, isSweepTime) }

func isSweepTime(s *result.Series) bool {
	if s.Unit != protocol.UnitTime {
		return false
	}
	_, ok := protocol.ParseName(s.Name)
	return ok
}

// readSweeps returns the sweeps of a set in order of appearance. One benchmark
// name in several packages or configurations, or at several GOMAXPROCS, is
// several sweeps.
func readSweeps(set *result.Set) []measuredSweep {
	type key struct {
		pkg, variant, name string
		procs              int
	}
	var order []key
	found := map[key]map[protocol.Case][]*result.Series{}
	namesakes := map[string]int{}
	for _, series := range set.Series {
		name, ok := protocol.ParseName(series.Name)
		if !ok {
			continue
		}
		k := key{series.Package, result.Label(series.Variant), name.Sweep, name.Procs}
		if found[k] == nil {
			found[k] = map[protocol.Case][]*result.Series{}
			order = append(order, k)
			namesakes[k.name]++
		}
		found[k][name.Case] = append(found[k][name.Case], series)
	}
	compared := map[string]float64{}
	for _, note := range set.Notes {
		if items, err := strconv.Atoi(note.Text); note.Kind == noteCompared && err == nil {
			// Of several runs in one file, the least: it makes no rival seem outrun.
			compared[note.Name] = min(float64(items), cmp.Or(compared[note.Name], float64(items)))
		}
	}

	var sweeps []measuredSweep
	for _, k := range order {
		s := measuredSweep{name: "Benchmark" + k.name, procs: k.procs, cases: timedCases(found[k], compared[k.name])}
		for _, note := range set.Notes {
			s.failed = s.failed || note.Kind == noteFailed && note.Name == k.name
			if name, ok := protocol.ParseName(note.Name); ok && note.Kind == noteCeiling && name.Sweep == k.name && s.failedAt.Shape == "" {
				s.failed, s.failedAt = true, name.Case
			}
		}
		if namesakes[k.name] > 1 {
			s.name = curve.Sentences(k.pkg, fmt.Sprintf("%s-%d", s.name, k.procs), k.variant)
		}
		if len(s.cases) > 0 {
			sweeps = append(sweeps, s)
		}
	}
	return sweeps
}

// timedCases takes the size of the sample that the cases share, or 0 if unknown.
func timedCases(all map[protocol.Case][]*result.Series, compared float64) []measuredCase {
	var cases []measuredCase
	for c, series := range all {
		m := measuredCase{Case: c, Figures: curve.Figures{}}
		for _, s := range series {
			m.Figures[s.Unit] = s.Values
			if s.Unit == protocol.UnitTime {
				m.times = s
			}
		}
		m.passRate = m.perSecond(func(i int) float64 { return m.At(protocol.UnitTime, i) })
		m.rate = m.perSecond(func(i int) float64 {
			return listCost(c, func(unit string) float64 { return m.At(unit, i) })
		})
		m.outrun = m.items() < min(compared, m.allItems())
		if m.rate.Known() {
			cases = append(cases, m)
		}
	}
	shapes := []protocol.Shape{protocol.Serial, protocol.Goroutines, protocol.Pool, protocol.Grain}
	slices.SortFunc(cases, func(a, b measuredCase) int {
		return cmp.Or(slices.Index(shapes, a.Shape)-slices.Index(shapes, b.Shape), a.Batch-b.Batch, a.Workers-b.Workers)
	})
	return cases
}

// perSecond summarises the rates that the samples' costs come to.
func (c measuredCase) perSecond(cost func(sample int) float64) result.Summary {
	var rates []float64
	for i := range c.Figures[protocol.UnitTime] {
		if rate := 1e9 / cost(i); curve.Positive(rate) {
			rates = append(rates, rate)
		}
	}
	return result.Summarize(rates, result.Confidence)
}

func (s measuredSweep) find(c protocol.Case) (measuredCase, bool) {
	if i := slices.IndexFunc(s.cases, func(m measuredCase) bool { return m.Case == c }); i >= 0 {
		return s.cases[i], true
	}
	return measuredCase{}, false
}

// byWorkers returns the curve of the pools that do not batch: the outrun
// ones, or the others.
func (s measuredSweep) byWorkers(outrun bool) curve.Curve {
	var c curve.Curve
	for _, m := range s.cases {
		if m.Batch == 1 && m.outrun == outrun {
			c = append(c, curve.Point{Count: m.Workers, Rate: m.rate})
		}
	}
	return c
}
