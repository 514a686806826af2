package embedded

import (
	"errors"
	"os"

	"github.com/grain/grain/grainnats/internal/ledger"
)

// Ledger returns the ledger of a queue's stream. A stream that has none yet was made since the start.
func (s *Server) Ledger(stream string) *ledger.Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledgers[stream] == nil {
		s.ledgers[stream] = ledger.New(s.folder.streamPath(stream, ledgerFile), ledger.Entry{})
	}
	return s.ledgers[stream]
}

// resetLedger starts a stream's ledger over from e, or ends it if e is nil.
func (s *Server) resetLedger(stream string, e *ledger.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.ledgers[stream]; old != nil {
		_ = old.Close(ledger.Entry{Blind: e == nil}) // if that fails there is no file, which is blind too
	}
	if delete(s.ledgers, stream); e != nil {
		s.ledgers[stream] = ledger.New(s.folder.streamPath(stream, ledgerFile), *e)
		_ = os.Remove(s.folder.streamPath(stream, olderLedgerFile))
	}
}

func (s *Server) closeLedgers() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for stream, l := range s.ledgers {
		err = errors.Join(err, ignoreMissing(l.Close(ledger.Entry{Seal: s.folder.seal(stream)})))
	}
	return err
}
