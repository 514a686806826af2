package main

import "sync"

func init() {
	programs["contention/fault"] = func() { index(addLocked) }
	programs["contention/fixed"] = func() { index(addAfter) }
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
