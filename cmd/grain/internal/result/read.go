package result

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Limits on input. A million results take about 100 MB.
const (
	MaxFileSize = 1 << 30
	MaxLineSize = 4 << 20
)

// ErrNoResults is wrapped by the error for text without a sample.
var ErrNoResults = errors.New("no benchmark results")

var errTooLarge = fmt.Errorf("it is larger than the limit of %d GiB", MaxFileSize>>30)

// Load reads a results file, or the one in a folder.
func Load(path string) (*Set, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		dir := path
		path = filepath.Join(dir, FileName)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return nil, folderWithoutResults(dir)
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	return Read(file, path)
}

func folderWithoutResults(dir string) error {
	hint := "name a results file, or a folder that grain lab or grain tune wrote"
	if runs, _ := fs.Glob(os.DirFS(dir), "*/"+FileName); len(runs) > 0 {
		hint = "name one of the runs inside it, such as " + filepath.Join(dir, filepath.Dir(runs[len(runs)-1]))
	}
	return fmt.Errorf("the folder %s has no %s: %s", dir, FileName, hint)
}

func unreadable(source string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", source, err)
}

// Read reads Go benchmark output, also as shells and CI logs mangle it. Source
// names it in messages. Only a file that grain wrote may be without samples.
func Read(r io.Reader, source string) (*Set, error) {
	set, err := read(r, MaxFileSize)
	if err != nil {
		return nil, unreadable(source, err)
	}
	set.Source = source
	return set, nil
}

func read(r io.Reader, maxSize int64) (*Set, error) { return withinSize(r, maxSize, readLines) }

func readLines(r io.Reader) (*Set, error) {
	text, err := decode(r)
	if err != nil {
		return nil, err
	}

	p := newParser()
	var splitter lineSplitter
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), MaxLineSize+len("\r\n"))
	lines.Split(splitter.split)

	var held line // one line is held back, to learn whether it is the last
	number := 0
	for lines.Scan() {
		number++
		next := line{number: number, unended: splitter.unended}
		if next.clean(lines.Text()); next.text == "" {
			continue
		}
		if err := p.feed(held); err != nil {
			return nil, err
		}
		held = next
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is longer than the limit of %d MiB", number+1, MaxLineSize>>20)
	case err != nil:
		return nil, err
	case held.text == "":
		return nil, fmt.Errorf("it is empty, so it has %w", ErrNoResults)
	}
	held.last = true
	if err := p.feed(held); err != nil {
		return nil, err
	}
	return p.finish()
}

// A lineSplitter splits at LF, CRLF or a lone CR.
type lineSplitter struct {
	unended  bool // the latest line had no line ending
	searched int  // bytes of the next line known to hold none, so that short reads stay linear
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := bytes.IndexAny(data[s.searched:], "\r\n")
	if end < 0 {
		if s.unended = atEOF && len(data) > 0; s.unended {
			s.searched = 0
			return len(data), data, nil
		}
		s.searched = len(data)
		return 0, nil, nil
	}
	end += s.searched
	if data[end] == '\r' && end+1 == len(data) && !atEOF {
		s.searched = end
		return 0, nil, nil // an LF may follow
	}
	s.searched = 0
	if bytes.HasPrefix(data[end:], []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}
