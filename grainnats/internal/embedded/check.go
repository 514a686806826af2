package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/grain/grain"
	"github.com/grain/grain/grainnats/internal/ledger"
)

// A verdict compares what a server can read of a stream with the stream's ledger.
type verdict struct {
	contents
	lost    uint64
	exact   bool // if not, some of the lost messages may have been finished
	damaged bool // the stream should be rebuilt, even if nothing is lost
	begun   ledger.Set
	omitted string // a file that kept the server from reading the others
}

// ledger returns the entry that the stream's next ledger starts from.
func (v *verdict) ledger() ledger.Entry {
	return ledger.Entry{
		Stored: v.readable,
		Gone:   ledger.UpTo(v.last).Minus(v.readable),
		Begun:  v.begun.And(v.readable),
		Blind:  removesByItself(v.config),
	}
}

// A suspect is a stream's folder before any server has touched it.
type suspect struct {
	name    string
	files   []string // deepest first, so the stream's settings come last
	size    uint64
	ledger  ledger.Entry
	crashed bool
	altered bool // some file was written after the ledger
}

func (f *folder) survey(stream string, crashed bool) (*suspect, error) {
	s := &suspect{name: stream, crashed: crashed, ledger: ledger.Read(f.streamPath(stream, ledgerFile))}
	var ledgerTime, newest time.Time
	err := fs.WalkDir(os.DirFS(f.streamPath(stream)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case path == ledgerFile:
			ledgerTime = info.ModTime()
		case path == olderLedgerFile: // an older release has used the stream since
			s.ledger.Blind = true
		case info.Size() > 0 && info.ModTime().After(newest):
			newest = info.ModTime()
		}
		s.files, s.size = append(s.files, path), s.size+uint64(info.Size())
		return nil
	})
	slices.SortStableFunc(s.files, func(a, b string) int { return cmp.Compare(strings.Count(b, "/"), strings.Count(a, "/")) })
	s.altered = newest.After(ledgerTime)
	return s, err
}

// checkCopy judges a copy of the stream, because a server cuts off or deletes what it cannot read.
func (f *folder) checkCopy(s *suspect) (*verdict, error) {
	v, err := f.judgeCopy(s, "", nil)
	unreadable := func() bool { return errors.Is(err, errUnreadable) && !errors.Is(err, grain.ErrFull) }
	// One damaged file, such as a compressed one, can make the server give up on the whole stream.
	for i := 0; unreadable() && i < len(s.files); i++ {
		v, err = f.judgeCopy(s, s.files[i], nil)
	}
	if unreadable() {
		return nil, fmt.Errorf("%w: %w; restore a backup; nothing was changed", ErrDamaged, err)
	}
	return v, err
}

// judgeCopy starts a server on a copy that lacks the file omit, if that is set.
// It calls then, if that is set, before it stops the server.
func (f *folder) judgeCopy(s *suspect, omit string, then func(*instance, *verdict) error) (*verdict, error) {
	dir := f.path(scratchDir, "copy")
	defer os.RemoveAll(f.path(scratchDir))
	err := errors.Join(os.RemoveAll(f.path(scratchDir)), os.CopyFS(streamPath(dir, s.name), os.DirFS(f.streamPath(s.name))))
	if err == nil && omit != "" {
		err = os.Remove(filepath.Join(streamPath(dir, s.name), omit))
	}
	if err != nil {
		return nil, fmt.Errorf("copy stream %s: %w", s.name, markFull(err))
	}
	in, err := f.startInstance(dir)
	if err != nil {
		return nil, err
	}
	defer in.stop()
	v, err := f.judge(in, s, omit)
	if err == nil && then != nil {
		err = then(in, v)
	}
	return v, err
}

// judge has a server that has just started read the stream.
func (f *folder) judge(in *instance, s *suspect, omitted string) (*verdict, error) {
	v := &verdict{begun: s.ledger.Begun, omitted: omitted}
	stream, err := in.js.Stream(context.Background(), s.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		// Its settings are damaged. A new stream of that name takes over its messages.
		settings, _ := f.settings(s.name)
		stream, err = in.js.CreateStream(context.Background(), settings)
		v.damaged = true
	}
	if answer, ok := errors.AsType[*jetstream.APIError](err); ok && answer.ErrorCode == jetstream.ErrorCode(server.JSStreamOfflineReasonErrF) {
		err = fmt.Errorf("%w: %w", errUnreadable, err)
	}
	if err == nil {
		v.contents, err = in.read(stream)
	}
	if err != nil {
		return nil, fmt.Errorf("read stream %s: %w", s.name, cmp.Or(in.err(), err))
	}

	var unreadable uint64
	if !removesByItself(v.config) {
		unreadable = v.counted - min(v.counted, v.readable.Len())
	}
	// After a crash the server warns of healthy files too.
	_, warned := in.warned.Load(s.name)
	broken := omitted != "" || warned && !s.crashed
	noConsumer := v.config.Retention == jetstream.WorkQueuePolicy && v.last > 0 && len(v.consumers) == 0
	v.damaged = v.damaged || broken || unreadable > 0 || noConsumer

	expected := s.ledger.Expected()
	// If another server has worked on the files and left them in order, the ledger is out of date.
	outdated := s.altered && !s.crashed && !v.damaged && expected.Minus(ledger.UpTo(v.last)) == nil
	switch {
	case !s.ledger.Blind && !outdated:
		v.lost, v.exact = expected.Minus(v.readable).Len(), true
	case broken:
		v.lost = ledger.UpTo(v.last).Minus(v.done).Minus(v.readable).Len()
	default:
		v.lost, v.exact = unreadable, true
	}
	v.damaged = v.damaged || v.lost > 0

	// A crash in the middle of an acknowledgement leaves a finished item in the stream.
	finished := v.readable.And(v.done).And(s.ledger.Gone)
	v.unwanted.AddAll(finished)
	v.readable = v.readable.Minus(finished)
	return v, nil
}

// lossError returns nil if none of the streams has lost a message.
func lossError(verdicts []*verdict) error {
	var losses []string
	for _, v := range verdicts {
		if v != nil && v.lost > 0 {
			count := fmt.Sprint(v.lost)
			if !v.exact {
				count = "up to " + count
			}
			losses = append(losses, fmt.Sprintf("stream %s has lost %s of its messages", v.config.Name, count))
		}
	}
	if len(losses) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s; restore a backup, or call grainnats.Salvage to go on with the rest", ErrDamaged, strings.Join(losses, ", "))
}
