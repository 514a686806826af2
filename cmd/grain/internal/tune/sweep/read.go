package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

// A measuredSweep is what a results file holds of one sweep.
type measuredSweep struct {
	name  string
	procs int
	cases []measuredCase // in the order of a table
}

// A measuredCase has at least one time.
type measuredCase struct {
	protocol.Case
	curve.Figures
	rate result.Summary // tasks each second
}

// cost returns the elapsed nanoseconds for each task.
func (c measuredCase) cost() float64 { return c.Median(protocol.UnitTime) }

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
// name in several packages, or at several GOMAXPROCS, is several sweeps.
func readSweeps(set *result.Set) []measuredSweep {
	type key struct {
		pkg, name string
		procs     int
	}
	var order []key
	found := map[key]map[protocol.Case]curve.Figures{}
	namesakes := map[string]int{}
	for _, series := range set.Series {
		name, ok := protocol.ParseName(series.Name)
		if !ok {
			continue
		}
		k := key{series.Package, name.Sweep, name.Procs}
		if found[k] == nil {
			found[k] = map[protocol.Case]curve.Figures{}
			order = append(order, k)
			namesakes[k.name]++
		}
		if found[k][name.Case] == nil {
			found[k][name.Case] = curve.Figures{}
		}
		found[k][name.Case][series.Unit] = series.Values
	}

	var sweeps []measuredSweep
	for _, k := range order {
		s := measuredSweep{name: "Benchmark" + k.name, procs: k.procs, cases: timedCases(found[k])}
		if namesakes[k.name] > 1 {
			s.name = curve.Sentences(k.pkg, fmt.Sprintf("%s-%d", s.name, k.procs))
		}
		if len(s.cases) > 0 {
			sweeps = append(sweeps, s)
		}
	}
	return sweeps
}

func timedCases(all map[protocol.Case]curve.Figures) []measuredCase {
	var cases []measuredCase
	for c, f := range all {
		var rates []float64
		for _, cost := range f[protocol.UnitTime] {
			if rate := 1e9 / cost; curve.Positive(rate) {
				rates = append(rates, rate)
			}
		}
		if len(rates) > 0 {
			cases = append(cases, measuredCase{c, f, result.Summarize(rates, result.Confidence)})
		}
	}
	shapes := []protocol.Shape{protocol.Serial, protocol.Goroutines, protocol.Pool, protocol.Grain}
	slices.SortFunc(cases, func(a, b measuredCase) int {
		return cmp.Or(slices.Index(shapes, a.Shape)-slices.Index(shapes, b.Shape), a.Batch-b.Batch, a.Workers-b.Workers)
	})
	return cases
}

func (s measuredSweep) find(c protocol.Case) (measuredCase, bool) {
	if i := slices.IndexFunc(s.cases, func(m measuredCase) bool { return m.Case == c }); i >= 0 {
		return s.cases[i], true
	}
	return measuredCase{}, false
}

// byWorkers returns the curve of the pools that do not batch.
func (s measuredSweep) byWorkers() curve.Curve {
	var c curve.Curve
	for _, m := range s.cases {
		if m.Batch == 1 {
			c = append(c, curve.Point{Count: m.Workers, Rate: m.rate})
		}
	}
	return c
}
