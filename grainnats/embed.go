package grainnats

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	lockFile    = "grain.lock"
	runningFile = "grain.running" // exists from Embed until Close, so it outlasts a crash
)

// A Server is a NATS server with JetStream that runs inside this process.
type Server struct {
	conn  *nats.Conn
	close func() error
}

// Embed starts a server that keeps its data in dir, which it creates if need
// be. The server opens no port, and syncs each item to disk before it
// acknowledges it.
//
// One server at a time may use a folder: Embed fails at once if another, in
// this process or any other, has it.
func Embed(dir string) (*Server, error) {
	s, err := embed(dir)
	if err != nil {
		return nil, fmt.Errorf("grainnats: embed a server in %q: %w", dir, err)
	}
	return s, nil
}

func embed(dir string) (*Server, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	running := filepath.Join(dir, runningFile)
	srv, err := startServer(dir, running)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	conn, err := nats.Connect("", nats.InProcessServer(srv), nats.MaxReconnects(-1), nats.Timeout(leaderPatience))
	if err != nil {
		srv.stop()
		return nil, errors.Join(err, lock.Unlock())
	}
	return &Server{conn: conn, close: sync.OnceValue(func() error {
		conn.Close()
		srv.stop()
		return errors.Join(os.Remove(running), lock.Unlock())
	})}, nil
}

// Conn returns the server's connection, the same one each time. Close closes it.
func (s *Server) Conn() *nats.Conn { return s.conn }

// Close stops the server and frees its folder. Let calls of Work return first,
// or the items they were running will run again. Close may be called again.
func (s *Server) Close() error { return s.close() }

// lockFolder keeps out a second server, which nats-server itself would let in
// to corrupt the store. The system drops the lock when the process dies.
func lockFolder(dir string) (*flock.Flock, error) {
	if dir == "" {
		return nil, errors.New("no folder is named")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the folder: %w", err)
	case !locked:
		return nil, errors.New("the folder is locked: it is already in use by another server")
	}
	return lock, nil
}

// localServer is what an embedded server's connection dials.
type localServer struct {
	*server.Server
	crashed bool // the folder's previous user died without calling Close
}

func startServer(dir, running string) (localServer, error) {
	_, err := os.Stat(running)
	crashed := !errors.Is(err, fs.ErrNotExist)
	if err := os.WriteFile(running, nil, 0o600); err != nil {
		return localServer{}, err
	}
	ns, err := server.NewServer(&server.Options{
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
		DontListen: true,
		NoSigs:     true,
	})
	if err != nil {
		return localServer{}, err
	}
	srv := localServer{ns, crashed}
	var log fatalLog
	srv.SetLogger(&log, false, false)
	srv.Start() // with no port to listen on, this returns once the store is loaded
	if cause := log.cause.Load(); cause != nil {
		srv.stop()
		return localServer{}, errors.New(*cause)
	}
	return srv, nil
}

func (s localServer) stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

// recoveredFromCrash reports whether nc leads to an embedded server whose
// previous run ended in a crash.
func recoveredFromCrash(nc *nats.Conn) bool {
	srv, ok := nc.Opts.InProcessServer.(localServer)
	return ok && srv.crashed
}

// fatalLog keeps the reason that a server could not start, which Start only logs.
type fatalLog struct{ cause atomic.Pointer[string] }

func (l *fatalLog) Fatalf(format string, args ...any) {
	l.cause.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}
func (*fatalLog) Errorf(string, ...any)  {}
func (*fatalLog) Warnf(string, ...any)   {}
func (*fatalLog) Noticef(string, ...any) {}
func (*fatalLog) Debugf(string, ...any)  {}
func (*fatalLog) Tracef(string, ...any)  {}
