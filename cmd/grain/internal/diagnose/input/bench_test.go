package input_test

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	panicparse "github.com/maruel/panicparse/v2/stack"

	"github.com/grain/grain/cmd/grain/internal/diagnose/input"
)

var goroutines = flag.Int("goroutines", 100_000, "how many the benchmark's dump has")

// BenchmarkDump reads a dump into buckets, and reports the memory that those hold.
func BenchmarkDump(b *testing.B) {
	file, err := os.Create(filepath.Join(b.TempDir(), "dump"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	size, err := io.Copy(file, crowd(*goroutines))
	if err != nil {
		b.Fatal(err)
	}
	run := func(name string, read func(io.Reader) (kept any, buckets int, err error)) {
		b.Run("impl="+name, func(b *testing.B) {
			b.SetBytes(size)
			var kept any
			for b.Loop() {
				buckets := 0
				if kept, buckets, err = read(io.NewSectionReader(file, 0, size)); err != nil || buckets != 100 {
					b.Fatal(buckets, err)
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc), "held-B")
			runtime.KeepAlive(kept)
		})
	}
	run("grain", func(r io.Reader) (any, int, error) {
		dumps, err := input.Dumps(b.Context(), r, "dump")
		if err != nil {
			return nil, 0, err
		}
		return dumps, len(dumps[0].Buckets), nil
	})
	run("panicparse", func(r io.Reader) (any, int, error) {
		snapshot, _, err := panicparse.ScanSnapshot(r, io.Discard, &panicparse.Opts{}) // without its slow look at the source
		if snapshot == nil || !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		all := snapshot.Aggregate(panicparse.AnyValue)
		return all, len(all.Buckets), nil
	})
}
