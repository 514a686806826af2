package notify

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSignalHoldsOneWakeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSignal()
		s.Send()
		s.Send()
		if !s.Park(nil, Forever) {
			t.Error("a wake-up sent before Park was lost")
		}
		began := time.Now()
		if s.Park(nil, time.Second) || time.Since(began) != time.Second {
			t.Errorf("the second Park ended after %v, want a timeout of 1s", time.Since(began))
		}
		s.Send()
		s.Clear()
		done := make(chan struct{})
		close(done)
		if s.Park(done, Forever) || s.Park(nil, time.Second) {
			t.Error("a wake-up outlived Clear")
		}
	})
}

func TestParkerWaitsUntilItsConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Parker
		var count atomic.Int32
		p.Init()
		go p.ParkUntil(nil, func() bool { return count.Load() == 2 })
		for range 2 {
			if synctest.Wait(); !p.Parked() {
				t.Fatalf("not parked at a count of %d", count.Load())
			}
			count.Add(1)
			p.Unpark()
		}
		if synctest.Wait(); p.Parked() {
			t.Error("still parked")
		}
	})
}
