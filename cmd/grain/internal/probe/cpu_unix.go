//go:build unix

package probe

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time that the process has used.
// (gopsutil reads it in ticks of 10 ms on Linux, which is too coarse.)
func CPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
