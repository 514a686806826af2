package probe

import (
	"os"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// CPUTime returns the user and system time that the process has used.
func CPUTime() (time.Duration, error) {
	self := process.Process{Pid: int32(os.Getpid())}
	times, err := self.Times()
	if err != nil {
		return 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}
