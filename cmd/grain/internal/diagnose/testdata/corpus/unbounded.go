package main

import (
	"sync"
	"time"
)

func init() {
	programs["unbounded/fault"] = unboundedFault
	programs["unbounded/fixed"] = unboundedFixed
}

const uploads = 30_000

// unboundedFault bounds the work, but not the goroutines that wait to do it.
func unboundedFault() {
	var wg sync.WaitGroup
	slots, queued := make(chan struct{}, 1000), make(chan struct{})
	for range uploads {
		wg.Go(func() { // want unbounded
			<-queued
			slots <- struct{}{}
			time.Sleep(backendDelay)
			<-slots
		})
	}
	close(queued)
	wg.Wait()
}

func unboundedFixed() {
	var wg sync.WaitGroup
	slots := make(chan struct{}, 1000)
	for range uploads {
		slots <- struct{}{}
		wg.Go(func() { time.Sleep(backendDelay); <-slots })
	}
	wg.Wait()
}
