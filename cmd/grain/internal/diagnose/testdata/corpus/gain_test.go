package main

import (
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// BenchmarkAdvice shows what following each kind's advice gains: time, fewer
// goroutines alive at once or left behind, or a shorter delay for others.
func BenchmarkAdvice(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		kind, version, _ := strings.Cut(name, "/")
		if kind == "healthy" || strings.Contains(version, "-") {
			continue
		}
		b.Run("kind="+kind+"/version="+version, func(b *testing.B) {
			before := runtime.NumGoroutine()
			peak := func() int { return 0 }
			if kind == "unbounded" {
				peak = watchPeak()
			}
			used := cpuTime()
			for b.Loop() {
				programs[name]()
			}
			switch kind {
			case "unbounded":
				b.ReportMetric(float64(peak()-before), "peak-goroutines")
			case "leak":
				time.Sleep(backendDelay) // for the last to end
				b.ReportMetric(float64(runtime.NumGoroutine()-before)/float64(b.N), "leaked/op")
			case "spin":
				b.ReportMetric(float64(cpuTime()-used)/float64(b.N), "cpu-ns/op")
			case "oversubscribed":
				b.ReportMetric(float64(longestDelay), "delay-ns")
			}
		})
	}
}

func cpuTime() time.Duration {
	runtime.GC() // which updates the figure
	sample := []metrics.Sample{{Name: "/cpu/classes/user:cpu-seconds"}}
	metrics.Read(sample)
	return time.Duration(sample[0].Value.Float64() * float64(time.Second))
}

func watchPeak() (stop func() int) {
	var wg sync.WaitGroup
	peak, done := 0, make(chan struct{})
	wg.Go(func() {
		for {
			peak = max(peak, runtime.NumGoroutine())
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	return func() int { close(done); wg.Wait(); return peak }
}
