package grainnats

import (
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/grain/grain/grainnats/internal/embedded"
)

var errNoFolder = errors.New("no folder is named")

// A Server is a NATS server with JetStream that runs inside this process.
type Server struct {
	conn  *nats.Conn
	close func() error
}

// Embed starts a server that keeps its data in dir, which it creates if need
// be. The server opens no port, and syncs each item to disk before it
// acknowledges it. Its warnings and errors go to slog.Default.
//
// One server at a time may use a folder, until Close or the end of its process:
// Embed fails at once if another, in this process or any other, has it.
//
// Embed first reads every queue in the folder. If one has lost items, it changes
// nothing and returns an error that matches [ErrDamaged]; see [Salvage].
//
// While the disk cannot be written, calls fail with its error. The server
// recovers by itself once it can.
func Embed(dir string) (*Server, error) {
	s, err := embed(dir)
	if err != nil {
		return nil, fmt.Errorf("grainnats: embed a server in %q: %w", dir, err)
	}
	return s, nil
}

func embed(dir string) (*Server, error) {
	if dir == "" {
		return nil, errNoFolder
	}
	srv, err := embedded.Start(dir, defaultSettings)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect("", nats.InProcessServer(srv), nats.Timeout(leaderPatience),
		nats.MaxReconnects(-1), nats.ReconnectWait(retryPause), nats.ReconnectJitter(0, 0))
	if err != nil {
		return nil, errors.Join(err, srv.Close())
	}
	return &Server{conn: conn, close: sync.OnceValue(func() error {
		conn.Close()
		return srv.Close()
	})}, nil
}

// Conn returns the server's connection, the same one each time. Close closes it.
func (s *Server) Conn() *nats.Conn { return s.conn }

// Close stops the server and frees its folder. Let calls of Work return first,
// or the items they were running will run again. Close may be called again.
func (s *Server) Close() error { return s.close() }

// Salvage gives up the items that [Embed] has reported as lost, so that it opens
// dir again with all the others. It first copies the damaged files to the folder
// grain.damaged in dir. No server may be using dir.
func Salvage(dir string) error {
	err := errNoFolder
	if dir != "" {
		err = embedded.Salvage(dir, defaultSettings)
	}
	if err != nil {
		return fmt.Errorf("grainnats: salvage %q: %w", dir, err)
	}
	return nil
}
