package main

import "slices"

func init() {
	programs["handoffs/fault"] = handoffsFault
	programs["handoffs/fixed"] = handoffsFixed
}

var (
	numbers = make([]int, 100_000)
	total   int
)

func handoffsFault() {
	items := make(chan int)
	go func() {
		defer close(items)
		for _, n := range numbers {
			items <- n // want handoffs
		}
	}()
	for n := range items { // want handoffs
		total += n
	}
}

func handoffsFixed() {
	batches := make(chan []int, 4)
	go func() {
		defer close(batches)
		for batch := range slices.Chunk(numbers, 256) {
			batches <- batch
		}
	}()
	for batch := range batches {
		for _, n := range batch {
			total += n
		}
	}
}
