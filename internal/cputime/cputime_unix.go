//go:build unix

package cputime

import (
	"os"
	"syscall"
	"time"
)

func used() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), os.NewSyscallError("getrusage", err)
}
