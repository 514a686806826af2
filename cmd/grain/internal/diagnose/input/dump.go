// Package input reads the files that hold evidence, and says what is wrong with
// those that hold none.
package input

import (
	"context"
	"errors"
	"io"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
)

// ErrNoGoroutines is wrapped by the error for input that has no dump in it.
var ErrNoGoroutines = errors.New("has no goroutines in it")

// Dumps reads every goroutine dump or goroutine profile in r, which its messages
// call name.
func Dumps(_ context.Context, _ io.Reader, _ string) ([]*snapshot.Snapshot, error) {
	return nil, errors.ErrUnsupported
}
