package check

import "time"

// What the lab measured on two cores. A test holds these to docs/findings.md.
const (
	startCost      = 307 * time.Nanosecond  // to start a goroutine and wait for it
	breakEven      = 1780 * time.Nanosecond // the shortest task that repays one
	computing      = 64 * time.Microsecond  // the run time from which its overhead is under 2%
	switchCost     = 450 * time.Nanosecond  // what a send costs more when it blocks
	goroutineBytes = 2780                   // resident, with the smallest stack
)
