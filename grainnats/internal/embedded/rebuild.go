package embedded

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// Salvage rebuilds the damaged streams in dir, even if they have lost messages.
func Salvage(dir string, settings Settings) error {
	f, err := lockFolder(dir, settings)
	if err != nil {
		return err
	}
	return errors.Join(f.salvage(), f.lock.Unlock())
}

func (f *folder) salvage() error {
	suspects, err := f.surveyAll()
	if err != nil {
		return err
	}
	for _, s := range suspects {
		v, err := f.checkCopy(s)
		if err == nil && v.damaged {
			_, err = f.rebuild(s, v.omitted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rebuild replaces a stream with a backup of all that the server can read of it,
// and keeps the old folder. It returns the verdict on the old one.
func (f *folder) rebuild(s *suspect, omit string) (*verdict, error) {
	v, err := f.judgeCopy(s, omit, f.restoreFrom)
	if err == nil {
		slog.Warn("grainnats: rebuilt a damaged stream", "stream", s.name, "lost", v.lost, "copies", f.path(damagedDir))
		err = f.installRebuilt()
	}
	if err != nil {
		return nil, fmt.Errorf("rebuild stream %s: %w", s.name, err)
	}
	v.done, v.unwanted = nil, nil
	return v, nil
}

// restoreFrom has a second server restore the stream that from has, and moves that to rebuiltDir.
func (f *folder) restoreFrom(from *instance, v *verdict) error {
	name, dir := v.config.Name, f.path(scratchDir, "new")
	backup, err := os.Create(f.path(scratchDir, "backup"))
	if err != nil {
		return err
	}
	defer backup.Close()
	if err := from.backUp(server.JSApiStreamSnapshotRequest{NoConsumers: true}, name, backup); err != nil {
		return err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return err
	}
	to, err := f.startInstance(dir)
	if err != nil {
		return err
	}
	err = to.restore(v.contents, backup)
	to.stop()
	if err != nil {
		return err
	}
	if err := ledger.New(streamPath(dir, name, ledgerFile), v.ledger()).Close(); err != nil {
		return err
	}
	return move(streamPath(dir, name), f.path(rebuiltDir, name))
}

// installRebuilt puts the rebuilt streams in the place of the damaged ones. If
// a crash cuts it short, the next call does the rest.
func (f *folder) installRebuilt() error {
	streams, err := os.ReadDir(f.path(rebuiltDir))
	if err != nil {
		return ignoreMissing(err)
	}
	now := time.Now().UTC().Format("20060102-150405.000")
	for _, stream := range streams {
		name := stream.Name()
		if err := ignoreMissing(move(f.streamPath(name), f.path(damagedDir, now, name))); err != nil {
			return err
		}
		if err := move(f.path(rebuiltDir, name), f.streamPath(name)); err != nil {
			return err
		}
	}
	return os.Remove(f.path(rebuiltDir))
}

func move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return os.Rename(from, to)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
