// Package task has what every form shares about one task: how it can end, the
// counts of those endings, and what its context carries.
package task

import (
	"errors"
	"runtime"
	"runtime/debug"
)

// These are documented in package grain.
var (
	ErrFull   = errors.New("grain: full")
	ErrClosed = errors.New("grain: pool closed")
	ErrSkip   = errors.New("grain: skip this item")
	ErrGoexit = errors.New("grain: task called runtime.Goexit")
)

// Stats is grain.Stats.
type Stats struct {
	Limit, Running, Queued                int
	Accepted, Rejected, Succeeded, Failed uint64
}

// Finished counts the tasks that have ended, one way or the other.
func (s Stats) Finished() uint64 { return s.Succeeded + s.Failed }

// Errors makes and reads the errors whose types package grain declares.
type Errors interface {
	// Item is the error of the item at an index.
	Item(index int, err error) error
	// Panic is the error for a recovered value. A value that is such an error already stays as it is.
	Panic(value any, stack func() []byte) error
	// Skips reports whether err asks a pipe to drop an item, and says nothing else.
	Skips(err error) bool
}

// Guard runs fn and, if it does not return, tells crashed why: with the error
// for its panic, or with ErrGoexit. A panic stops here; runtime.Goexit cannot be
// stopped, so callers clean up in deferred calls.
func Guard(errs Errors, fn func(), crashed func(error)) {
	returned := false
	defer func() {
		if !returned {
			crashed(Crash(errs, recover()))
		}
	}()
	fn()
	returned = true
}

// Crash is the error of a function that did not return, given what recover gave.
func Crash(errs Errors, recovered any) error {
	if recovered == nil {
		return ErrGoexit
	}
	return errs.Panic(recovered, debug.Stack)
}

// IsGoexit tells the two kinds of crash apart.
func IsGoexit(crash error) bool {
	return crash == ErrGoexit //nolint:errorlint // a panic whose value is ErrGoexit is still a panic
}

// A FailureError is the failure of a whole call, in which ErrSkip was an error
// like any other. It keeps an enclosing pipe from reading that as its own.
type FailureError struct{ error }

func (e *FailureError) Unwrap() error { return e.error }

// Failure returns err as a call should: unchanged, unless it could be taken for a skip.
func Failure(errs Errors, err error) error {
	if err != nil && errs.Skips(err) {
		return &FailureError{err}
	}
	return err
}

// Rethrow repeats a crash, if there was one, on the calling goroutine.
func Rethrow(crash error) {
	if IsGoexit(crash) {
		runtime.Goexit()
	}
	if crash != nil {
		panic(crash)
	}
}
