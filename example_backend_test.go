package grain_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
)

// Fetch from a server that fails now and then. A page that does not exist is asked for once.
func ExampleRetry() {
	ctx := context.Background()
	var flaky, lost atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/lost":
			lost.Add(1)
			w.WriteHeader(http.StatusNotFound)
		case flaky.Add(1) == 1:
			w.WriteHeader(http.StatusBadGateway)
		default:
			servePage(w, r)
		}
	}))
	defer server.Close()
	urls := []string{server.URL + "/flaky", server.URL + "/lost"}

	pages, err := grain.Map(ctx, urls, func(ctx context.Context, url string) (string, error) {
		page, err := fetch(ctx, url)
		if errors.Is(err, errNotFound) {
			return "", grain.Permanent(err)
		}
		return page, err
	}, grain.Retry(5, 50*time.Millisecond, time.Minute), grain.Timeout(10*time.Second), grain.KeepGoing())

	fmt.Printf("%q %v\n", pages, err)
	fmt.Println("requests:", flaky.Load(), "and", lost.Load())
	// Output:
	// ["page /flaky" ""] item 1: 404 Not Found
	// requests: 2 and 1
}

// Come back when the backend says, not after the usual pause.
func ExampleRetryAfter() {
	err := grain.For(context.Background(), 1, func(ctx context.Context, _ int) error {
		fmt.Println("attempt", grain.Attempt(ctx))
		return grain.RetryAfter(errTooManyRequests, time.Millisecond)
	}, grain.Retry(2, time.Hour, time.Hour))

	fmt.Println(err)
	// Output:
	// attempt 1
	// attempt 2
	// item 0: 429 Too Many Requests
}

// Give up on a task that hangs.
func ExampleTimeout() {
	err := grain.For(context.Background(), 1, func(ctx context.Context, _ int) error {
		<-ctx.Done()
		return ctx.Err()
	}, grain.Timeout(time.Millisecond))

	fmt.Println(err)
	// Output: item 0: context deadline exceeded
}

// Keep to an API's quota of 100 requests a second, ten of which may come at once.
func ExampleRate() {
	ctx := context.Background()
	server := httptest.NewServer(http.HandlerFunc(servePage))
	defer server.Close()
	urls := []string{server.URL + "/1", server.URL + "/2", server.URL + "/3"}

	pages, err := grain.Map(ctx, urls, fetch, grain.Rate(100, time.Second), grain.Burst(10))

	fmt.Printf("%q %v\n", pages, err)
	// Output: ["page /1" "page /2" "page /3"] <nil>
}

// Fetch from a server that takes four requests at once and refuses the rest,
// without knowing that number.
func ExampleOverloaded() {
	ctx := context.Background()
	slots := make(chan struct{}, 4)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			time.Sleep(time.Millisecond)
			servePage(w, r)
			<-slots
		default:
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	var urls []string
	for i := range 40 {
		urls = append(urls, fmt.Sprint(server.URL, "/", i))
	}

	pages, err := grain.Map(ctx, urls, func(ctx context.Context, url string) (string, error) {
		page, err := fetch(ctx, url)
		if errors.Is(err, errTooManyRequests) {
			grain.Overloaded(ctx)
		}
		return page, err
	}, grain.Retry(20, 10*time.Millisecond, time.Second), grain.MinWorkers(2))

	fmt.Println(len(pages), "pages, the last is", pages[39], err)
	// Output: 40 pages, the last is page /39 <nil>
}
