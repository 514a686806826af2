// Package retry decides whether and when a failed task runs again. The forms
// of package grain and the durable queue share it, so that a task behaves alike in all.
package retry

import (
	"context"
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

// IsPermanent reports whether err wraps an error marked by [Permanent], whose mark is not spent.
func IsPermanent(err error) bool {
	return task.Any(err, func(link error) task.Finding {
		switch link.(type) { //nolint:errorlint // one link at a time
		case *permanentError:
			return task.Accept
		case *spentError:
			return task.Reject
		}
		return task.Descend
	})
}

type spentError struct{ error }

func (e *spentError) Unwrap() error { return e.error }

// Spend returns the error of a task's last attempt. Its marks were meant for this Retry, and not for one around it.
func Spend(err error) error {
	if IsPermanent(err) {
		return &spentError{err}
	}
	return err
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
	return &afterError{err, pause}
}

// Asked returns the pause of the outermost [After] that err wraps. A negative
// one is a date gone by, and asks for nothing.
func Asked(err error) (pause time.Duration, asked bool) {
	asked = task.Any(err, func(link error) task.Finding {
		if e, ok := link.(*afterError); ok { //nolint:errorlint // one link at a time
			pause = e.pause
			return task.Accept
		}
		return task.Descend
	})
	return max(pause, 0), asked && pause >= 0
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
