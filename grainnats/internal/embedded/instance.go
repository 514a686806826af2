package embedded

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// patience is how long a server in this process may take to answer, as when it reads a large file.
const patience = 5 * time.Minute

// An instance is one run of nats-server.
type instance struct {
	*server.Server
	js     jetstream.JetStream   // on a connection of its own, which has no tap
	warned sync.Map              // has the names of the streams whose files it found fault with
	fault  atomic.Pointer[error] // why it must be replaced
	failed chan struct{}         // closed once it has a fault
}

// startInstance starts a server on the folder or, for a check, on another dir.
func (f *folder) startInstance(dir string) (*instance, error) {
	options := &server.Options{JetStream: true, StoreDir: dir, SyncAlways: true, DontListen: true, NoSigs: true}
	log := slog.Default().With("dir", dir)
	if dir != f.dir {
		options.JetStreamMaxStore = math.MaxInt64 / 2 // the default depends on the room that the copy has left
		log = slog.New(slog.DiscardHandler)
	}
	ns, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	in := &instance{Server: ns, failed: make(chan struct{})}
	ns.SetLogger(logger{in, f, log}, false, false)
	ns.Start() // with no port to listen on, this returns once the store is loaded
	var nc *nats.Conn
	if err = in.err(); err == nil {
		nc, err = nats.Connect("", nats.InProcessServer(ns), nats.Timeout(patience), nats.NoReconnect())
	}
	if err == nil {
		in.js, err = jetstream.New(nc, jetstream.WithDefaultTimeout(patience))
	}
	if err != nil {
		in.stop()
		return nil, err
	}
	return in, nil
}

func (in *instance) stop() {
	if in.js != nil {
		in.js.Conn().Close()
	}
	in.Shutdown()
	in.WaitForShutdown()
}

func (in *instance) fail(cause error) {
	if in.fault.CompareAndSwap(nil, &cause) {
		close(in.failed)
	}
}

func (in *instance) err() error { return *cmp.Or(in.fault.Load(), new(error)) }

// A logger passes the server's warnings and errors to slog, and picks out its
// faults. The log is the only place that has them: a server that cannot start
// returns no error, and one that cannot write does not answer.
type logger struct {
	in     *instance
	folder *folder
	log    *slog.Logger
}

func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	l.in.fail(markFull(fmt.Errorf(format, args...)))
}

func (l logger) Errorf(format string, args ...any) { l.notice(slog.LevelError, format, args) }
func (l logger) Warnf(format string, args ...any)  { l.notice(slog.LevelWarn, format, args) }
func (logger) Noticef(string, ...any)              {}
func (logger) Debugf(string, ...any)               {}
func (logger) Tracef(string, ...any)               {}

var fileWarning = regexp.MustCompile(`^Filestore \[(\S+)\] .*([Ss]tream state|corrupt)`)

func (l logger) notice(level slog.Level, format string, args []any) {
	l.log.Log(context.Background(), level, "grainnats: embedded server: "+strings.TrimSpace(fmt.Sprintf(format, args...)))
	if match := fileWarning.FindStringSubmatch(format); match != nil {
		l.in.warned.Store(match[1], true)
	}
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
			l.in.fail(markFull(fmt.Errorf("stream %s: %w: %w", name, errUnreadable, cause)))
		}
	}
}
