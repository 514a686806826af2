package sizing

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A Process gives readings of the program that the tasks run in.
type Process interface {
	// Procs is GOMAXPROCS.
	Procs() int
	// Goroutines counts those, other than the caller, that have a processor or
	// want one, and those that are in cgo or a system call.
	Goroutines() (runnable, notInGo int)
	// Threads counts those of the process and its descendants, other than the caller's,
	// that have a core or want one. It may stop at most.
	Threads(most int) (runnable int, known bool)
	// Collections counts the garbage collector's cycles.
	Collections() uint64
	// MemoryLimit is GOMEMLIMIT, or 0 if there is none.
	MemoryLimit() uint64
	// Heap is the bytes of all objects, and of those that the last collection found in use.
	Heap() (objects, live uint64)
}

// Runtime is the Process that this code runs in.
type Runtime struct{}

// Procs implements Process.
func (Runtime) Procs() int { return runtime.GOMAXPROCS(0) }

// Goroutines implements Process.
func (Runtime) Goroutines() (runnable, notInGo int) {
	samples := [...]metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/goroutines/not-in-go:goroutines"},
	}
	metrics.Read(samples[:])
	return int(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - 1, int(samples[2].Value.Uint64())
}

// Collections implements Process.
func (Runtime) Collections() uint64 {
	samples := [...]metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples[:])
	return samples[0].Value.Uint64()
}

// MemoryLimit implements Process.
func (Runtime) MemoryLimit() uint64 {
	if limit := debug.SetMemoryLimit(-1); limit < math.MaxInt64 {
		return uint64(max(limit, 1))
	}
	return 0
}

// Heap implements Process.
func (Runtime) Heap() (objects, live uint64) {
	samples := [...]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples[:])
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
