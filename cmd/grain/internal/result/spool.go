package result

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// spoolOver is how much of a pipe is held in memory.
const spoolOver = 16 << 20

// withinSize calls read with the contents of r, unless they are over maxSize.
// A pipe has no size until it ends, and parsing takes more memory than the text
// does, so a long one goes to a temporary file first.
func withinSize(r io.Reader, maxSize int64, read func(io.Reader) (*Set, error)) (*Set, error) {
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if info.Size() > maxSize {
				return nil, errTooLarge
			}
			return read(io.LimitReader(r, maxSize))
		}
	}
	var head bytes.Buffer
	if _, err := io.CopyN(&head, r, min(spoolOver, maxSize+1)); errors.Is(err, io.EOF) {
		return read(&head)
	} else if err != nil {
		return nil, err
	}
	if _, err := decode(bytes.NewReader(head.Bytes())); err != nil {
		return nil, err
	}

	spool, err := os.CreateTemp("", "grain-input-*")
	if err != nil {
		return nil, fmt.Errorf("a long pipe needs a temporary file: %v", err) //nolint:errorlint // the path must stay in the message
	}
	if os.Remove(spool.Name()) != nil { // Windows cannot remove an open file
		defer os.Remove(spool.Name())
	}
	defer spool.Close()
	size, err := io.Copy(spool, io.LimitReader(io.MultiReader(&head, r), maxSize+1))
	switch {
	case err != nil:
		return nil, err
	case size > maxSize:
		return nil, errTooLarge
	}
	return read(io.NewSectionReader(spool, 0, size))
}
