// Package machine describes the computer that a measurement runs on, and what
// it has to spare.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/grain/grain/cmd/grain/internal/result"
)

const (
	busySample = 250 * time.Millisecond
	busyShare  = 0.2 // of all CPUs; more than this disturbs a measurement
)

// Facts are what a reader needs in order to place a measurement. A figure
// that the system does not give is zero.
type Facts struct {
	CPU        string
	Cores      int     // logical CPUs that this process can keep busy, within Quota
	Quota      float64 // the cgroup's CPU limit, in cores
	Procs      int     // GOMAXPROCS
	Memory     uint64  // bytes, within the cgroup's limit
	OS         string
	GOGC       string
	GOMEMLIMIT string
	Load       float64 // one-minute load average
	Busy       float64 // the share of all CPUs that was in use just now
	Race       bool    // this build has the race detector
}

// Inspect gathers the facts. It takes a quarter of a second, to see how busy
// the machine is.
func Inspect(ctx context.Context) Facts {
	group := readCgroup("/")
	f := Facts{
		CPU:        "unknown",
		Cores:      runtime.NumCPU(),
		Quota:      group.cores,
		Procs:      runtime.GOMAXPROCS(0),
		OS:         runtime.GOOS,
		GOGC:       cmp.Or(os.Getenv("GOGC"), "100"),
		GOMEMLIMIT: cmp.Or(os.Getenv("GOMEMLIMIT"), "off"),
	}
	if f.Quota > 0 {
		f.Cores = min(f.Cores, max(1, int(f.Quota)))
	}
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 {
		f.CPU = cmp.Or(strings.TrimSpace(cpus[0].ModelName), f.CPU)
	}
	if vm, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		f.Memory = min(vm.Total, group.memory)
	}
	if name, _, version, err := host.PlatformInformationWithContext(ctx); err == nil && name != "" {
		f.OS = strings.TrimSpace(name + " " + version)
	}
	if avg, err := load.AvgWithContext(ctx); err == nil {
		f.Load = avg.Load1
	}
	if used, err := cpu.PercentWithContext(ctx, busySample, false); err == nil && len(used) > 0 {
		f.Busy = used[0] / 100
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		f.Race = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	}
	return f
}

// Config returns the facts as the configuration lines of a results file.
func (f Facts) Config() []result.Config {
	quota := "none"
	if f.Quota > 0 {
		quota = strconv.FormatFloat(f.Quota, 'g', 4, 64)
	}
	return []result.Config{
		{Key: "goos", Value: runtime.GOOS},
		{Key: "goarch", Value: runtime.GOARCH},
		{Key: "go", Value: runtime.Version()},
		{Key: "os", Value: f.OS},
		{Key: "cpu", Value: f.CPU},
		{Key: "cores", Value: strconv.Itoa(f.Cores)},
		{Key: "cpu-quota", Value: quota},
		{Key: "gomaxprocs", Value: strconv.Itoa(f.Procs)},
		{Key: "memory", Value: fmt.Sprintf("%.1f GiB", float64(f.Memory)/(1<<30))},
		{Key: "gogc", Value: f.GOGC},
		{Key: "gomemlimit", Value: f.GOMEMLIMIT},
		{Key: "load", Value: fmt.Sprintf("%.2f", f.Load)},
	}
}

// Warnings lists the reasons to distrust a measurement made now.
func (f Facts) Warnings() []string {
	var warnings []string
	if f.Busy > busyShare {
		warnings = append(warnings, fmt.Sprintf("the machine is busy: other programs were using %.0f%% of its CPU time at the start, so expect noise", 100*f.Busy))
	}
	if f.Race {
		warnings = append(warnings, "this build has the race detector, which distorts every time and memory figure")
	}
	return warnings
}

// FreeMemory returns how many bytes a child process can take now without
// swapping or passing a limit: the cgroup's, ulimit's or GOMEMLIMIT.
func FreeMemory() uint64 {
	free := min(readCgroup("/").free, freeAddressSpace(), uint64(debug.SetMemoryLimit(-1)))
	if vm, err := mem.VirtualMemory(); err == nil {
		free = min(free, vm.Available)
	}
	return min(free, math.MaxInt) // a 32-bit process cannot address more
}
