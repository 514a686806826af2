package main

import (
	"context"
	"net"
	"sync"
	"time"
)

// Programs that resemble a fault, and have none.
func init() {
	programs["healthy/idle-workers"] = idleWorkers
	programs["healthy/tickers"] = tickers
	programs["healthy/paced-workers"] = pacedWorkers
	programs["healthy/http-server"] = httpServer
	programs["healthy/open-connections"] = openConnections
	programs["healthy/watchers"] = watchers
}

func idleWorkers() {
	jobs := make(chan int)
	for range 200 {
		go func() {
			for range jobs {
			}
		}()
	}
	for i := range 20 {
		jobs <- i
		time.Sleep(backendDelay)
	}
}

// tickers feed one collector, which waits for them as a producer would for workers.
func tickers() {
	samples, stop := make(chan int), time.After(20*backendDelay)
	for range 4 {
		go func() {
			for {
				time.Sleep(backendDelay)
				samples <- 1
			}
		}()
	}
	for {
		select {
		case <-samples:
		case <-stop:
			return
		}
	}
}

// pacedWorkers share a quota, which more of them would not raise.
func pacedWorkers() {
	var wg sync.WaitGroup
	jobs, quota := make(chan int), time.NewTicker(5*time.Millisecond)
	for range 4 {
		wg.Go(func() {
			for range jobs {
				<-quota.C
			}
		})
	}
	for i := range 80 {
		jobs <- i
	}
	close(jobs)
	wg.Wait()
}

func httpServer() {
	server := slowServer()
	var wg sync.WaitGroup
	for range 30 {
		wg.Go(func() {
			for range 15 {
				fetch(server.URL)
			}
		})
	}
	wg.Wait()
}

// openConnections pile up, each with a writer that has nothing to write yet.
func openConnections() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go func() {
		for {
			conn, _ := listener.Accept()
			outbox := make(chan []byte)
			go func() {
				for message := range outbox {
					conn.Write(message)
				}
			}()
			go func() {
				conn.Read(make([]byte, 1))
				close(outbox)
			}()
		}
	}()
	for range 60 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			panic(err)
		}
		clients = append(clients, conn)
		time.Sleep(backendDelay / 2)
	}
}

var clients []net.Conn

// watchers run for no time, but a loop could not do their waiting.
func watchers() {
	for range 10 {
		var ready, done sync.WaitGroup
		ctx, cancel := context.WithCancel(context.Background())
		for range 500 {
			ready.Add(1)
			done.Go(func() { ready.Done(); <-ctx.Done() })
		}
		ready.Wait()
		cancel()
		done.Wait()
	}
}
