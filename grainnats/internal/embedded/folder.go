package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/grain/grain/grainnats/internal/filestore"
)

const (
	lockFile    = "grain.lock"
	runningFile = "grain.running" // exists from Start until Close, so it outlasts a crash
	probeFile   = "grain.probe"
	damagedDir  = "grain.damaged"
)

// ErrDamaged is matched by the error of a store that has lost messages.
var ErrDamaged = errors.New("the store is damaged")

// A folder is a store that this process has locked.
type folder struct {
	dir      string
	prefixes []string // of the names of the streams to look after
	lock     *flock.Flock
}

// lockFolder keeps out a second server, which nats-server itself would let in
// to corrupt the store. The system drops the lock when the process dies.
func lockFolder(dir string, prefixes []string) (*folder, error) {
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
	return &folder{dir, prefixes, lock}, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) streamDir(name string) string {
	return filepath.Join(f.dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", name)
}

func (f *folder) looksAfter(stream string) bool {
	return slices.ContainsFunc(f.prefixes, func(prefix string) bool { return strings.HasPrefix(stream, prefix) })
}

// Salvage repairs the streams in dir whose names have one of the prefixes, even
// if messages are lost.
func Salvage(dir string, prefixes ...string) error {
	f, err := lockFolder(dir, prefixes)
	if err != nil {
		return err
	}
	if _, err = f.repair(true); err == nil {
		err = f.markRunning() // the next server must not trust its counts of deliveries
	}
	return errors.Join(err, f.lock.Unlock())
}

func (f *folder) markRunning() error { return os.WriteFile(f.path(runningFile), nil, 0o600) }

// repair readies the streams for a server. Unless acceptLoss is set, it changes
// nothing if any has lost a message. It reports whether the server may have
// forgotten deliveries, by a crash or by the repair.
func (f *folder) repair(acceptLoss bool) (forgetful bool, err error) {
	_, err = os.Stat(f.path(runningFile))
	crashed := !errors.Is(err, fs.ErrNotExist)
	entries, err := os.ReadDir(f.streamDir(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	reports := map[string]*filestore.Report{}
	var losses []string
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && f.looksAfter(name) {
			if reports[name], err = filestore.Check(f.streamDir(name), crashed); err != nil {
				return false, err
			}
			if reports[name].Lost > 0 {
				losses = append(losses, describeLoss(name, reports[name]))
			}
		}
	}
	if len(losses) > 0 && !acceptLoss {
		return false, fmt.Errorf("%w: %s; nothing was changed: restore a backup, or call grainnats.Salvage to go on with the rest",
			ErrDamaged, strings.Join(losses, ", "))
	}

	keep := filepath.Join(f.path(damagedDir), time.Now().UTC().Format("20060102-150405.000"))
	forgetful = crashed
	for name, r := range reports {
		if err := r.Repair(keep); err != nil {
			return false, fmt.Errorf("repair stream %s: %w", name, err)
		}
		if files := r.Damaged(); len(files) > 0 || r.Lost > 0 {
			forgetful = true
			slog.Warn("grainnats: repaired a damaged stream", "stream", name, "lost", r.Lost, "files", files, "copies", keep)
		}
	}
	return forgetful, nil
}

func describeLoss(stream string, r *filestore.Report) string {
	count, files := fmt.Sprint(r.Lost), "a file is cut short or missing"
	if !r.Exact {
		count = "up to " + count
	}
	if damaged := r.Damaged(); len(damaged) > 0 {
		files = strings.Join(damaged, ", ")
	}
	return fmt.Sprintf("stream %s has lost %s of its messages (%s)", stream, count, files)
}
