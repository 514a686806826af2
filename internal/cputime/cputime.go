// Package cputime reads the CPU clock of this process.
package cputime

import "time"

// Used returns the user and system time of this process so far, without that of
// its children. Windows counts it in ticks of about 16 ms. On a system with no
// such clock the error is [errors.ErrUnsupported].
func Used() (time.Duration, error) { return used() }
