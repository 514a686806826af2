package main

import (
	"sync/atomic"
	"time"
)

func init() {
	programs["spin/fault"] = func() { listen(pollEvents) }
	programs["spin/fixed"] = func() { listen(awaitEvents) }
	programs["spin/fault-closed"] = func() { listen(sumForEver) }
	programs["spin/fault-closed-work"] = func() { listen(handleForEver) }
	programs["spin/fault-break"] = func() { listen(breakOnQuit) }
	programs["spin/fault-flag"] = awaitFlag
	programs["healthy/compute-until-cancelled"] = func() { listen(computeUntilQuit) }
	programs["healthy/burn-for-a-time"] = burn
}

const spinTime = 500 * time.Millisecond

// listen runs a consumer, whose channels are closed in turn.
func listen(consume func(events chan int, quit chan struct{})) {
	events, quit := make(chan int, 1), make(chan struct{})
	go consume(events, quit)
	time.Sleep(backendDelay)
	events <- 1
	time.Sleep(spinTime)
	close(events)
	close(quit)
	time.Sleep(spinTime)
}

func pollEvents(events chan int, quit chan struct{}) {
	for {
		select { // want spin
		case n := <-events:
			total += n
		case <-quit:
			return
		default:
		}
	}
}

func awaitEvents(events chan int, quit chan struct{}) {
	for {
		select {
		case n := <-events:
			total += n
		case <-quit:
			return
		}
	}
}

func sumForEver(events chan int, _ chan struct{}) {
	for {
		n := <-events // want spin
		total += n
	}
}

func handleForEver(events chan int, _ chan struct{}) {
	tick := time.NewTicker(time.Hour)
	for {
		select { // want spin
		case n := <-events:
			checksum.Add(compute(n + 100_000))
		case <-tick.C:
		}
	}
}

func breakOnQuit(_ chan int, quit chan struct{}) {
	for {
		select { // want spin
		case <-quit:
			break
		case <-time.After(time.Hour):
		}
	}
}

// The scheduler preempts this one at its select too, since that has its only call.
func computeUntilQuit(_ chan int, quit chan struct{}) {
	for {
		select {
		case <-quit:
			return
		default:
		}
		for i := range 100 {
			total += i * total
		}
	}
}

type flag struct{ set atomic.Bool }

func (f *flag) isSet() bool { return f.set.Load() }

func awaitFlag() {
	var ready flag
	time.AfterFunc(spinTime, func() { ready.set.Store(true) })
	for !ready.isSet() { // want spin
	}
}

func burn() {
	for start := time.Now(); time.Since(start) < spinTime; {
	}
}
