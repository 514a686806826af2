package grain_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/grain/grain"
)

var errTooManyRequests = errors.New("429 Too Many Requests")

// fetch returns the body of a page.
func fetch(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		body, err := io.ReadAll(resp.Body)
		return string(body), err
	case http.StatusTooManyRequests:
		return "", errTooManyRequests
	}
	return "", errors.New(resp.Status)
}

// servePage answers with the path that was asked for.
func servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprint(w, "page ", r.URL.Path)
}

// Fetch pages at the same time and print them in order, each as soon as its turn comes.
func ExamplePipe() {
	ctx := context.Background()
	server := httptest.NewServer(http.HandlerFunc(servePage))
	defer server.Close()
	urls := []string{server.URL + "/1", server.URL + "/2", server.URL + "/3"}

	pages := grain.Pipe(grain.FromSlice(urls), fetch, grain.MaxWorkers(8))
	for page, err := range pages.All(ctx) {
		if err != nil {
			fmt.Println("stopped:", err)
			break
		}
		fmt.Println(page)
	}
	// Output:
	// page /1
	// page /2
	// page /3
}

// Write a source that can fail, and filter its lines with ErrSkip.
func ExampleStream() {
	ctx := context.Background()
	file := strings.NewReader("INFO started\nERROR disk full\nINFO retrying\nERROR gave up\n")

	var lines grain.Stream[string] = func(ctx context.Context, yield func(string) bool) error {
		scanner := bufio.NewScanner(file)
		for ctx.Err() == nil && scanner.Scan() {
			if !yield(scanner.Text()) {
				return nil
			}
		}
		return errors.Join(scanner.Err(), ctx.Err())
	}
	problems, err := grain.Pipe(lines, func(_ context.Context, line string) (string, error) {
		if text, ok := strings.CutPrefix(line, "ERROR "); ok {
			return text, nil
		}
		return "", grain.ErrSkip
	}).Collect(ctx)

	fmt.Printf("%q %v\n", problems, err)
	// Output: ["disk full" "gave up"] <nil>
}

// Insert events three to a statement, on at most two connections. No event
// waits more than a minute for its batch to fill.
func ExampleBatch() {
	ctx := context.Background()
	events := make(chan string)
	go func() {
		defer close(events)
		for _, event := range []string{"login", "search", "view", "view", "buy", "rate", "logout"} {
			events <- event
		}
	}()
	insert := func(_ context.Context, rows []string) (string, error) { // stands in for db.ExecContext
		return "INSERT INTO events VALUES (?)" + strings.Repeat(", (?)", len(rows)-1), nil
	}

	batches := grain.Batch(grain.FromChan(events), 3, time.Minute)
	statements, err := grain.Pipe(batches, insert, grain.MaxWorkers(2)).Collect(ctx)
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(strings.Join(statements, "\n"))
	// Output:
	// INSERT INTO events VALUES (?), (?), (?)
	// INSERT INTO events VALUES (?), (?), (?)
	// INSERT INTO events VALUES (?)
}

// Keep to an API's quota of 100 requests a second.
func ExampleRate() {
	ctx := context.Background()
	server := httptest.NewServer(http.HandlerFunc(servePage))
	defer server.Close()
	urls := []string{server.URL + "/1", server.URL + "/2", server.URL + "/3"}

	pages, err := grain.Map(ctx, urls, fetch, grain.Rate(100, time.Second))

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
		for {
			page, err := fetch(ctx, url)
			if !errors.Is(err, errTooManyRequests) {
				return page, err
			}
			grain.Overloaded(ctx)
			time.Sleep(5 * time.Millisecond)
		}
	})

	fmt.Println(len(pages), "pages, the last is", pages[39], err)
	// Output: 40 pages, the last is page /39 <nil>
}
