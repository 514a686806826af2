package main

import "time"

func init() {
	programs["leak/fault"] = func() { lookUp(0) }
	programs["leak/fixed"] = func() { lookUp(1) }
}

// lookUp gives up on each answer before it comes.
func lookUp(room int) {
	for range 200 {
		answer, late := make(chan int, room), make(chan struct{})
		go func() {
			<-late
			answer <- 42 // want leak
		}()
		select {
		case <-answer:
		case <-time.After(time.Millisecond):
		}
		close(late)
	}
}
