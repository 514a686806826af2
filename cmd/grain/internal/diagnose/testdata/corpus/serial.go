package main

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

func init() {
	programs["serial-waits/fault"] = serialFault
	programs["serial-waits/fixed"] = serialFixed
	programs["healthy/paging"] = paging
}

const pages = 32

func slowServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(backendDelay) }))
}

func fetch(url string) {
	resp, err := http.Get(url) // want serial-waits
	if err != nil {
		panic(err)
	}
	resp.Body.Close()
}

func serialFault() {
	server := slowServer()
	defer server.Close()
	for range pages {
		fetch(server.URL)
	}
}

func serialFixed() {
	server := slowServer()
	defer server.Close()
	var wg sync.WaitGroup
	slots := make(chan struct{}, 16)
	for range pages {
		slots <- struct{}{}
		wg.Go(func() { fetch(server.URL); <-slots })
	}
	wg.Wait()
}

func nextPage(url string) (next string) {
	fetch(url)
	if len(url) < 50 {
		next = url + "/"
	}
	return next
}

func paging() {
	server := slowServer()
	defer server.Close()
	for cursor := server.URL; cursor != ""; {
		cursor = nextPage(cursor)
	}
}
