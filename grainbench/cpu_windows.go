package grainbench

import (
	"syscall"
	"time"
)

// cpuTime returns the CPU time that this process has used, if it is known.
func cpuTime() (time.Duration, bool) {
	process, err := syscall.GetCurrentProcess()
	if err != nil {
		return 0, false
	}
	var created, exited, kernel, user syscall.Filetime
	err = syscall.GetProcessTimes(process, &created, &exited, &kernel, &user)
	return span(kernel) + span(user), err == nil
}

// span reads a Filetime that holds a length of time; its own Nanoseconds method
// is for dates.
func span(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100 * time.Nanosecond
}
