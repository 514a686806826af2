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

import "slices"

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

// A Series is every sample of one benchmark in one unit, in file order.
type Series struct {
	Package string // the "pkg" line in force, if any
	Name    string // as in the file, without "Benchmark"
	Unit    string // as in the file: "ns/op", not "sec/op"
	Values  []float64
	Rounds  []int // Rounds[i] is the round of Values[i]; 0 where the file marks none
}

// A Set is the contents of a results file.
type Set struct {
	Source   string // where it was read from, for messages
	Kind     Kind
	Config   []Config  // the first value of each key, in file order
	Series   []*Series // in order of first appearance
	Notes    []Note
	Warnings []string // what the reader had to skip

	index    map[seriesKey]*Series
	packages []string // of Series, with no two neighbours the same
}

type seriesKey struct{ pkg, name, unit string }

// Get returns the samples of a benchmark in a unit. Where there are none it
// returns an empty Series, so that Get(...).Summary() is always safe.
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
	if i := slices.IndexFunc(s.Config, func(c Config) bool { return c.Key == key }); i >= 0 {
		return s.Config[i].Value
	}
	return ""
}

// Add appends a sample that was taken in the given round. The zero Set is
// ready for it.
func (s *Set) Add(name string, round int, values ...Value) {
	for _, v := range values {
		s.add(seriesKey{s.Value(pkgKey), name, v.Unit}, round, v.Value)
	}
}

func (s *Set) add(key seriesKey, round int, value float64) {
	series := s.index[key]
	if series == nil {
		if s.index == nil {
			s.index = map[seriesKey]*Series{}
		}
		series = &Series{Package: key.pkg, Name: key.name, Unit: key.unit}
		s.index[key] = series
		s.Series = append(s.Series, series)
		if n := len(s.packages); n == 0 || s.packages[n-1] != key.pkg {
			s.packages = append(s.packages, key.pkg)
		}
	}
	series.Values = append(series.Values, value)
	series.Rounds = append(series.Rounds, round)
}
