package grainnats

import (
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/grain/grain/grainnats/internal/embedded"
)

// A Server is a NATS server with JetStream that runs inside this process.
type Server struct {
	conn  *nats.Conn
	close func() error
}

// Embed starts a server that keeps its data in dir, which it creates if need
// be. The server opens no port, and syncs each item to disk before it
// acknowledges it. Its warnings and errors go to slog.Default.
//
// Embed fails at once if another server, in any process, is using dir. It then
// reads every queue in dir. If one has lost items, Embed changes nothing and
// returns an error that matches [ErrDamaged]; see [Salvage].
//
// While the disk cannot be written, calls on a queue return the disk's error.
// The server recovers by itself afterwards.
func Embed(dir string) (*Server, error) {
	srv, err := embedded.Start(dir, defaultSettings)
	if err != nil {
		return nil, fmt.Errorf("grainnats: embed a server in %q: %w", dir, err)
	}
	conn, err := nats.Connect("", nats.InProcessServer(srv), nats.Timeout(leaderPatience),
		nats.MaxReconnects(-1), nats.ReconnectWait(retryPause), nats.ReconnectJitter(0, 0))
	if err != nil {
		return nil, fmt.Errorf("grainnats: connect to the server in %q: %w", dir, errors.Join(err, srv.Close()))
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

// Salvage gives up the items that [Embed] has reported as lost, so that Embed
// opens dir again with all the others. It keeps the files of each damaged stream
// in the folder grain.damaged in dir. No server may be using dir.
func Salvage(dir string) error {
	if err := embedded.Salvage(dir, defaultSettings); err != nil {
		return fmt.Errorf("grainnats: salvage %q: %w", dir, err)
	}
	return nil
}
