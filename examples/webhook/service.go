package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/grain/grain"
	"github.com/grain/grain/grainprom"
)

const (
	maxEventSize = 256 << 10

	// maxRequests is for all customers together. It is fixed, since what one of
	// them can take says nothing about the others.
	maxRequests = 256
)

type event struct {
	id, customer string
	body         json.RawMessage
	accepted     time.Time // Printed, as a shutdown gives up on events in any order.
}

type service struct {
	config
	client  *http.Client
	queues  map[string]*grain.Pool[event] // by customer
	metrics *prometheus.Registry
}

// newService returns a service that writes the events it gives up on to undelivered.
func newService(cfg config, undelivered io.Writer) *service {
	s := &service{config: cfg, client: newClient(), queues: map[string]*grain.Pool[event]{}, metrics: prometheus.NewRegistry()}
	logger := slog.New(slog.NewJSONHandler(undelivered, nil))
	giveUp := func(e event, err error) {
		logger.Error("not delivered", "customer", e.customer, "id", e.id, "accepted", e.accepted, "event", e.body, "error", err)
	}

	const everyone = "*" // which no customer can be called
	requests := grain.NewLimiter(grain.Workers(maxRequests), s.observe(everyone))
	s.metrics.MustRegister(grainprom.NewCollector(everyone, requests.Stats))

	// One keyed pool would keep the order too, but a customer that is down would
	// fill the queue for all. The key holds later events back during a retry's pause.
	for name := range cfg.customers {
		queue := grain.NewKeyedPool(func(e event) string { return e.customer }, s.send, giveUp,
			grain.Workers(1), grain.Queue(cfg.queue), grain.Within(requests),
			grain.Retry(cfg.attempts, time.Second, time.Minute), grain.Timeout(cfg.timeout),
			s.observe(name))
		s.metrics.MustRegister(grainprom.NewCollector(name, queue.Stats))
		s.queues[name] = queue
	}
	return s
}

func (s *service) observe(name string) grain.Option {
	observer, collector := grainprom.NewObserver(name)
	s.metrics.MustRegister(collector)
	return grain.Observe(observer)
}

// serve takes events until ctx ends, and then shuts down.
func (s *service) serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /events/{customer}", s.accept)
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}

	defer context.AfterFunc(ctx, func() { listener.Close() })()
	err := server.Serve(listener)
	if ctx.Err() != nil {
		err = nil
	}

	// The server stops first, so that the requests it has begun can still queue their events.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.grace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close() // Those clients get no 202, so their events are still theirs.
	}
	for name, queue := range s.queues {
		if queue.Close(grace) != nil {
			err = errors.Join(err, fmt.Errorf("the grace period ended with events left for %s", name))
		}
	}
	s.client.CloseIdleConnections()
	return err
}

// accept answers 202 with the event's id once the event is queued.
func (s *service) accept(w http.ResponseWriter, r *http.Request) {
	e := event{id: rand.Text(), customer: r.PathValue("customer")}
	queue, known := s.queues[e.customer]
	if !known {
		http.Error(w, "no such customer", http.StatusNotFound)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxEventSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the event is over %d bytes", maxEventSize), http.StatusRequestEntityTooLarge)
		return
	}
	if err == nil {
		err = json.Unmarshal(body, &e.body)
	}
	if err != nil {
		http.Error(w, "cannot read the event as JSON: "+err.Error(), http.StatusBadRequest)
		return
	}
	e.accepted = time.Now()
	if err := queue.TrySubmit(e); err != nil {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the customer's queue has no room", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusAccepted)
	fmt.Fprintln(w, e.id)
}
