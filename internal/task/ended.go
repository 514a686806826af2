package task

import (
	"context"
	"errors"
	"fmt"
)

// IsItemTarget reports whether errors.As has been asked for the error of an
// item. Package grain, which declares that type, sets it.
var IsItemTarget = func(any) bool { return false }

// ContextError is nil while ctx lives, and then matches both its error and its cause.
func ContextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if Is(cause, err) && len(Unwrap(cause)) == 0 {
		return cause
	}
	return &endedError{err, cause}
}

// An endedError says why a context has ended. The cause may be an item of
// another call, which errors.As must not pass off as one of this call's.
type endedError struct{ err, cause error }

func (e *endedError) Error() string {
	if Is(e.cause, e.err) {
		return fmt.Sprint(e.cause)
	}
	return fmt.Sprintf("%v: %v", e.err, e.cause)
}

func (e *endedError) Unwrap() error { return e.err }

func (e *endedError) Is(target error) bool { return Is(e.cause, target) }

func (e *endedError) As(target any) bool { return !IsItemTarget(target) && errors.As(e.cause, target) }

// IsEcho reports whether err only repeats that ctx has ended.
func IsEcho(ctx context.Context, err error) bool {
	ended, cause := ctx.Err(), context.Cause(ctx)
	return ended != nil && Every(err, func(link error) Finding {
		if Matches(link, ended) || Matches(link, cause) {
			return Accept
		}
		return Descend
	})
}
