package embedded

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain/grainnats/internal/ledger"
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

	// The server writes this file of a stream when it stops, and can do without it.
	indexFile = "msgs/index.db"
)

// ErrDamaged is matched by the error of a store that has lost messages.
var ErrDamaged = errors.New("the store is damaged")

// Settings returns those that a new stream of this name has, or the zero value if it is not a queue's.
type Settings func(stream string) jetstream.StreamConfig

// A folder is a store that this process has locked.
type folder struct {
	dir      string
	settings Settings
	lock     *flock.Flock
}

// lockFolder keeps out a second server, which nats-server itself would let in
// to corrupt the store. The system drops the lock when the process dies.
func lockFolder(dir string, settings Settings) (*folder, error) {
	if dir == "" {
		return nil, errors.New("no folder is named")
	}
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

func (f *folder) looksAfter(stream string) bool { return f.settings(stream).Name != "" }

// A suspect is a stream's folder before any server has touched it.
type suspect struct {
	name    string
	files   []string // the stream's settings come last
	size    uint64
	ledger  ledger.Entry
	crashed bool
}

// survey returns the streams that belong to queues.
func (f *folder) survey() (suspects []*suspect, err error) {
	if err := f.installRebuilt(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(f.streamPath())
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || !f.looksAfter(name) {
			continue
		}
		s := &suspect{name: name, crashed: exists(f.path(runningFile)), ledger: ledger.Read(f.streamPath(name, ledgerFile))}
		// The ledger is out of date if another server, or an older release, has used the stream since.
		seal := f.seal(name)
		unsealed := !s.crashed && seal != 0 && s.ledger.Seal != 0 && seal != s.ledger.Seal
		s.ledger.Blind = s.ledger.Blind || unsealed || exists(f.streamPath(name, olderLedgerFile))
		for _, pattern := range []string{"*/*/*", "*/*", "*"} {
			files, _ := fs.Glob(os.DirFS(f.streamPath(name)), pattern) // the pattern is valid
			for _, file := range files {
				if info, err := os.Stat(f.streamPath(name, file)); err == nil && !info.IsDir() {
					s.files, s.size = append(s.files, file), s.size+uint64(info.Size())
				}
			}
		}
		suspects = append(suspects, s)
	}
	return suspects, ignoreMissing(err)
}

// seal returns a checksum that changes when a server has changed the stream and stopped, or 0.
func (f *folder) seal(stream string) uint32 {
	index, _ := os.ReadFile(f.streamPath(stream, indexFile))
	return crc32.ChecksumIEEE(index)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
