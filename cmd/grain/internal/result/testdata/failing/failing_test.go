// Package failing has one benchmark that works and two that do not.
package failing

import "testing"

func BenchmarkWorks(b *testing.B) { b.ReportMetric(1, "ns/op") }

func BenchmarkFatal(b *testing.B) { b.Fatal("no database") }

func BenchmarkPanics(b *testing.B) {
	if b.N > 1 { // after go test has printed the name
		// On the benchmark's own goroutine, go test may exit before the panic is printed.
		go func() { panic("second round") }()
		select {}
	}
}
