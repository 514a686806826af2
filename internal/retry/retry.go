// Package retry decides whether and when a failed task runs again. The forms
// of package grain and the durable queue share it, so that a task behaves alike in all.
package retry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/grain/grain/internal/task"
)

// A Policy allows Attempts runs in all, with a pause that doubles from First up to Longest.
type Policy struct {
	Attempts       int
	First, Longest time.Duration
}

// Next returns the pause after the given attempt failed with err, or false if that was the last.
func (p Policy) Next(attempt int, err error) (time.Duration, bool) {
	if attempt >= p.Attempts || IsPermanent(err) {
		return 0, false
	}
	if pause, ok := Asked(err); ok {
		return pause, true
	}
	pause := p.Longest
	if doublings := attempt - 1; p.First <= p.Longest>>doublings {
		pause = p.First << doublings
	}
	// The jitter keeps tasks that failed together from coming back together.
	return pause + rand.N(min(pause/4, math.MaxInt64-pause)+1), true
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// Permanent marks err as one that another attempt cannot mend.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// IsPermanent reports whether err wraps an error marked by [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*permanentError](err)
	return ok
}

type afterError struct {
	error
	pause time.Duration
}

func (e *afterError) Unwrap() error { return e.error }

// After marks err with the pause that it asks for.
func After(err error, pause time.Duration) error {
	if err == nil {
		return nil
	}
	return &afterError{err, max(pause, 0)}
}

// Asked returns the pause of the outermost [After] that err wraps.
func Asked(err error) (time.Duration, bool) {
	if e, ok := errors.AsType[*afterError](err); ok {
		return e.pause, true
	}
	return 0, false
}

// AttemptKey is the context key of the attempt's number, an int.
type AttemptKey struct{ task.Key }

// WithAttempt returns a context in which [Attempt] is n.
func WithAttempt(ctx context.Context, n int) context.Context {
	return context.WithValue(ctx, AttemptKey{}, n)
}

// Attempt returns the number of the attempt that ctx belongs to, from 1.
func Attempt(ctx context.Context) int {
	if n, ok := ctx.Value(AttemptKey{}).(int); ok {
		return n
	}
	return 1
}
