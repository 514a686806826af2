package probe

import (
	"errors"
	"runtime"
	"time"

	"github.com/grain/grain/internal/cputime"
	"github.com/grain/grain/internal/workload"
)

// CoresGiven keeps every processor busy for a moment, and returns how many
// cores' worth of time the process got. Unlike the system's load, that counts
// only neighbours who do not give way, and it counts a hypervisor's too.
func CoresGiven() (float64, error) {
	window := 30 * time.Millisecond // many time slices
	if runtime.GOOS == "windows" {
		window *= 10 // many ticks of its CPU clock
	}
	procs := runtime.GOMAXPROCS(0)
	spin := func(d time.Duration) {
		end := time.Now().Add(d)
		workload.Split(procs, procs, func(int, int) {
			for time.Now().Before(end) {
			}
		})
	}
	spin(5 * time.Millisecond) // starts the threads
	before, errBefore := cputime.Used()
	start := time.Now()
	spin(window)
	took := time.Since(start)
	after, errAfter := cputime.Used()
	return float64(after-before) / float64(took), errors.Join(errBefore, errAfter)
}
