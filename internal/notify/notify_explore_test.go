//go:build explore

//explore:const spins = 0

package notify

import (
	"sync/atomic"
	"testing"

	"github.com/grain/grain/internal/explore"
)

func TestParkerMissesNoChange(t *testing.T) {
	explore.All(t, func() {
		var p Parker
		var count atomic.Int32
		p.Init()
		raise := func() {
			count.Add(1)
			p.Unpark()
		}
		explore.Together(raise, raise, func() {
			p.ParkUntil(nil, func() bool { return count.Load() == 2 })
			explore.Assert(count.Load() == 2, "woke for good at %d", count.Load())
			explore.Assert(!p.Parked(), "still counts as parked")
		})
	})
}

func TestParkerWorksAfterAWaitThatWasGivenUp(t *testing.T) {
	explore.All(t, func() {
		var p Parker
		var count atomic.Int32
		p.Init()
		done := make(chan struct{})
		explore.Together(func() {
			close(done)
			for range 2 {
				count.Add(1)
				p.Unpark()
			}
		}, func() {
			if p.ParkUntil(done, func() bool { return count.Load() > 0 }) {
				explore.Assert(count.Load() > 0, "woke for nothing")
			}
			p.ParkUntil(nil, func() bool { return count.Load() == 2 })
		})
	})
}
