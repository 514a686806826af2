package probe

import (
	"sync"
	"time"

	hdrhistogram "github.com/HdrHistogram/hdrhistogram-go"
)

// The units that Latencies.Sample reports.
const (
	Mean = "mean-ns"
	P50  = "p50-ns"
	P90  = "p90-ns"
	P99  = "p99-ns"
)

const longestLatency = time.Hour

// Latencies is a histogram of durations, exact to three digits. It is safe for
// concurrent use.
type Latencies struct {
	mu sync.Mutex
	h  *hdrhistogram.Histogram
}

// NewLatencies returns an empty histogram.
func NewLatencies() *Latencies {
	return &Latencies{h: hdrhistogram.New(1, int64(longestLatency), 3)}
}

// Record adds a duration. One too short for the clock counts as 1 ns.
func (l *Latencies) Record(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.h.RecordValue(int64(min(max(d, 1), longestLatency))) // it fails only out of this range
}

// Count returns the number of durations.
func (l *Latencies) Count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(l.h.TotalCount())
}

// Mean returns their mean.
func (l *Latencies) Mean() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Duration(l.h.Mean())
}

// Sample returns their mean and percentiles.
func (l *Latencies) Sample() Sample {
	s := Sample{Iterations: l.Count()}
	s.Add(float64(l.Mean()), Mean)
	l.mu.Lock()
	defer l.mu.Unlock()
	s.Add(float64(l.h.ValueAtQuantile(50)), P50)
	s.Add(float64(l.h.ValueAtQuantile(90)), P90)
	s.Add(float64(l.h.ValueAtQuantile(99)), P99)
	return s
}
