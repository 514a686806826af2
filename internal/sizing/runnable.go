package sizing

import "runtime/metrics"

// Runnable counts the goroutines of the process, other than the caller, that
// have a processor or want one. It takes about a microsecond.
//
// Timers fire in batches, so one glance can catch a crowd of sleepers on an idle
// machine. Ask only after a goroutine has really had to wait for a processor,
// which under synctest's clock never happens.
func Runnable() int {
	samples := [...]metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
	}
	metrics.Read(samples[:])
	return int(samples[0].Value.Uint64()+samples[1].Value.Uint64()) - 1
}
