package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/grain/grain"
)

// ErrUnwritable is matched by the error of a write that the disk refused.
var ErrUnwritable = errors.New("the embedded server cannot write to its disk")

const (
	// A server needs this much to note that items are done, which makes room.
	restartRoom = 4 << 10
	// After a failed write, new messages must leave it this much.
	spareRoom = 64 << 10
)

var noRoomErrors = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}

func unwritable(cause error) error { return markFull(fmt.Errorf("%w: %w", ErrUnwritable, cause)) }

// markFull has an error that says that the disk is full match grain.ErrFull.
// It goes by the text, which is all that the server passes on of some errors.
func markFull(err error) error {
	if slices.ContainsFunc(noRoomErrors, func(full error) bool { return strings.Contains(err.Error(), full.Error()) }) {
		return fmt.Errorf("%w: %w", grain.ErrFull, err)
	}
	return err
}

// probe tries whether a file can grow by n bytes. If an earlier fault names a
// file, it starts at that file's size, in case the limit is on that.
func (f *folder) probe(n int, fault error) error {
	var offset int64
	if failed, ok := errors.AsType[*fs.PathError](fault); ok {
		if info, err := os.Stat(failed.Path); err == nil {
			offset = info.Size()
		}
	}
	file, err := os.Create(f.path(probeFile))
	if err != nil {
		return unwritable(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err = file.WriteAt(make([]byte, n), offset); err == nil {
		err = file.Sync()
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}
