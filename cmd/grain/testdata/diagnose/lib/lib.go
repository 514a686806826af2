package lib

import "time"

func Leak() {
	for i := 0; i < 150; i++ {
		go func() { make(chan int) <- 1 }()
		time.Sleep(2 * time.Millisecond)
	}
}
