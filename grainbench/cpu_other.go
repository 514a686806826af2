//go:build !unix && !windows

package grainbench

import "time"

// cpuTime reports that this system does not give a process's CPU time.
func cpuTime() (time.Duration, bool) { return 0, false }
