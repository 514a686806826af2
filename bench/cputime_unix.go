//go:build unix

package main

import (
	"syscall"
	"time"
)

// cpuUsed is the user and system time of this process so far.
func cpuUsed() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // It fails only on a bad argument.
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
