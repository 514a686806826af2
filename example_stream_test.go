package grain_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
)

var (
	errNotFound        = errors.New("404 Not Found")
	errTooManyRequests = errors.New("429 Too Many Requests")
)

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
	case http.StatusNotFound:
		return "", errNotFound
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

// Load the rows of two sources, one of which is read page by page. A bad row
// does not stop the others.
func ExampleMerge() {
	ctx := context.Background()
	readPage := func(_ context.Context, page int) ([]string, error) { // stands in for a call of an API
		return []string{fmt.Sprint(page, "1"), fmt.Sprint(page, "2")}, nil
	}
	fromFile := grain.FromSlice([]string{"7", "seven"})
	var total atomic.Int64
	load := func(_ context.Context, row string) error {
		n, err := strconv.ParseInt(row, 10, 64)
		total.Add(n)
		return err
	}

	fromAPI := grain.Flatten(grain.Pipe(grain.FromSlice([]int{1, 2, 3}), readPage))
	err := grain.ForEach(ctx, grain.Merge(fromAPI, fromFile), load, grain.KeepGoing())

	if bad, ok := errors.AsType[*strconv.NumError](err); ok {
		fmt.Println("total", total.Load(), "without", bad.Num)
	}
	// Output: total 136 without seven
}

// Read from a sequence of values and errors, as many libraries give.
func ExampleFromSeq2() {
	var rows iter.Seq2[string, error] = func(yield func(string, error) bool) {
		_ = yield("first", nil) && yield("", io.ErrUnexpectedEOF) && yield("third", nil)
	}

	fmt.Println(grain.FromSeq2(rows).Collect(context.Background()))
	// Output: [first] unexpected EOF
}

// Open files ahead of their reader. Those that it never gets are closed too.
func ExampleDiscard() {
	ctx := context.Background()
	names := grain.FromSlice([]string{"a.txt", "b.txt", "c.txt"})
	open := func(_ context.Context, name string) (fs.File, error) { return folder.Open(name) }

	files := grain.Pipe(names, open, grain.Queue(2), grain.Discard(func(f fs.File) { f.Close() }))
	for file, err := range files.All(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		text, err := io.ReadAll(file)
		file.Close()
		fmt.Printf("%q %v\n", text, err)
		if string(text) == "beta\n" {
			break
		}
	}
	// Output:
	// "alpha\n" <nil>
	// "beta\n" <nil>
}
