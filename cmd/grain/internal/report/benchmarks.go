package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	maxBars       = 24 // in one plot
	maxUnits      = 4  // in one table
	enoughSamples = 6  // for an interval at result.Confidence
)

// unitLabels say what the testing package's own units measure.
var unitLabels = map[string]string{
	"ns/op": "time per operation", "B/op": "bytes allocated per operation",
	"allocs/op": "allocations per operation", "MB/s": "throughput",
}

func unitLabel(unit string) string { return cmp.Or(unitLabels[unit], unit) }

// unitHeading heads a column whose figures may be scaled to µs or kB.
func unitHeading(unit string) string {
	return cmp.Or(map[string]string{"ns/op": "time/op", "B/op": "bytes/op", "MB/s": "throughput"}[unit], unit)
}

// A benchmark is the series of one name in one configuration.
type benchmark struct {
	name   string
	series []*result.Series
}

func (b *benchmark) summary(unit string) (result.Summary, bool) {
	for _, s := range b.series {
		if s.Unit == unit {
			return s.Summary(), true
		}
	}
	return result.Summary{}, false
}

// Benchmarks describes any benchmark output: a section for each benchmark
// function that has sub-benchmarks, and one for the rest of each package and
// configuration.
func Benchmarks(set *result.Set) *Document {
	type key struct{ pkg, variant, name string }
	keyOf := func(s *result.Series, name string) key { return key{s.Package, result.Label(s.Variant), name} }
	var all []*benchmark
	fewest, most := 0, 0
	for _, series := range groupBy(set.Series, func(s *result.Series) key { return keyOf(s, s.Name) }) {
		all = append(all, &benchmark{series[0].Name, series})
		n := len(series[0].Values)
		fewest, most = min(cmp.Or(fewest, n), n), max(most, n)
	}
	doc := &Document{Title: "Benchmark results", Facts: Facts(set), Set: set, geomeans: geomeansOf(set)}
	doc.Subtitle = fmt.Sprintf("%s, with %s each.", count(len(all), "benchmark"), count(most, "sample"))
	if fewest < most {
		doc.Subtitle = fmt.Sprintf("%s, with %d to %s each.", count(len(all), "benchmark"), fewest, count(most, "sample"))
	}
	if slices.ContainsFunc(set.Series, func(s *result.Series) bool { return len(s.Values) < enoughSamples && !set.Exact(s.Unit) }) {
		doc.Warnings = []string{fmt.Sprintf("an interval takes %d samples or more: run go test with -count=10", enoughSamples)}
	}

	if slices.ContainsFunc(doc.geomeans, geomean.several) {
		doc.Sections = append(doc.Sections, geomeansSection(doc.geomeans))
	}

	sizes := map[key]int{}
	for _, b := range all {
		sizes[keyOf(b.series[0], family(b.name))]++
	}
	sectionOf := func(b *benchmark) key {
		if k := keyOf(b.series[0], family(b.name)); sizes[k] > 1 || strings.Contains(b.name, "/") {
			return k
		}
		return keyOf(b.series[0], "Benchmarks")
	}
	suffix := set.ProcsSuffix()
	for _, group := range groupBy(all, sectionOf) {
		k := sectionOf(group[0])
		if set.ManyPackages() && k.pkg != "" {
			k.name += " in " + k.pkg
		}
		doc.Sections = append(doc.Sections, Section{
			Title: withVariant(k.name, group[0].series[0]), Tables: benchmarkTables(group), Plots: benchmarkPlots(group, suffix),
		})
	}
	return doc
}

// family returns the name of the function that a benchmark belongs to.
func family(name string) string {
	top, _, _ := strings.Cut(name, "/")
	return top
}

// withinFamily drops the function's name, which heads the section.
func withinFamily(name string) string { return name[strings.Index(name, "/")+1:] }

// groupBy keeps the order in which keys, and the items of each, first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		at, ok := index[k]
		if !ok {
			at, index[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return digits(float64(n)) + " " + noun + "s"
}

// benchmarkTables gives each maxUnits of the units a table, with the benchmarks
// that have any of them.
func benchmarkTables(group []*benchmark) []Table {
	var tables []Table
	type position struct{ table, column int }
	places := map[string]position{}
	for _, b := range group {
		for _, s := range b.series {
			if _, ok := places[s.Unit]; ok {
				continue
			}
			if len(places)%maxUnits == 0 {
				tables = append(tables, Table{Columns: []string{"benchmark", "samples"}})
			}
			t := &tables[len(tables)-1]
			places[s.Unit] = position{len(tables) - 1, len(t.Columns) - 1}
			t.Columns = slices.Insert(t.Columns, len(t.Columns)-1, unitHeading(s.Unit))
		}
	}
	for _, b := range group {
		for _, series := range groupBy(b.series, func(s *result.Series) int { return places[s.Unit].table }) {
			t := &tables[places[series[0].Unit].table]
			cells := slices.Repeat([]Cell{{Text: missing, Numeric: true}}, len(t.Columns))
			cells[0], cells[len(cells)-1] = Text(b.name), Number(float64(len(series[0].Values)), "")
			for _, s := range series {
				cells[places[s.Unit].column] = Measured(s.Summary(), s.Unit)
			}
			t.Rows = append(t.Rows, Row{Cells: cells})
		}
	}
	return tables
}

// benchmarkPlots plots the first unit, and the next if it tells the benchmarks
// apart.
func benchmarkPlots(group []*benchmark, suffix string) []Plot {
	var plots []Plot
	for _, s := range group[0].series[:min(len(group[0].series), maxUnits)] {
		var points []Point
		for _, b := range group {
			if summary, ok := b.summary(s.Unit); ok {
				points = append(points, Point{Label: strings.TrimSuffix(b.name, suffix), Y: summary})
			}
		}
		varies := slices.ContainsFunc(points, func(pt Point) bool { return pt.Y.Median != points[0].Y.Median })
		if len(plots) > 0 && !varies {
			continue
		}
		p := Plot{Title: sentence(unitLabel(s.Unit)), Y: Axis{Label: unitLabel(s.Unit), Unit: s.Unit}}
		if unitLabels[s.Unit] == "" {
			p.Title = s.Unit
		}
		if !asLines(&p, points) {
			for i, pt := range points {
				points[i].Label = withinFamily(pt.Label)
			}
			p.Series = []Series{{Points: points[:min(len(points), maxBars)]}}
			if len(points) > maxBars {
				p.Caption = fmt.Sprintf("The first %d of %s.", maxBars, count(len(points), "benchmark"))
			}
		}
		p.Y.Log = spansDecades(p, func(pt Point) float64 { return pt.Y.Median })
		if plots = append(plots, p); len(plots) == 2 {
			break
		}
	}
	return plots
}

// parameter matches a part of a name such as "size=1024", "n-10" or "64".
var parameter = regexp.MustCompile(`^(?:(.*?)[=_:-])?(\d{1,15}(?:\.\d+)?)$`)

// asLines makes p a line plot if one part of every name is a number that takes
// three values or more. The other parts then name the lines.
func asLines(p *Plot, points []Point) bool {
	const maxPoints = 400
	if len(points) > maxPoints {
		return false
	}
	for part := strings.Count(points[0].Label, "/"); part > 0; part-- {
		label, placed := place(points, part)
		lines := groupBy(placed, func(pt Point) string { return pt.Label })
		if len(lines) == 0 || len(lines) > seriesPaints || !slices.ContainsFunc(lines, func(line []Point) bool { return len(line) >= 3 }) {
			continue
		}
		for _, line := range lines {
			p.Series = append(p.Series, Series{Name: withinFamily(line[0].Label), Points: line})
		}
		p.Kind, p.X.Label = Lines, cmp.Or(label, "the number in the name")
		p.X.Log = spansDecades(*p, func(pt Point) float64 { return pt.X })
		return true
	}
	return false
}

// place moves the number in one part of each point's label to its X, and returns
// that number's name. It returns no points unless all have it.
func place(points []Point, part int) (name string, placed []Point) {
	for i, pt := range points {
		parts := strings.Split(pt.Label, "/")
		if part >= len(parts) {
			return "", nil
		}
		match := parameter.FindStringSubmatch(parts[part])
		if match == nil || i > 0 && match[1] != name {
			return "", nil
		}
		name = match[1]
		pt.X, _ = strconv.ParseFloat(match[2], 64) // the pattern has checked it
		pt.Label = strings.Join(slices.Delete(parts, part, part+1), "/")
		placed = append(placed, pt)
	}
	return name, placed
}

// spansDecades reports whether a linear axis would crush the small values.
func spansDecades(p Plot, value func(Point) float64) bool {
	var values []float64
	for _, s := range p.Series {
		for _, pt := range s.Points {
			values = append(values, value(pt))
		}
	}
	return slices.Min(values) > 0 && slices.Max(values) > 30*slices.Min(values)
}
