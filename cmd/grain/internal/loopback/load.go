package loopback

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
)

// Traffic is a fixed number of requests.
type Traffic struct {
	Clients  int  // at once
	Writes   int  // by each client
	Pipeline int  // requests in each write
	Redial   bool // a new connection for each write
}

// Requests returns how many requests t has.
func (t Traffic) Requests() int { return t.Clients * t.Writes * t.Pipeline }

// Send makes the requests, and fails unless each is answered rightly.
func (s *Server) Send(t Traffic) error {
	script := newScript(s.Addr, t.Pipeline, t.Redial)
	connections, writes := 1, t.Writes
	if t.Redial {
		connections, writes = t.Writes, 1
	}
	converse := func() error {
		c, err := dial(s.Addr)
		if err != nil {
			return err
		}
		defer c.close()
		for i := 0; i < writes && err == nil; i++ {
			err = c.exchange(script)
		}
		return err
	}
	errs := make([]error, t.Clients)
	var clients sync.WaitGroup
	for i := range errs {
		clients.Go(func() {
			for n := 0; n < connections && errs[i] == nil; n++ {
				errs[i] = converse()
			}
		})
	}
	clients.Wait()
	return errors.Join(errs...)
}

// Held is what Hold saw.
type Held struct {
	Window    time.Duration
	Latencies *probe.Latencies // of the requests that were answered in the window
	Errors    int              // connections that broke
	Server    Stats            // at the end of the window, still under load
}

// Hold opens connections, each of which sends its next request as soon as the
// last is answered. When all have had an answer it watches them for window.
func (s *Server) Hold(connections int, window time.Duration) (Held, error) {
	clients := make([]*client, 0, connections)
	hangUp := sync.OnceFunc(func() {
		for _, c := range clients {
			c.close()
		}
	})
	defer hangUp()
	for range connections {
		c, err := dial(s.Addr)
		if err != nil {
			return Held{}, fmt.Errorf("opening connection %d of %d: %w", len(clients)+1, connections, err)
		}
		clients = append(clients, c)
	}

	var (
		script            = newScript(s.Addr, 1, false)
		latencies         = probe.NewLatencies()
		answered, stopped sync.WaitGroup
		watching          atomic.Bool
		broken            atomic.Int64
		wrong             atomic.Pointer[error]
	)
	answered.Add(connections)
	for _, c := range clients {
		stopped.Go(func() {
			err := c.exchange(script)
			answered.Done()
			for err == nil {
				sent := time.Now()
				if err = c.exchange(script); err == nil && watching.Load() {
					latencies.Record(time.Since(sent))
				}
			}
			broken.Add(1)
			if errors.Is(err, ErrWrongAnswer) {
				wrong.Store(&err)
			}
		})
	}
	answered.Wait()
	start := time.Now()
	watching.Store(true)
	time.Sleep(window)
	watching.Store(false)
	held := Held{Window: time.Since(start), Latencies: latencies, Errors: int(broken.Load())}

	var err error
	held.Server, err = s.Stats(true)
	hangUp()
	stopped.Wait()
	if wrong := wrong.Load(); wrong != nil {
		err = *wrong
	}
	return held, err
}
