// Package outdir prepares the folder that a command writes its results to.
package outdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Parent holds the dated folders that are made when the user names none.
const Parent = "grain-results"

// Prepare makes dir, or a new dated folder under Parent if dir is empty, and
// returns its path. It fails if the folder cannot be written or already holds
// one of files, so a command that calls it first never measures in vain and
// never overwrites earlier results.
func Prepare(dir string, files ...string) (string, error) {
	if dir == "" {
		return dated(time.Now())
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", unwritable(dir, err)
	}
	for _, name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return "", fmt.Errorf("%s already holds %s, and results are never overwritten: name another folder with --out", dir, name)
		}
	}
	probe, err := os.CreateTemp(dir, ".grain-*")
	if err != nil {
		return "", unwritable(dir, err)
	}
	return dir, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Create opens a new file in dir for appending. It fails if the file exists,
// which settles a race between two commands that were given the same folder.
func Create(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666)
}

func dated(now time.Time) (string, error) {
	if err := os.MkdirAll(Parent, 0o777); err != nil {
		return "", unwritable(Parent, err)
	}
	base := filepath.Join(Parent, now.Format("2006-01-02-150405"))
	dir := base
	for n := 2; ; n++ {
		switch err := os.Mkdir(dir, 0o777); {
		case err == nil:
			return dir, nil
		case !errors.Is(err, fs.ErrExist):
			return "", unwritable(dir, err)
		}
		dir = fmt.Sprintf("%s-%d", base, n)
	}
}

func unwritable(dir string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write to the output folder %s: %w", dir, err)
}
