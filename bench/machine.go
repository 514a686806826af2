package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
)

func procs() int { return runtime.GOMAXPROCS(0) }

var peerModules = []string{
	"github.com/alitto/pond/v2",
	"github.com/bytedance/gopkg",
	"github.com/destel/rill",
	"github.com/failsafe-go/failsafe-go",
	"github.com/gammazero/workerpool",
	"github.com/panjf2000/ants/v2",
	"github.com/sourcegraph/conc",
	"golang.org/x/sync",
}

// describeMachine names the hardware and the versions that figures came from.
func describeMachine() string {
	model := "unknown CPU"
	if info, err := cpu.Info(); err == nil && len(info) > 0 {
		model = info[0].ModelName
	}
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if slices.Contains(peerModules, dep.Path) {
				versions = append(versions, strings.TrimPrefix(dep.Path, "github.com/")+" "+dep.Version)
			}
		}
	}
	return fmt.Sprintf("%s, %d cores, GOMAXPROCS %d, %s/%s, %s.\nPeers: %s.\n",
		model, runtime.NumCPU(), procs(), runtime.GOOS, runtime.GOARCH, runtime.Version(), strings.Join(versions, ", "))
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
