//go:build unix

package machine

import (
	"math"
	"os"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
)

// MaxFiles returns how many descriptors a child process can hold. Go raises
// the soft limit to the hard one when a program starts.
func MaxFiles() int {
	return int(min(softLimit(syscall.RLIMIT_NOFILE), math.MaxInt32))
}

// freeAddressSpace returns what "ulimit -v" leaves once the runtime has made
// its reservations, which are about the same in a child as here.
func freeAddressSpace() uint64 {
	limit := softLimit(syscall.RLIMIT_AS)
	self := process.Process{Pid: int32(os.Getpid())}
	if info, err := self.MemoryInfo(); err == nil {
		limit -= min(limit, info.VMS)
	}
	return limit
}

func softLimit(resource int) uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(resource, &limit) != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // signed on some systems
}
