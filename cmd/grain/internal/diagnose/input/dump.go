// Package input reads goroutine dumps and goroutine profiles, in the forms in
// which people have them, and says what is wrong with a file that holds none.
package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
)

// The limits. A dump of a million goroutines takes about 1 GB.
const (
	MaxSize   = 16 << 30 // bytes
	maxStacks = 250_000  // that differ, in one dump
	maxDumps  = 32       // that are kept of one file
)

const howToDump = `To get a dump, send the program SIGQUIT (Ctrl-\) and save its standard error, or save /debug/pprof/goroutine?debug=2. ` +
	`For a trace, use "go test -trace FILE". Or name a package or a URL instead of a file, and grain takes both`

// ErrNoGoroutines is wrapped by the error for input that has no dump in it.
var ErrNoGoroutines = errors.New("has no goroutines in it")

// CheckSize refuses a dump that is too large to read.
func CheckSize(name string, size int64) error {
	if size > MaxSize {
		return fmt.Errorf("%s is larger than %d GiB, which is the limit for a dump: cut the dump out of the log first", name, MaxSize>>30)
	}
	return nil
}

// Dumps reads the goroutine dumps or profiles in r, which its messages call name.
// If r is cut short, or ctx ends, it returns what came before.
func Dumps(ctx context.Context, r io.Reader, name string) ([]*snapshot.Snapshot, error) {
	in, err := unpack(r)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	head, _ := in.Peek(512) // an error comes again with the next read
	switch {
	case isProfile(head):
		return readProfile(in, name)
	case bytes.HasPrefix(head, []byte("go 1.")) && bytes.Contains(head, []byte(" trace\x00")):
		return nil, fmt.Errorf("%s is a compressed trace: unpack it first", name)
	case bytes.HasPrefix(head, []byte("g\x00o\x00 \x001\x00")), bytes.HasPrefix(head, []byte("\xff\xfeg\x00o\x00 \x001\x00")):
		return nil, fmt.Errorf("%s is a trace that was saved as UTF-16 text, as PowerShell's > does, and cannot be restored", name)
	}
	what := describe(head)

	var p parser
	text := &limited{ctx: ctx, r: transform.NewReader(in, unicode.BOMOverride(transform.Nop))}
	err = eachLine(text, p.line)
	cut := errors.Is(err, io.ErrUnexpectedEOF) || ctx.Err() != nil
	dumps := p.finish(cut)
	switch {
	case errors.Is(err, errTooManyStacks):
		return nil, fmt.Errorf("%s %w", name, err)
	case err != nil && (!cut || len(dumps) == 0):
		return nil, fmt.Errorf("reading %s: %w", name, err)
	case len(dumps) == 0:
		return nil, fmt.Errorf("%s %s%w. %s", name, what, ErrNoGoroutines, howToDump)
	}
	return dumps, nil
}

// unpack undoes gzip, in which both profiles and rotated logs come.
func unpack(r io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReader(r)
	magic, err := in.Peek(2)
	if string(magic) != "\x1f\x8b" {
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return in, err
	}
	unpacked, err := gzip.NewReader(in)
	return bufio.NewReader(unpacked), err
}

// describe says what a file that starts with head is, for the case that it has no goroutines.
func describe(head []byte) string {
	switch {
	case len(head) == 0:
		return "is empty, so it "
	case bytes.HasPrefix(head, []byte("heap profile: ")):
		return "is a heap profile, which "
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return "is a zip archive (unpack it first), which "
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
	case bytes.IndexByte(head, 0) >= 0:
		return "is a binary file, or UTF-16 without a byte-order mark, and "
	}
	return "is not a Go execution trace, and "
}

// A limited reader ends with its context, or at MaxSize.
type limited struct {
	ctx  context.Context
	r    io.Reader
	read int64
}

func (l *limited) Read(p []byte) (int, error) {
	if err := errors.Join(l.ctx.Err(), CheckSize("it", l.read)); err != nil {
		return 0, err
	}
	n, err := l.r.Read(p)
	l.read += int64(n)
	return n, err
}
