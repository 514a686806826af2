package main

import (
	"sync"
	"time"
)

func init() {
	programs["too-few-workers/fault"] = func() { deliver(3) }
	programs["too-few-workers/fixed"] = func() { deliver(60) }
}

func deliver(workers int) {
	var wg sync.WaitGroup
	items := make(chan int)
	for range workers {
		wg.Go(func() { // want too-few-workers
			for range items {
				time.Sleep(backendDelay)
			}
		})
	}
	for i := range 90 {
		items <- i
	}
	close(items)
	wg.Wait()
}
