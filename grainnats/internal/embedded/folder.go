package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	lockFile    = "grain.lock"
	runningFile = "grain.running" // exists from Start until Close, so it outlasts a crash
	probeFile   = "grain.probe"
	scratchDir  = "grain.scratch"
	rebuiltDir  = "grain.rebuilt"
	damagedDir  = "grain.damaged"

	// These lie in a stream's folder, so they are deleted or restored with the stream.
	ledgerFile      = "grain.ledger"
	olderLedgerFile = "grain.stored"
)

// ErrDamaged is matched by the error of a store that has lost messages.
var ErrDamaged = errors.New("the store is damaged")

// Settings returns those that a new stream of this name has, or false if it is not a queue's.
type Settings func(stream string) (jetstream.StreamConfig, bool)

// A folder is a store that this process has locked.
type folder struct {
	dir      string
	settings Settings
	lock     *flock.Flock
}

// lockFolder keeps out a second server, which nats-server itself would let in
// to corrupt the store. The system drops the lock when the process dies.
func lockFolder(dir string, settings Settings) (*folder, error) {
	dir, err := filepath.Abs(dir) // the program may change its working folder
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the folder: %w", err)
	case !locked:
		return nil, errors.New("the folder is locked: it is already in use by another server")
	}
	return &folder{dir, settings, lock}, nil
}

func (f *folder) path(names ...string) string { return filepath.Join(f.dir, filepath.Join(names...)) }

func (f *folder) streamPath(names ...string) string { return streamPath(f.dir, names...) }

// streamPath returns a path under the folder of streams of a server that stores in dir.
func streamPath(dir string, names ...string) string {
	return filepath.Join(dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", filepath.Join(names...))
}

func (f *folder) looksAfter(stream string) bool {
	_, ok := f.settings(stream)
	return ok
}

// surveyAll returns the streams that belong to queues.
func (f *folder) surveyAll() (suspects []*suspect, err error) {
	if err := f.installRebuilt(); err != nil {
		return nil, err
	}
	_, err = os.Stat(f.path(runningFile))
	crashed := !errors.Is(err, fs.ErrNotExist)
	entries, err := os.ReadDir(f.streamPath())
	for _, entry := range entries {
		if entry.IsDir() && f.looksAfter(entry.Name()) {
			s, err := f.survey(entry.Name(), crashed)
			if err != nil {
				return nil, err
			}
			suspects = append(suspects, s)
		}
	}
	return suspects, ignoreMissing(err)
}
