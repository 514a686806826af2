// Package noisy has benchmarks that print in every way, and report fixed
// figures.
package noisy

import (
	"fmt"
	"log"
	"testing"
)

func BenchmarkPrints(b *testing.B) {
	runs := 0
	for i, say := range []func(b *testing.B){
		func(*testing.B) { fmt.Print("no line ending, n=") },
		func(*testing.B) { runs++; fmt.Println("loaded\n42 17 items\nruns:", runs) },
		func(*testing.B) { fmt.Println() },
		func(*testing.B) { fmt.Println("Benchmarking now\nBenchmarkPrints is starting") },
		func(*testing.B) { log.Println("with a timestamp") },
		func(b *testing.B) { b.Log("BenchmarkLogged-8 \t1\t999 ns/op") },
		func(*testing.B) { fmt.Println(`{"level":"info"}`) },
		func(*testing.B) { fmt.Println("3 100 items") },
	} {
		b.Run(fmt.Sprint("way", i), func(b *testing.B) {
			say(b)
			b.ReportMetric(float64(100+i), "ns/op")
		})
	}
}
