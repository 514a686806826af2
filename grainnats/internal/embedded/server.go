// Package embedded runs a nats-server in this process, and keeps it running.
//
// After one failed write a nats-server stores nothing more, even when the disk
// has room again. So a [Server] replaces it with a new one on the same folder,
// and the client reconnects as after any outage.
//
// A nats-server also drops what it cannot read, mostly without a word. So each
// stream has a ledger of what it must hold. Before it starts, a Server has
// nats-server read a copy of the stream, and compares that with the ledger.
// It never reads or writes the format of the server's files itself.
package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats/internal/ledger"
)

const (
	// This leaves the calls that met a fault the time to see it.
	firstRestartPause   = 250 * time.Millisecond
	longestRestartPause = 4 * time.Second
)

// A Server is what an in-process connection dials.
type Server struct {
	folder  *folder
	current atomic.Pointer[instance]
	closing chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	ledgers map[string]*ledger.Ledger // by stream

	probing   sync.Mutex
	lastFault error // until a probe has found room for a new message
}

// Start locks dir, checks the queues' streams in it, and starts a server there.
func Start(dir string, settings Settings) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil && dir != "" { // lockFolder has a clearer error for that
		return nil, err
	}
	f, err := lockFolder(dir, settings)
	if err != nil {
		return nil, err
	}
	s := &Server{folder: f, closing: make(chan struct{}), stopped: make(chan struct{}), ledgers: map[string]*ledger.Ledger{}}
	if err = f.checkCopies(false); err == nil {
		err = s.start()
	}
	if err != nil {
		return nil, errors.Join(err, s.closeLedgers(), f.lock.Unlock())
	}
	// This goroutine also keeps the lock's file from the garbage collector,
	// which would close it, whatever the program lets go of.
	go s.supervise()
	return s, nil
}

// start starts a server on the folder itself.
func (s *Server) start() error {
	suspects, err := s.folder.survey()
	if err = errors.Join(err, os.WriteFile(s.folder.path(runningFile), nil, 0o600)); err != nil {
		return err
	}
	in, err := s.folder.startInstance(s.folder.dir)
	if err != nil {
		return err
	}
	// Each stream gets a new ledger of what it holds, unless that would hide a loss.
	for _, suspect := range suspects {
		v, err := s.folder.judge(in, suspect, false)
		if err == nil {
			err = lossError(v)
		}
		if err == nil {
			err = in.mend(v)
		}
		if err != nil {
			in.stop()
			return err
		}
		s.resetLedger(v.name, &v.next)
	}
	s.current.Store(in)
	return nil
}

// Close stops the server and frees its folder. Call it once.
func (s *Server) Close() (err error) {
	close(s.closing)
	<-s.stopped
	s.current.Load().stop()
	if s.closeLedgers() == nil && s.Fault() == nil { // or else what it has saved is no better than after a crash
		err = os.Remove(s.folder.path(runningFile))
	}
	return errors.Join(err, s.folder.lock.Unlock())
}

func (s *Server) supervise() {
	defer close(s.stopped)
	for {
		in := s.current.Load()
		select {
		case <-in.failed:
		case <-s.closing:
			return
		}
		for pause := firstRestartPause; s.current.Load() == in; {
			select {
			case <-time.After(pause):
			case <-s.closing:
				return
			}
			if !s.prepareRestart(in) {
				continue
			}
			slog.Warn("grainnats: restarting the embedded server", "dir", s.folder.dir, "cause", in.err())
			in.stop()
			if err := s.start(); err != nil {
				slog.Error("grainnats: the embedded server cannot restart", "dir", s.folder.dir, "cause", err)
				in.fault.Store(new(unwritable(err)))
			}
			pause = min(2*pause, longestRestartPause)
		}
	}
}

// prepareRestart reports whether a new server could write. Until then the old
// one stays, as it still answers questions.
func (s *Server) prepareRestart(old *instance) bool {
	s.probing.Lock()
	defer s.probing.Unlock()
	s.lastFault = old.err()
	err := s.folder.probe(restartRoom, s.lastFault)
	if errors.Is(err, grain.ErrFull) && !errors.Is(s.lastFault, grain.ErrFull) {
		old.fault.Store(&err) // some of the server's messages leave out the cause
	}
	return err == nil
}

// InProcessConn connects to the server that runs now.
func (s *Server) InProcessConn() (net.Conn, error) {
	conn, err := s.current.Load().InProcessConn()
	if err != nil {
		return nil, err
	}
	return &tap{Conn: conn, server: s}, nil
}

// Fault returns why the server stores nothing at present, or nil.
func (s *Server) Fault() error { return s.current.Load().err() }

// Admit returns an error if n bytes of new messages should not be sent. On a
// disk that is still full they would bring the server down again, and with it
// the workers that can make room.
func (s *Server) Admit(n int) error {
	s.probing.Lock()
	defer s.probing.Unlock()
	err := s.Fault()
	if err == nil && s.lastFault != nil {
		if err = s.folder.probe(n+spareRoom, s.lastFault); err == nil {
			s.lastFault = nil
		}
	}
	return err
}

// Probe returns why the disk cannot be written, or nil if it can.
func (s *Server) Probe() error {
	s.probing.Lock()
	defer s.probing.Unlock()
	return s.folder.probe(restartRoom, nil)
}

// ReviewLimit follows a refusal by the server's limit on storage. A server sets
// that when it starts, to three quarters of the room that it could have, so it
// is replaced if there is clearly more room by now.
func (s *Server) ReviewLimit() {
	in := s.current.Load()
	info, err := in.Jsz(nil)
	if err != nil || info.Disabled {
		return
	}
	limit := (freeSpace(s.folder.dir) + info.Store) / 4 * 3
	if limit > max(uint64(info.Config.MaxStore), info.Store)/8*9 {
		in.fail(fmt.Errorf("%w: the embedded server is raising its limit on storage to %d bytes", grain.ErrFull, limit))
	}
}
