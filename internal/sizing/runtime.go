package sizing

import (
	"runtime/metrics"
	"sync"
	"time"
)

// Runnable counts the goroutines of the process, other than the caller, that
// have a processor or want one. It takes about a microsecond.
//
// Timers fire in batches, so one glance can catch a crowd of sleepers on an idle
// machine. Ask only after a goroutine has really had to wait for a processor, or
// tasks have been too short to wait, and never under synctest's clock.
func Runnable() int {
	samples := [...]metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
	}
	metrics.Read(samples[:])
	return int(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - 1
}

// outsideGo counts the goroutines of the process that are in cgo or a system call.
func outsideGo() int {
	samples := [...]metrics.Sample{{Name: "/sched/goroutines/not-in-go:goroutines"}}
	metrics.Read(samples[:])
	return int(samples[0].Value.Uint64())
}

// A Collector follows the garbage collector. When its cycles come thick and
// fast, tasks that allocate are parked in each, and look as if they waited.
type Collector struct {
	pauses uint64
	readAt time.Duration
	read   bool
}

// In a storm the world is stopped at least this often, which is twice in each cycle.
const stormPause = 2 * time.Millisecond

// Look reports whether the collector is in a storm, and whether it may be: the next look will tell.
func (c *Collector) Look(now time.Duration) (storm, maybe bool) {
	last := *c
	*c = Collector{pauses(), now, true}
	if since := now - last.readAt; last.read && since < 16*stormPause {
		stops := time.Duration(c.pauses - last.pauses)
		return stops >= 2 && stops*stormPause >= since, stops > 0 || since < stormPause/4 && c.pauses%2 == 1
	}
	return false, c.pauses%2 == 1 // a cycle is under way
}

// pauseSamples spares each reading the allocation of a histogram.
var pauseSamples = sync.Pool{New: func() any { return &[1]metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}} }}

func pauses() (n uint64) {
	samples, _ := pauseSamples.Get().(*[1]metrics.Sample)
	defer pauseSamples.Put(samples)
	metrics.Read(samples[:])
	for _, count := range samples[0].Value.Float64Histogram().Counts {
		n += count
	}
	return n
}
