//go:build unix

package grainbench

import (
	"syscall"
	"time"
)

// cpuTime returns the CPU time that this process has used, if it is known.
func cpuTime() (time.Duration, bool) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err == nil
}
