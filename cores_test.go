package grain

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// In fake time every yield comes straight back, as it does on a machine with a core to spare.
func TestACrowdMakesTheCoresBusyOnlyIfItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var over atomic.Bool
		defer over.Store(true)
		for range 8 * runtime.GOMAXPROCS(0) {
			go func() {
				for !over.Load() {
					runtime.Gosched()
				}
			}()
		}
		for late, want := range map[time.Duration]bool{0: false, crowdTime / 2: false, 2 * crowdTime: true} {
			// The runtime's counts miss goroutines on their way between queues, so one look may be wrong.
			busy := false
			for range 1000 {
				busy = busy || coresStayBusy(late)
			}
			if busy != want {
				t.Errorf("a timer %v late: busy is %v, want %v", late, busy, want)
			}
		}
	})
}
