package grain

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
)

var (
	// ErrFull says that a [Pool] or a [Limiter] had no room, and did not take the work.
	ErrFull = errors.New("grain: full")

	// ErrClosed says that a [Pool] was closed before it took, or before it ran, an item.
	ErrClosed = errors.New("grain: pool closed")

	// ErrSkip is what a task of [Pipe] returns to drop its item from the stream.
	// To the other forms it is an error like any other.
	ErrSkip = errors.New("grain: skip this item")

	// ErrGoexit is what a [Pool] reports for a task that called [runtime.Goexit].
	ErrGoexit = errors.New("grain: task called runtime.Goexit")
)

// IndexError is the error of one item of [For], [Map] or [Pipe], with its position.
type IndexError struct {
	Index int
	Err   error
}

func (e *IndexError) Error() string { return fmt.Sprintf("item %d: %v", e.Index, e.Err) }

// Unwrap returns Err.
func (e *IndexError) Unwrap() error { return e.Err }

// PanicError is a task's panic, carried to the goroutine that can act on it.
type PanicError struct {
	Value any    // what the task panicked with
	Stack []byte // the task's stack at the panic
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("grain: task panicked: %v\n\n%s", e.Value, e.Stack)
}

// Unwrap returns Value if that is an error, and otherwise nil.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// A crash is how a function ended that did not return: a *PanicError or ErrGoexit.
type crash error

// guard runs fn and tells crashed if it does not return. A panic stops here;
// runtime.Goexit cannot be stopped, so callers clean up in deferred calls.
func guard(fn func(), crashed func(crash)) {
	returned := false
	defer func() {
		if returned {
			return
		}
		switch value := recover().(type) {
		case nil:
			crashed(ErrGoexit)
		case *PanicError:
			crashed(value)
		default:
			crashed(&PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	fn()
	returned = true
}

// rethrow repeats a crash, if there was one, on the calling goroutine.
func rethrow(c crash) {
	if isGoexit(c) {
		runtime.Goexit()
	}
	if c != nil {
		panic(c)
	}
}

func isGoexit(c crash) bool {
	return c == ErrGoexit //nolint:errorlint // a panic whose value is ErrGoexit is still a panic
}

// contextError is nil while ctx lives, and then matches both its error and its cause.
func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// isEcho reports whether err only repeats that ctx has ended.
func isEcho(ctx context.Context, err error) bool {
	return errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))
}

// misuse panics for a mistake of the programmer in the named call.
func misuse(call, format string, args ...any) {
	panic("grain." + call + ": " + fmt.Sprintf(format, args...))
}

func needFunc(call, name string, isNil bool) {
	if isNil {
		misuse(call, "%s is nil", name)
	}
}

func needSize(call string, n int) {
	if n < 1 {
		misuse(call, "size is %d, must be at least 1", n)
	}
}
