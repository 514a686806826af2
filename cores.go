package grain

import (
	"runtime"
	"runtime/metrics"
	"time"
)

const (
	// A crowd of goroutines that has passed within crowdTime does not make the cores busy.
	crowdTime = 2 * time.Millisecond

	// A yield that is over within idleYield found nothing else for the processor to do.
	idleYield = 5 * time.Microsecond
)

// coresStayBusy reports, to a goroutine whose timer has fired that late, whether
// there is no processor to spare.
//
// One glance is not enough. The runtime fires timers in batches, so this
// goroutine often wakes in a crowd of sleepers on a machine that is nearly idle.
// It lets the crowd pass, and looks again.
func coresStayBusy(late time.Duration) bool {
	// A timer that is not late at all found a processor free. That is always
	// so in synctest, where the scheduler's real-time counts would mislead.
	if late <= 0 {
		return false
	}
	for due := time.Now().Add(-late); coresBusy(); {
		before := time.Now()
		if before.Sub(due) > crowdTime {
			return true
		}
		if runtime.Gosched(); time.Since(before) < idleYield {
			break
		}
	}
	return false
}

// coresBusy reports whether goroutines other than the caller want every processor.
func coresBusy() bool {
	samples := [...]metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/gomaxprocs:threads"},
	}
	metrics.Read(samples[:])
	return samples[0].Value.Uint64()+samples[1].Value.Uint64() > samples[2].Value.Uint64()
}
