package cputime

import (
	"os"
	"syscall"
	"time"
)

func used() (time.Duration, error) {
	process, err := syscall.GetCurrentProcess()
	if err != nil {
		return 0, os.NewSyscallError("GetCurrentProcess", err)
	}
	var created, exited, kernel, user syscall.Filetime
	err = syscall.GetProcessTimes(process, &created, &exited, &kernel, &user)
	return span(kernel) + span(user), os.NewSyscallError("GetProcessTimes", err)
}

// span reads a Filetime that holds a length of time; its own Nanoseconds method
// is for dates.
func span(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100 * time.Nanosecond
}
