package embedded

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
)

// An instance is one run of nats-server.
type instance struct {
	*server.Server
	fault  atomic.Pointer[error] // why it must be replaced
	failed chan struct{}         // closed once it has a fault
}

func (f *folder) startInstance() (*instance, error) {
	ns, err := server.NewServer(&server.Options{
		JetStream:  true,
		StoreDir:   f.dir,
		SyncAlways: true,
		DontListen: true,
		NoSigs:     true,
	})
	if err != nil {
		return nil, err
	}
	in := &instance{Server: ns, failed: make(chan struct{})}
	ns.SetLogger(logger{in, f}, false, false)
	ns.Start() // with no port to listen on, this returns once the store is loaded
	if err := in.err(); err != nil {
		in.stop()
		return nil, err
	}
	return in, nil
}

func (in *instance) stop() {
	in.Shutdown()
	in.WaitForShutdown()
}

func (in *instance) fail(cause error) {
	if in.fault.CompareAndSwap(nil, &cause) {
		close(in.failed)
	}
}

func (in *instance) err() error {
	if err := in.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// A logger passes the server's warnings and errors to slog, and picks out its
// faults. The log is the only place that has them: a server that cannot start
// returns no error, and one that cannot write does not answer.
type logger struct {
	in     *instance
	folder *folder
}

func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	l.in.fail(fmt.Errorf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	slog.Error("grainnats: embedded server: "+strings.TrimSpace(fmt.Sprintf(format, args...)), "dir", l.folder.dir)
	l.notice(format, args)
}

func (l logger) Warnf(format string, args ...any) {
	slog.Warn("grainnats: embedded server: "+strings.TrimSpace(fmt.Sprintf(format, args...)), "dir", l.folder.dir)
	l.notice(format, args)
}

func (logger) Noticef(string, ...any) {}
func (logger) Debugf(string, ...any)  {}
func (logger) Tracef(string, ...any)  {}

func (l logger) notice(format string, args []any) {
	if len(args) == 0 {
		return
	}
	cause, ok := args[len(args)-1].(error)
	switch format = strings.ToLower(format); {
	case !ok:
	case strings.Contains(format, "critical write error"), strings.Contains(format, "disabling jetstream"):
		l.in.fail(unwritable(cause))
	case strings.Contains(format, "error recreating stream"): // it would go on without it
		if name, _ := args[0].(string); l.folder.looksAfter(name) {
			l.in.fail(fmt.Errorf("load stream %s: %w", name, cause))
		}
	}
}
