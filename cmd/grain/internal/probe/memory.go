package probe

import (
	"fmt"
	"os"
	"runtime"

	"github.com/shirou/gopsutil/v4/process"
)

// Memory is what the process holds, in bytes.
type Memory struct {
	Stack    float64 // goroutine stacks
	Heap     float64 // heap objects, with garbage not yet collected
	LiveHeap float64 // heap objects that the last collection reached
	Resident float64 // all that the system keeps in RAM for it
}

// Since returns the growth from an earlier reading.
func (m Memory) Since(before Memory) Memory {
	return Memory{m.Stack - before.Stack, m.Heap - before.Heap, m.LiveHeap - before.LiveHeap, m.Resident - before.Resident}
}

// ReadMemory returns what the process holds now.
func ReadMemory() (Memory, error) {
	self := process.Process{Pid: int32(os.Getpid())}
	info, err := self.MemoryInfo()
	if err != nil {
		return Memory{}, fmt.Errorf("reading resident memory: %w", err)
	}
	v := readMetrics("/memory/classes/heap/stacks:bytes", "/memory/classes/heap/objects:bytes", "/gc/heap/live:bytes")
	return Memory{float64(v[0].Uint64()), float64(v[1].Uint64()), float64(v[2].Uint64()), float64(info.RSS)}, nil
}

// Allocated returns how many heap objects and bytes the process has allocated
// so far. It stops the world, as only then are the counts exact.
func Allocated() (objects, bytes uint64) {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.Mallocs, m.TotalAlloc
}
