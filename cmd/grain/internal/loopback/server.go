// Package loopback runs the lab's HTTP servers, each in a process of its own on
// a loopback port that the system picks, and puts load on them.
package loopback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/grain/grain/cmd/grain/internal/child"
	"github.com/grain/grain/cmd/grain/internal/probe"
)

// Command is the hidden subcommand that must pass its argument to Serve.
const Command = "lab-server"

// Body is what every server answers.
const Body = "Hello, world!\n"

// A Kind is an HTTP implementation.
type Kind string

// The kinds of server.
const (
	NetHTTP  Kind = "nethttp"
	FastHTTP Kind = "fasthttp"
	Small    Kind = "small" // the lab's own, which has Switches
)

// A Spec describes a server.
type Spec struct {
	Kind     Kind
	Procs    int           // its GOMAXPROCS
	Delay    time.Duration // how long the handler sleeps
	Switches Switches
}

// Stats are a server's figures so far.
type Stats struct {
	CPU            time.Duration
	Objects, Bytes uint64  // allocated
	PeakGoroutines float64 // seen by a handler
	Memory         probe.Memory
}

// A query asks a server for its Stats.
type query struct{ Collect bool }

// A Server is a running server process.
type Server struct {
	Addr string // host:port

	cmd     *exec.Cmd
	stop    context.CancelFunc
	queries io.Writer
	answers *json.Decoder
}

// Start starts a server and waits until it listens. It ends at Close, or with
// this process.
func Start(spec Spec) (*Server, error) {
	arg, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{stop: stop}
	if err := s.launch(ctx, string(arg)); err != nil {
		s.Close()
		return nil, fmt.Errorf("starting the %s server: %w", spec.Kind, err)
	}
	return s, nil
}

func (s *Server) launch(ctx context.Context, arg string) error {
	cmd, stdin, err := child.Self(ctx, Command, arg)
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.queries, s.answers = cmd, stdin, json.NewDecoder(stdout)
	return s.answers.Decode(&s.Addr)
}

// Stats asks the server for its figures. With collect it first runs the
// collector, which makes Memory.LiveHeap current.
func (s *Server) Stats(collect bool) (Stats, error) {
	var stats Stats
	if err := errors.Join(json.NewEncoder(s.queries).Encode(query{collect}), s.answers.Decode(&stats)); err != nil {
		return stats, fmt.Errorf("the server stopped answering: %w", err)
	}
	return stats, nil
}

// Close ends the server's process and waits for it.
func (s *Server) Close() {
	s.stop()
	if s.cmd != nil {
		_ = s.cmd.Wait() // it reports the kill
	}
}
