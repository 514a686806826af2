package bench

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

type memoryCase struct {
	form  string
	items int
	impl
}

func memoryCases() []memoryCase {
	cases := []memoryCase{{"For", 100e6, grainFor}, {"For", 100e6, handSplit}, {"Pipe", 100e6, grainPipe}, {"Pool", 10e6, grainPool}}
	for _, im := range pools(grainPool) {
		cases = append(cases, memoryCase{"Pool", 250e3, im})
	}
	return cases
}

// BenchmarkMemory runs each case in a new process, as a peak cannot be reset.
func BenchmarkMemory(b *testing.B) {
	for i, c := range memoryCases() {
		b.Run(fmt.Sprintf("form=%s/items=%d/impl=%s", c.form, c.items, c.name), func(b *testing.B) {
			var sum float64
			for b.Loop() {
				var peak float64
				out, err := inChild("memory", i)
				if err == nil {
					_, err = fmt.Sscan(string(out), &peak)
				}
				if err != nil {
					b.Fatal(err)
				}
				sum += peak
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(sum/float64(b.N), "peak-MiB")
		})
	}
}

func peakInChild(arg string) error {
	i, err := strconv.Atoi(arg)
	if err != nil {
		return err
	}
	c := memoryCases()[i]
	j := slotlessJobs(scaled(c.items))()
	err = c.run(j)
	fmt.Println(peakMiB())
	return errors.Join(err, j.verify(1))
}

// peakMiB is the most memory that this process has had resident. Without /proc
// it is what the runtime has taken from the system. Getrusage will not do: on
// Linux a child's figure starts at its parent's.
func peakMiB() float64 {
	if status, err := os.ReadFile("/proc/self/status"); err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		if _, err := fmt.Sscan(rest, &kib); err == nil {
			return kib / (1 << 10)
		}
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Sys) / (1 << 20)
}
