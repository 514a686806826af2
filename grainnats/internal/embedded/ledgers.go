package embedded

import (
	"errors"
	"hash/crc32"
	"os"
	"sync"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// ledgers are those of the queues' streams in a folder.
type ledgers struct {
	folder *folder

	mu       sync.Mutex
	byStream map[string]*ledger.Ledger

	replacing [64]sync.Mutex // by the hash of a subject
}

// of returns nil for a stream that has no ledger.
func (ls *ledgers) of(stream string) *ledger.Ledger {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byStream[stream]
}

// reset starts a stream's ledger over, from what the stream is known to hold.
func (ls *ledgers) reset(stream string, e ledger.Entry) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if old := ls.byStream[stream]; old != nil {
		_ = old.Close() // it is replaced
	}
	ls.byStream[stream] = ledger.New(ls.folder.streamPath(stream, ledgerFile), e)
	_ = os.Remove(ls.folder.streamPath(stream, olderLedgerFile))
}

// create gives a stream that is about to be made a ledger, unless it has one.
// The file is written with the first entry after that.
func (ls *ledgers) create(stream string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byStream[stream] == nil && ls.folder.looksAfter(stream) {
		ls.byStream[stream] = ledger.New(ls.folder.streamPath(stream, ledgerFile), ledger.Entry{})
	}
}

// drop ends the ledger of a stream that is about to be deleted.
func (ls *ledgers) drop(stream string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byStream[stream]; l != nil {
		l.Note(ledger.Entry{Blind: true})
		_ = l.Close() // if that fails there is no file, which is blind too
		delete(ls.byStream, stream)
	}
}

func (ls *ledgers) close() (err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for stream, l := range ls.byStream {
		l.Note(ledger.Entry{Seal: ls.folder.seal(stream)})
		err = errors.Join(err, ignoreMissing(l.Close()))
	}
	return err
}

// Stored notes that the server has acknowledged these messages of a stream.
func (s *Server) Stored(stream string, seqs ...uint64) {
	if l := s.ledgers.of(stream); l != nil {
		l.Note(ledger.Entry{Stored: ledger.Of(seqs...)})
	}
}

// Begin notes that a worker starts on a message, and reports whether one has
// before. The server cannot tell: a crash makes it forget its latest deliveries.
func (s *Server) Begin(stream string, seq uint64) (again bool) {
	l := s.ledgers.of(stream)
	return l != nil && l.Begin(seq)
}

// Replace is for a stream that keeps one message for each subject. It calls
// find for the number of the present one, or 0, and then write to replace that.
func (s *Server) Replace(stream, subject string, find func() (uint64, error), write func() error) error {
	mu := &s.ledgers.replacing[crc32.ChecksumIEEE([]byte(subject))%uint32(len(s.ledgers.replacing))]
	mu.Lock()
	defer mu.Unlock()
	old, err := find()
	if err != nil {
		return err
	}
	if l := s.ledgers.of(stream); l != nil && old != 0 {
		l.Note(ledger.Entry{Gone: ledger.Of(old)})
		l.Sync()
	}
	return write()
}
