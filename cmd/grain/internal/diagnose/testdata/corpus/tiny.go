package main

import "sync"

func init() {
	programs["tiny-goroutines/fault"] = tinyFault
	programs["tiny-goroutines/fixed"] = tinyFixed
}

var squares = make([]int, 100_000)

func tinyFault() {
	var wg sync.WaitGroup
	for i := range squares {
		wg.Go(func() { squares[i] = i * i }) // want tiny-goroutines
	}
	wg.Wait()
}

func tinyFixed() {
	for i := range squares {
		squares[i] = i * i
	}
}
