package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/trace"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var traceMB = flag.Int64("trace-mb", 2, "the size of BenchmarkDiagnose's trace; at 100, go tool trace needs about 10 GB")

// BenchmarkDiagnose reads one trace with grain and with go tool trace, each in
// a process of its own, and reports how many times as much time and memory the
// latter takes.
func BenchmarkDiagnose(b *testing.B) {
	path := filepath.Join(b.TempDir(), "trace.out")
	recordBusyTrace(b, path, *traceMB*1e6)
	tool, err := exec.Command("go", "tool", "-n", "trace").Output() // which builds it, if need be
	if err != nil {
		b.Fatal(err)
	}
	cost := func(name string, args ...string) (seconds, peakBytes float64) {
		cmd, start := exec.Command(name, args...), time.Now()
		if err := cmd.Run(); err != nil {
			b.Fatal(name, err)
		}
		return time.Since(start).Seconds(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024
	}
	for b.Loop() {
		seconds, peak := cost("grain", "diagnose", path, "--out", b.TempDir())
		toolSeconds, toolPeak := cost(strings.TrimSpace(string(tool)), "-pprof=sync", path)
		for unit, value := range map[string]float64{
			"ns/op": seconds * 1e9, "rss-B": peak, "tool-ns/op": toolSeconds * 1e9, "tool-rss-B": toolPeak,
			"time-x": toolSeconds / seconds, "memory-x": toolPeak / peak,
		} {
			b.ReportMetric(value, unit)
		}
	}
}

// recordBusyTrace traces short goroutines, a channel and a lock, until the file has size bytes.
func recordBusyTrace(b *testing.B, path string, size int64) {
	file, err := os.Create(path)
	if err == nil {
		err = trace.Start(file)
	}
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	defer trace.Stop()
	for info, err := file.Stat(); err == nil && info.Size() < size; info, err = file.Stat() {
		var wg sync.WaitGroup
		var mu sync.Mutex
		sum, items := 0, make(chan int)
		for range 4 {
			wg.Go(func() {
				for item := range items {
					wg.Go(func() { mu.Lock(); sum += item; mu.Unlock() })
				}
			})
		}
		for item := range 10_000 {
			items <- item
		}
		close(items)
		wg.Wait()
	}
}
