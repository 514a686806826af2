// Package ledger keeps grain's own record of which messages a stream must hold.
//
// A message enters the ledger after the server has stored it, and leaves before
// the server is asked to remove it. So wherever a crash falls, every message
// that the ledger expects is in the store, unless the store is damaged.
package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
)

// The file is rewritten as one line once it has grown by its first line's size and this much.
const slack = 1 << 20

// An Entry is one line of the file, or the sum of several. Their order does not
// matter, since an item can be finished before its sender hears that it is stored.
type Entry struct {
	Stored Set `json:"stored,omitempty"`
	Begun  Set `json:"begun,omitempty"` // a worker has started on these
	Gone   Set `json:"gone,omitempty"`  // the server may have removed these
	Brief  Set `json:"-"`               // these count as stored only from Close on, so removing them needs no sync

	// Blind means that the server may have removed other messages too.
	Blind bool `json:"blind,omitempty"`
	// Seal is a checksum of the server's state when it stopped, or 0 if it has not.
	Seal uint32 `json:"seal,omitempty"`
}

func (e *Entry) add(other Entry) {
	e.Stored.Add(other.Stored...)
	e.Brief.Add(other.Brief...)
	e.Begun.Add(other.Begun...)
	e.Gone.Add(other.Gone...)
	e.Blind, e.Seal = e.Blind || other.Blind, cmp.Or(other.Seal, e.Seal)
}

func (e Entry) line() []byte {
	text, _ := json.Marshal(e) // numbers always encode
	return fmt.Appendf(nil, "%s %s\n", checksum(text), text)
}

func checksum(text []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) }

// Read returns the sum of a file's entries. It is blind if the file is missing or damaged.
func Read(path string) (sum Entry) {
	data, _ := os.ReadFile(path)
	data = data[:bytes.LastIndexByte(data, '\n')+1] // a crash may have torn the last line
	sum.Blind = len(data) == 0
	for line := range bytes.Lines(data) {
		var e Entry
		check, text, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
		if string(check) != checksum(text) || json.Unmarshal(text, &e) != nil {
			e = Entry{Blind: true}
		}
		sum.add(e)
	}
	return sum
}

// A Ledger appends entries to a file.
//
// A full disk must not stop the workers that can empty it. So after a failed
// write a Ledger deletes its file, which is now out of date, and writes a new
// one with the next entry that it can.
type Ledger struct {
	path string

	mu     sync.Mutex
	sum    Entry
	file   *os.File // nil if it must be written anew
	room   int      // for more lines, until it is rewritten
	closed bool
}

// New replaces the file at path with one that holds e.
func New(path string, e Entry) *Ledger {
	l := &Ledger{path: path}
	l.Note(e)
	return l
}

// Note adds an entry, which outlasts the process but not a power cut.
func (l *Ledger) Note(e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.note(e)
}

// Commit adds an entry, and syncs it if it frees the stream of an expected message.
func (l *Ledger) Commit(e Entry) {
	l.mu.Lock()
	l.note(e)
	file, matters := l.file, e.Blind || e.Gone.And(l.sum.Stored) != nil
	l.mu.Unlock()
	if matters && file != nil && file.Sync() != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		_ = l.rewrite() // see Ledger
	}
}

// Expected returns the messages that the stream must hold now.
func (l *Ledger) Expected() Set {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sum.Stored.Minus(l.sum.Gone)
}

// Begin notes that a worker starts on a message, and reports whether one has
// before. The server cannot tell, as a crash makes it forget its latest deliveries.
func (l *Ledger) Begin(seq uint64) (again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if again = l.sum.Begun.Has(seq); !again {
		l.note(Entry{Begun: Of(seq)})
	}
	return again
}

func (l *Ledger) note(e Entry) {
	l.sum.add(e)
	if l.file != nil && l.room > 0 {
		n, err := l.file.Write(e.line())
		if l.room -= n; err == nil {
			return
		}
	}
	_ = l.rewrite() // see Ledger
}

// Close adds a last entry, writes the ledger as one line, and ignores later entries.
func (l *Ledger) Close(last Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	last.Stored = l.sum.Brief
	l.sum.add(last)
	err := l.rewrite()
	_ = l.file.Close() // it has no new entries
	l.file, l.closed = nil, true
	return err
}

func (l *Ledger) rewrite() error {
	if l.closed {
		return nil
	}
	_ = l.file.Close() // its entries are all written again
	l.file = nil
	gone := l.sum.Gone
	l.sum.Stored, l.sum.Brief, l.sum.Begun = l.sum.Stored.Minus(gone), l.sum.Brief.Minus(gone), l.sum.Begun.Minus(gone)
	line, temporary := l.sum.line(), l.path+".new"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		_, err = file.Write(line)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(temporary, l.path)
	}
	if err == nil {
		l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
		l.room = len(line) + slack
	}
	if err != nil {
		_, _ = os.Remove(l.path), os.Remove(temporary)
	}
	if dir, err := os.Open(filepath.Dir(l.path)); err == nil {
		_, _ = dir.Sync(), dir.Close() // Windows cannot sync a folder
	}
	return err
}
