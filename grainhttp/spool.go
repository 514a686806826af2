package grainhttp

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"sync/atomic"
)

// ownMemory is how much each spool may hold without drawing on a budget.
const ownMemory = 64 << 10

// All the spools of the process share these budgets, which are in bytes.
var (
	memoryBudget = budget{size: 16 << 20}
	diskBudget   = budget{size: 1 << 30}
)

var errNoRoom = errors.New("grainhttp: no room is left for the bodies of waiting requests")

type budget struct {
	size int64
	used atomic.Int64
}

func (b *budget) take(n int64) bool {
	if b.used.Add(n) > b.size {
		b.giveBack(n)
		return false
	}
	return true
}

func (b *budget) giveBack(n int64) { b.used.Add(-n) }

// A spool is a queue of bytes. It keeps them in memory while the budget lasts,
// and the rest in a temporary file.
type spool struct {
	useDisk bool

	mu       sync.Mutex
	closed   bool
	memory   bytes.Buffer
	borrowed int64 // from memoryBudget

	file       *os.File
	unlinked   bool
	start, end int64 // of the file's unread part; end is also what diskBudget has lent
}

// write stores all of p, or returns an error and stores nothing.
func (s *spool) write(p []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := int64(len(p))
	switch {
	case s.closed || size == 0:
		return nil
	case s.file != nil:
		return s.writeToFile(p)
	case s.memory.Len()+len(p) <= ownMemory:
	case memoryBudget.take(size):
		s.borrowed += size
	case s.useDisk:
		return s.writeToFile(p)
	default:
		return errNoRoom
	}
	s.memory.Write(p)
	return nil
}

func (s *spool) writeToFile(p []byte) error {
	if s.file == nil {
		file, err := os.CreateTemp("", "grainhttp-body-")
		if err != nil {
			return err
		}
		// A file without a name is gone even after a crash. Windows may refuse this.
		s.file, s.unlinked = file, os.Remove(file.Name()) == nil
	}
	size := int64(len(p))
	if !diskBudget.take(size) {
		return errNoRoom
	}
	if _, err := s.file.WriteAt(p, s.end); err != nil {
		diskBudget.giveBack(size)
		return err
	}
	s.end += size
	return nil
}

// read returns 0 and nil if the spool is empty.
func (s *spool) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory.Len() > 0 {
		return s.memory.Read(p)
	}
	if s.start == s.end {
		return 0, nil
	}
	n, err := s.file.ReadAt(p[:min(int64(len(p)), s.end-s.start)], s.start)
	s.start += int64(n)
	return n, err
}

func (s *spool) len() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(s.memory.Len()) + s.end - s.start
}

// close discards what the spool holds, and whatever is written later. It may be called again.
func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	memoryBudget.giveBack(s.borrowed)
	diskBudget.giveBack(s.end)
	s.closed, s.memory, s.start = true, bytes.Buffer{}, s.end
	if s.file != nil {
		_ = s.file.Close()
		if !s.unlinked {
			_ = os.Remove(s.file.Name())
		}
	}
}
