package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// A running service listens on loopback.
type running struct {
	*service
	t           *testing.T
	url         string
	undelivered bytes.Buffer
	stop        func() error // as an interrupt does, and waits
}

func configOf(args ...string) (config, error) {
	flags := flag.NewFlagSet("webhook", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return parse(flags, args)
}

func start(t *testing.T, args ...string) *running {
	t.Helper()
	cfg, err := configOf(args...)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &running{t: t, url: "http://" + listener.Addr().String()}
	r.service = newService(cfg, &r.undelivered)
	ctx, interrupt := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- r.serve(ctx, listener) }()
	r.stop = sync.OnceValue(func() error { interrupt(); return <-served })
	t.Cleanup(func() { _ = r.stop() })
	return r
}

// customer returns the argument that names a new server on loopback.
func customer(t *testing.T, name string, handle func(w http.ResponseWriter, r *http.Request, body string)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		handle(w, r, string(body))
	}))
	t.Cleanup(server.Close)
	return name + "=" + server.URL
}

func neverAnswer(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() }

// request wants the status, and returns the answer's text.
func (r *running) request(method, path, body string, want int) string {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != want {
		r.t.Fatalf("%s %s: %s %q (%v), want %d", method, path, resp.Status, text, err, want)
	}
	return strings.TrimSpace(string(text))
}

func (r *running) post(customer, event string) (id string) {
	r.t.Helper()
	return r.request("POST", "/events/"+customer, event, http.StatusAccepted)
}

// givenUp returns the printed events, oldest first, each as "customer id event".
func givenUp(t *testing.T, printed io.Reader) (events []string) {
	t.Helper()
	type line struct {
		Customer, ID string
		Accepted     time.Time
		Event        json.RawMessage
	}
	var lines []line
	for decoder := json.NewDecoder(printed); decoder.More(); {
		var l line
		if err := decoder.Decode(&l); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, l)
	}
	slices.SortFunc(lines, func(a, b line) int { return a.Accepted.Compare(b.Accepted) })
	for _, l := range lines {
		events = append(events, fmt.Sprintf("%s %s %s", l.Customer, l.ID, l.Event))
	}
	return events
}

func TestEventsArriveInOrderThroughARetryAndAShutdown(t *testing.T) {
	const customers, events = 3, 30
	var got, want [customers]chan string
	var args []string
	for c := range customers {
		got[c], want[c] = make(chan string, 2*events), make(chan string, events)
		args = append(args, customer(t, fmt.Sprint("c", c), func(w http.ResponseWriter, r *http.Request, body string) {
			if body == strconv.Itoa(10*c) && r.Header.Get("Webhook-Attempt") == "1" {
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			got[c] <- r.Header.Get("Webhook-Id") + " " + body
		}))
	}
	s := start(t, args...)
	for i := range events {
		for c := range customers {
			want[c] <- fmt.Sprint(s.post(fmt.Sprint("c", c), strconv.Itoa(i)), " ", i)
		}
	}
	if err := s.stop(); err != nil || s.undelivered.Len() > 0 {
		t.Fatalf("stopped with %v, and printed %s", err, &s.undelivered)
	}
	for c := range customers {
		if len(got[c]) != events {
			t.Fatalf("customer %d got %d events, want %d", c, len(got[c]), events)
		}
		for range events {
			if got, want := <-got[c], <-want[c]; got != want {
				t.Fatalf("customer %d got %q, want %q", c, got, want)
			}
		}
	}
}

func TestACustomerThatHangsHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	arrived := make(chan string)
	s := start(t, "-queue=2", "-grace=50ms", "-timeout=1h",
		customer(t, "stuck", neverAnswer),
		customer(t, "fine", func(_ http.ResponseWriter, _ *http.Request, body string) { arrived <- body }))
	var want []string
	for _, event := range []string{`{"a":"<b>\n"}`, `2`, `3`} {
		want = append(want, fmt.Sprint("stuck ", s.post("stuck", event), " ", event))
	}
	s.request("POST", "/events/stuck", "4", http.StatusServiceUnavailable)
	s.post("fine", "5")
	if got := <-arrived; got != "5" {
		t.Errorf("the other customer got %q", got)
	}
	if err := s.queues["fine"].Flush(t.Context()); err != nil {
		t.Fatal(err)
	}

	if got, want := fmt.Sprint(s.stop()), "the grace period ended with events left for stuck"; got != want {
		t.Errorf("stopped with %q, want %q", got, want)
	}
	if got := givenUp(t, &s.undelivered); !slices.Equal(got, want) {
		t.Errorf("printed %q, want %q", got, want)
	}
}

func TestMetricsTellOfEachCustomer(t *testing.T) {
	s := start(t, customer(t, "acme", func(w http.ResponseWriter, r *http.Request, body string) {
		if r.URL.Path != "/" {
			t.Error("a redirect was followed")
		} else if body == `"moved"` {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	}))
	for _, event := range []string{"1", `"moved"`, "3"} {
		s.post("acme", event)
	}
	if err := s.queues["acme"].Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	page := s.request("GET", "/metrics", "", http.StatusOK)
	for _, line := range []string{
		`grain_succeeded_total{name="acme"} 2`,
		`grain_failed_total{name="acme"} 1`,
		`grain_wait_seconds_count{name="acme"} 3`,
		`grain_run_seconds_count{name="acme",outcome="failure"} 1`,
		`grain_accepted_total{name="*"} 3`,
		`grain_run_seconds_count{name="*",outcome="success"} 2`,
	} {
		if !slices.Contains(strings.Split(page, "\n"), line) {
			t.Errorf("no %s in:\n%s", line, page)
		}
	}
}

func TestBadEventsAreRefused(t *testing.T) {
	s := start(t, customer(t, "acme", func(_ http.ResponseWriter, _ *http.Request, body string) { t.Errorf("%q was sent", body) }))
	s.request("POST", "/events/nobody", "1", http.StatusNotFound)
	s.request("GET", "/events/acme", "", http.StatusMethodNotAllowed)
	s.request("POST", "/events/acme", strings.Repeat("1", maxEventSize+1), http.StatusRequestEntityTooLarge)
	for _, event := range []string{"", "paid=12", "{} {}"} {
		s.request("POST", "/events/acme", event, http.StatusBadRequest)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	const acme = "acme=http://localhost/"
	for args, want := range map[string]string{
		"":                      "no customers",
		"acme":                  `"acme" is not NAME=URL`,
		"acme=localhost:9001":   "is not NAME=URL",
		"a/b=http://localhost/": `the name "a/b"`,
		acme + " " + acme:       "given twice",
		acme + " -queue=1":      "-queue must come before",
		"-attempts=0 " + acme:   "must be above 0",
	} {
		if _, err := configOf(strings.Fields(args)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %q", args, err, want)
		}
	}
}
