package main

import (
	"database/sql"
	"database/sql/driver"
	"net/http"
	"sync"
	"time"
)

func init() {
	sql.Register("slow", slowDriver{})
	programs["exhausted/fault"] = func() { update(2) }
	programs["exhausted/fixed"] = func() { update(callers) }
	programs["exhausted/fault-transport"] = fewConnections
	programs["exhausted/fault-semaphore"] = func() { guarded(2) }
	programs["healthy/semaphore"] = func() { guarded(8) }
	programs["healthy/workers-that-make-jobs"] = crawl
}

const callers = 40

// crowd has each of some callers make two calls.
func crowd(call func()) {
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() { call(); call() })
	}
	wg.Wait()
}

type slowDriver struct{ driver.Conn }

func (d slowDriver) Open(string) (driver.Conn, error) { return d, nil }
func (slowDriver) Close() error                       { return nil }
func (slowDriver) Exec(string, []driver.Value) (driver.Result, error) {
	time.Sleep(backendDelay)
	return driver.ResultNoRows, nil
}

func update(connections int) {
	db, _ := sql.Open("slow", "")
	defer db.Close()
	db.SetMaxOpenConns(connections)
	crowd(func() {
		db.Exec("update") // want exhausted
	})
}

func fewConnections() {
	server := slowServer()
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 2}}
	crowd(func() {
		resp, err := client.Get(server.URL) // want exhausted
		if err != nil {
			panic(err)
		}
		resp.Body.Close()
	})
}

func guarded(n int) {
	slots := make(chan struct{}, n)
	crowd(func() {
		slots <- struct{}{} // want exhausted
		defer func() { <-slots }()
		time.Sleep(backendDelay)
	})
}

// crawl has many idle workers, since each page links to only one other.
func crawl() {
	pages, done := make(chan int), make(chan bool)
	defer close(pages)
	for range callers {
		go func() {
			for page := range pages {
				if time.Sleep(backendDelay / 4); page == 100 {
					done <- true
				} else {
					pages <- page + 1
				}
			}
		}()
	}
	pages <- 0
	<-done
}
