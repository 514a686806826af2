// Package probe measures the process that it runs in: its time, its memory and
// what the runtime did meanwhile.
package probe

import (
	"cmp"
	"flag"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
)

// The units that Go's own benchmarks report.
const (
	Time   = "ns/op"
	Bytes  = "B/op"
	Allocs = "allocs/op"
)

// A Sample is one measurement of one case.
type Sample struct {
	Iterations int
	Values     []result.Value
	Checksum   uint64  // of the results of the work that was measured
	Twin       *Sample `json:",omitempty"` // from Alternate
}

// Add appends a figure.
func (s *Sample) Add(value float64, unit string) {
	s.Values = append(s.Values, result.Value{Value: value, Unit: unit})
}

// Value returns the figure in the given unit, or NaN.
func (s *Sample) Value(unit string) float64 {
	for _, v := range s.Values {
		if v.Unit == unit {
			return v.Value
		}
	}
	return math.NaN()
}

// Repeat calls run once to warm up and then for about length, and returns the
// time and allocations of one operation, of which a call does ops.
func Repeat(length time.Duration, ops int, run func()) Sample {
	run()
	return benchmark(length.String(), ops, run)
}

// Exactly is like Repeat, but calls run count times and does not warm up.
func Exactly(count, ops int, run func()) Sample {
	return benchmark(strconv.Itoa(count)+"x", ops, run)
}

// Alternate times run and twin by turns, after a warm-up, and returns the turn
// whose ratio is the median. A machine's speed drifts less in the milliseconds
// between two calls than between two processes, so small differences show.
func Alternate(turns, ops int, run, twin func()) Sample {
	run()
	twin()
	samples := make([]Sample, turns)
	for i := range samples {
		samples[i] = Exactly(1, ops, run)
		samples[i].Twin = new(Exactly(1, ops, twin))
	}
	ratio := func(s Sample) float64 { return s.Value(Time) / s.Twin.Value(Time) }
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(ratio(a), ratio(b)) })
	return samples[turns/2]
}

func benchmark(benchtime string, ops int, run func()) Sample {
	testing.Init()
	if err := flag.Set("test.benchtime", benchtime); err != nil {
		panic(err)
	}
	r := testing.Benchmark(func(b *testing.B) {
		for b.Loop() {
			run()
		}
	})
	total := float64(r.N) * float64(ops)
	s := Sample{Iterations: r.N * ops}
	s.Add(float64(r.T)/total, Time)
	s.Add(float64(r.MemBytes)/total, Bytes)
	s.Add(float64(r.MemAllocs)/total, Allocs)
	return s
}
