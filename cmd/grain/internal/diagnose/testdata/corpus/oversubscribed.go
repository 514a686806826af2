package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	programs["oversubscribed/fault"] = oversubscribedFault
	programs["oversubscribed/fixed"] = oversubscribedFixed
}

var (
	renders      = 100 * runtime.GOMAXPROCS(0)
	checksum     atomic.Uint64
	longestDelay time.Duration // of the bystander
)

func render() { checksum.Add(compute(2_000_000)) }

// bystander stands for the rest of a program, until the function that it returns is called.
func bystander() (stop func()) {
	var wg sync.WaitGroup
	var done atomic.Bool
	longestDelay = 0
	wg.Go(func() {
		for !done.Load() {
			time.Sleep(time.Millisecond)
			start := time.Now()
			runtime.Gosched() // to the back of the queue, like a goroutine that the network wakes
			longestDelay = max(longestDelay, time.Since(start))
		}
	})
	return func() { done.Store(true); wg.Wait() }
}

func oversubscribedFault() {
	defer bystander()()
	var wg sync.WaitGroup
	for range renders {
		wg.Go(render) // want oversubscribed
	}
	wg.Wait()
}

func oversubscribedFixed() {
	defer bystander()()
	var wg sync.WaitGroup
	items := make(chan int)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for range items {
				render()
			}
		})
	}
	for i := range renders {
		items <- i
	}
	close(items)
	wg.Wait()
}
