// Package result writes and reads measurements in Go's benchmark format and
// summarises them.
//
// A file that grain writes is ordinary benchmark output with two more kinds of
// line, which benchstat passes over:
//
//	grain-format: 1
//	grain-kind: lab
//	Round 1
//	BenchmarkSpawn/shape=serial 1000000 1.9 ns/op 0 B/op
//	Note skipped "Memory/n=1000000" "needs 3 GB and 1 GB is free"
package result

import "golang.org/x/perf/benchfmt"

// Format is the newest grain-format that this package reads, and the one it
// writes.
const Format = 1

// FileName is the name of the results file in an output folder.
const FileName = "results.txt"

// A Kind says which command wrote a file.
type Kind string

// The kinds of file. Plain is any other Go benchmark output.
const (
	Plain Kind = ""
	Lab   Kind = "lab"
	Tune  Kind = "tune"
)

const (
	formatKey = "grain-format"
	kindKey   = "grain-kind"
	pkgKey    = "pkg"
)

// A Config is one "key: value" line. Keys are lower case, without spaces.
type Config struct{ Key, Value string }

// A Value is one figure of a sample, such as 12.5 ns/op.
type Value struct {
	Value float64
	Unit  string
}

// A Note records something that is not a sample. Kind is one word of the
// writer's choosing, such as "skipped" or "failed"; Name is the case that it
// concerns, or empty for the whole run.
type Note struct{ Kind, Name, Text string }

// A Series is every sample of one benchmark in one unit and one configuration,
// in file order.
type Series struct {
	Package string // the "pkg" line in force, if any
	Name    string // as in the file, without "Benchmark"
	Unit    string // as in the file: "ns/op", not "sec/op"
	Values  []float64
	Rounds  []int // Rounds[i] is the round of Values[i]; 0 where the file marks none

	// Variant is the configuration that tells the runs in one file apart, if
	// there are several. It is for display, so secrets are masked.
	Variant []Config

	config configuration
	width  int // how many figures the line of its latest sample had
}

func (s *Series) add(round int, value float64) {
	s.Values, s.Rounds = append(s.Values, value), append(s.Rounds, round)
}

func (s *Series) key() seriesKey { return seriesKey{s.Package, s.Name, s.Unit} }

// A Set is the contents of a results file.
type Set struct {
	Source   string // where it was read from, for messages
	Kind     Kind
	Config   []Config  // the head of grain's own file; otherwise the well-known keys that have one value
	Series   []*Series // in order of first appearance
	Notes    []Note
	Failures []string // the panics, failed tests and failed builds that the file tells of
	Warnings []string // the failures, what the reader had to skip, and doubts about the samples

	// Unfinished says where a run of go test stops without its PASS or FAIL, if one does.
	Unfinished string
	// Finished is true if the file shows the end of some run of go test.
	Finished bool

	readWarnings int // how many of Warnings are about lines, not samples
	units        benchfmt.UnitMetadataMap
	variantKeys  []string
	index        map[seriesKey]*Series // the first of each name
	variants     map[variantKey]*Series
	packages     []string // of Series, with no two neighbours the same
}

type variantKey struct {
	seriesKey
	config string
}

type seriesKey struct{ pkg, name, unit string }

// Get returns the samples of a benchmark in a unit, of the first configuration
// that has any. Where there are none it returns an empty Series, so that
// Get(...).Summary() is always safe.
func (s *Set) Get(name, unit string) *Series {
	for _, pkg := range s.packages {
		if found := s.index[seriesKey{pkg, name, unit}]; found != nil {
			return found
		}
	}
	return &Series{Name: name, Unit: unit}
}

// Names returns the names of the benchmarks, in order of first appearance.
func (s *Set) Names() []string {
	var names []string
	seen := map[string]bool{}
	for _, series := range s.Series {
		if !seen[series.Name] {
			seen[series.Name] = true
			names = append(names, series.Name)
		}
	}
	return names
}

// ManyPackages reports whether the benchmarks come from more than one package.
func (s *Set) ManyPackages() bool { return len(s.packages) > 1 }

// Value returns the value of a configuration key, or "".
func (s *Set) Value(key string) string {
	return valueOf(s.Config, key)
}

// Add appends a sample that was taken in the given round. The zero Set is
// ready for it.
func (s *Set) Add(name string, round int, values ...Value) {
	for _, v := range values {
		key := seriesKey{s.Value(pkgKey), name, v.Unit}
		series := s.index[key]
		if series == nil {
			series = s.series(key, configuration{})
		}
		series.add(round, v.Value)
	}
}

// series finds a Series, or starts it.
func (s *Set) series(key seriesKey, config configuration) *Series {
	if found := s.variants[variantKey{key, config.id}]; found != nil {
		return found
	}
	if s.index == nil {
		s.index, s.variants = map[seriesKey]*Series{}, map[variantKey]*Series{}
	}
	series := &Series{Package: key.pkg, Name: key.name, Unit: key.unit, config: config}
	s.Series, s.variants[variantKey{key, config.id}] = append(s.Series, series), series
	if s.index[key] == nil {
		s.index[key] = series
	}
	if n := len(s.packages); n == 0 || s.packages[n-1] != key.pkg {
		s.packages = append(s.packages, key.pkg)
	}
	return series
}
