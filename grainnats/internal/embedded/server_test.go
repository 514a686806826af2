package embedded

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/grain/grain"
)

func start(t *testing.T) *Server {
	t.Helper()
	s, err := Start(filepath.Join(t.TempDir(), "new", "folder"), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestSyncsAndOpensNoPort(t *testing.T) {
	in := start(t).current.Load()
	if !in.JetStreamConfig().SyncAlways {
		t.Error("the server acknowledges before it syncs")
	}
	if addr := in.Addr(); addr != nil {
		t.Errorf("the server listens on %v", addr)
	}
}

func TestLimitFollowsTheDisk(t *testing.T) {
	s := start(t)
	if freeSpace(s.folder.dir) == 0 {
		t.Skip("free space is not known on this system")
	}
	if s.ReviewLimit(); s.Fault() != nil {
		t.Fatalf("a limit that fits the disk gave %v", s.Fault())
	}

	// As if it had started on a disk that was nearly full.
	small, err := server.NewServer(&server.Options{JetStream: true, JetStreamMaxStore: 1 << 20, StoreDir: t.TempDir(), DontListen: true, NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	small.Start()
	defer small.Shutdown()
	cramped := &Server{folder: s.folder}
	cramped.current.Store(&instance{Server: small, failed: make(chan struct{})})
	if cramped.ReviewLimit(); !errors.Is(cramped.Fault(), grain.ErrFull) {
		t.Errorf("fault = %v, want one that has the server replaced", cramped.Fault())
	}
}
