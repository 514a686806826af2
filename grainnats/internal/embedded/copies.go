package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats/internal/ledger"
)

// Salvage rebuilds the damaged streams in dir, even if they have lost messages.
func Salvage(dir string, settings Settings) error {
	f, err := lockFolder(dir, settings)
	if err != nil {
		return err
	}
	return errors.Join(f.checkCopies(true), f.lock.Unlock())
}

// checkCopies judges a copy of each stream, because a server cuts off or deletes
// what it cannot read. It rebuilds the damaged streams, unless that would hide a loss.
// A full disk must not keep out the workers that can empty it, so unless it is to
// salvage, it skips a stream that there is no room to copy.
func (f *folder) checkCopies(salvage bool) error {
	suspects, err := f.survey()
	if err != nil {
		return err
	}
	var verdicts []*verdict
	for _, s := range suspects {
		if free := freeSpace(f.dir); !salvage && free > 0 && free < 2*s.size {
			continue
		}
		v, err := f.checkCopy(s, "", salvage)
		unreadable := func() bool { return errors.Is(err, errUnreadable) && !errors.Is(err, grain.ErrFull) }
		// One damaged file, such as a compressed one, can make the server give up on the whole stream.
		for i := 0; unreadable() && i < len(s.files); i++ {
			v, err = f.checkCopy(s, s.files[i], salvage)
		}
		switch {
		case err == nil:
			verdicts = append(verdicts, v)
		case unreadable():
			return fmt.Errorf("%w: %w; restore a backup", ErrDamaged, err)
		case salvage || !errors.Is(markFull(err), grain.ErrFull):
			return markFull(err)
		}
	}
	if err := lossError(verdicts...); err != nil && !salvage {
		return errors.Join(fmt.Errorf("%w; nothing was changed", err), os.RemoveAll(f.path(rebuiltDir)))
	}
	return f.installRebuilt()
}

// checkCopy judges a copy that lacks the file omit, if that is set. It leaves a
// rebuilt stream in rebuiltDir if one is called for.
func (f *folder) checkCopy(s *suspect, omit string, salvage bool) (*verdict, error) {
	dir := f.path(scratchDir, "copy")
	defer os.RemoveAll(f.path(scratchDir))
	err := errors.Join(os.RemoveAll(f.path(scratchDir)), os.CopyFS(streamPath(dir, s.name), os.DirFS(f.streamPath(s.name))))
	if err == nil && omit != "" {
		err = os.Remove(streamPath(dir, s.name, omit))
	}
	// With its index the server believes a record's number before its checksum, and a damaged
	// number can make it use up all memory. But without a ledger, only the index knows what is missing.
	if err == nil && !s.ledger.Blind {
		err = ignoreMissing(os.Remove(streamPath(dir, s.name, indexFile)))
	}
	if err != nil {
		return nil, fmt.Errorf("copy stream %s: %w", s.name, err)
	}
	in, err := f.startInstance(dir)
	if err != nil {
		return nil, err
	}
	defer in.stop()
	v, err := f.judge(in, s, omit != "")
	if err == nil && v.damaged && (v.lost == 0 || salvage) {
		err = f.rebuild(in, v)
	}
	return v, err
}

// rebuild has a second server restore a backup of all that the first can read.
// The messages keep their numbers and times, and the consumers start over.
func (f *folder) rebuild(from *instance, v *verdict) error {
	dir := f.path(scratchDir, "new")
	to, err := f.startInstance(dir)
	if err != nil {
		return err
	}
	err = from.backUp(v.name, false, func(config *server.StreamConfig, backup io.Reader) error {
		_, err := to.GlobalAccount().RestoreStreamV2(config, backup)
		return err
	})
	for _, consumer := range v.consumers {
		_, failed := to.js.CreateConsumer(context.Background(), v.name, consumer)
		err = errors.Join(err, failed)
	}
	err = errors.Join(err, to.mend(v))
	to.stop()
	if err = errors.Join(err, ledger.New(streamPath(dir, v.name, ledgerFile), v.next).Close(ledger.Entry{})); err != nil {
		return fmt.Errorf("rebuild stream %s: %w", v.name, err)
	}
	return move(streamPath(dir, v.name), f.path(rebuiltDir, v.name))
}

// installRebuilt puts the rebuilt streams in the place of the damaged ones, and
// keeps those. If a crash cuts it short, the next call does the rest.
func (f *folder) installRebuilt() error {
	streams, err := os.ReadDir(f.path(rebuiltDir))
	kept := f.path(damagedDir, time.Now().UTC().Format("20060102-150405.000"))
	for _, stream := range streams {
		name := stream.Name()
		if err := ignoreMissing(move(f.streamPath(name), filepath.Join(kept, name))); err != nil {
			return err
		}
		if err := move(f.path(rebuiltDir, name), f.streamPath(name)); err != nil {
			return err
		}
		slog.Warn("grainnats: rebuilt a damaged stream", "stream", name, "copies", kept)
	}
	return errors.Join(ignoreMissing(err), os.RemoveAll(f.path(rebuiltDir)))
}

func move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return os.Rename(from, to)
}
