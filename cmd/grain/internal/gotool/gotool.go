// Package gotool runs the go command on a package that the user has named.
package gotool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/child"
)

// Locate returns the folder in which to run go, and what to call the package
// there. Working from inside a folder finds its module, whichever ours is.
func Locate(pattern string) (dir, arg string, err error) {
	if _, err := exec.LookPath("go"); err != nil {
		return "", "", fmt.Errorf("building %s needs the go command: %w; install Go from https://go.dev/dl/ or add it to PATH", pattern, err)
	}
	switch info, err := os.Stat(pattern); {
	case err == nil && info.IsDir():
		return pattern, ".", nil
	case err == nil:
		return "", "", fmt.Errorf("%s is a file: name its package, which is the folder %q", pattern, filepath.Dir(pattern))
	case strings.HasPrefix(pattern, "-"):
		return "", "", fmt.Errorf("cannot find the package %s: a package's name does not start with a dash", pattern)
	}
	return "", pattern, nil
}

// Run runs go in dir and returns its standard output. Its error is what go had
// to say.
func Run(ctx context.Context, dir string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := child.Command(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, errors.New(cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return out, nil
}
