package probe

import (
	"math"
	"runtime"
	"runtime/metrics"
	"time"
)

// The units that Once reports beside Time and Bytes.
const (
	System       = "sys-B"
	SystemGrowth = "sys-growth-B"
	Collections  = "gc-cycles"
	CollectorCPU = "gc-cpu-%"
	WaitP50      = "sched-p50-ns"
	WaitP99      = "sched-p99-ns"
)

// Once times a single cold call of run, and reports what it cost the runtime:
// memory, collections, and how long goroutines waited for a processor.
func Once(run func()) Sample {
	before := readCounters()
	start := time.Now()
	run()
	took := time.Since(start)
	after := readCounters()

	s := Sample{Iterations: 1}
	s.Add(float64(took), Time)
	s.Add(float64(after.allocated-before.allocated), Bytes)
	s.Add(float64(after.system), System)
	s.Add(float64(after.system)-float64(before.system), SystemGrowth)
	s.Add(float64(after.collections-before.collections), Collections)
	s.Add(100*(after.collectorSeconds-before.collectorSeconds)/(took.Seconds()*float64(runtime.GOMAXPROCS(0))), CollectorCPU)
	s.Add(1e9*quantileSince(before.waits, after.waits, 0.50), WaitP50)
	s.Add(1e9*quantileSince(before.waits, after.waits, 0.99), WaitP99)
	return s
}

type counters struct {
	allocated, system, collections uint64
	collectorSeconds               float64
	waits                          *metrics.Float64Histogram
}

func readCounters() counters {
	v := readMetrics("/gc/heap/allocs:bytes", "/memory/classes/total:bytes", "/gc/cycles/total:gc-cycles",
		"/cpu/classes/gc/total:cpu-seconds", "/sched/latencies:seconds")
	return counters{v[0].Uint64(), v[1].Uint64(), v[2].Uint64(), v[3].Float64(), v[4].Float64Histogram()}
}

func readMetrics(names ...string) []metrics.Value {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	values := make([]metrics.Value, len(names))
	for i, s := range samples {
		values[i] = s.Value
	}
	return values
}

// quantileSince returns the lower edge of the bucket that holds quantile q of
// what was recorded between two readings, or NaN if nothing was.
func quantileSince(before, after *metrics.Float64Histogram, q float64) float64 {
	var total, seen uint64
	for i := range after.Counts {
		total += after.Counts[i] - before.Counts[i]
	}
	for i := range after.Counts {
		seen += after.Counts[i] - before.Counts[i]
		if seen > 0 && float64(seen) >= q*float64(total) {
			return max(after.Buckets[i], 0)
		}
	}
	return math.NaN()
}
