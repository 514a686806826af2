package main

import (
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	programs["contention/fault"] = func() { index(addLocked) }
	programs["contention/fixed"] = func() { index(addAfter) }
	programs["contention/fault-slow-holder"] = slowHolder
}

var (
	indexMu sync.Mutex
	indexed uint64
)

func addLocked() {
	indexMu.Lock() // want contention
	defer indexMu.Unlock()
	indexed += compute(300_000)
}

func addAfter() {
	result := compute(300_000)
	indexMu.Lock()
	defer indexMu.Unlock()
	indexed += result
}

func index(add func()) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 200 {
				add()
			}
		})
	}
	wg.Wait()
}

var (
	priceMu sync.RWMutex
	price   int
)

func quote() int {
	time.Sleep(backendDelay)
	return 1
}

// slowHolder has readers that wait for the lock, and hold it for no time.
func slowHolder() {
	var wg sync.WaitGroup
	var done atomic.Bool
	for range 8 {
		wg.Go(func() {
			for !done.Load() {
				priceMu.RLock()
				checksum.Add(uint64(price))
				priceMu.RUnlock()
				time.Sleep(time.Millisecond)
			}
		})
	}
	for range 20 {
		priceMu.Lock() // want contention
		price = quote()
		priceMu.Unlock()
		time.Sleep(backendDelay / 4)
	}
	done.Store(true)
	wg.Wait()
}
