package grain

import (
	"fmt"

	"github.com/grain/grain/internal/task"
)

var (
	// ErrFull means that a [Pool] or a [Limiter] had no room and did not accept the
	// work.
	ErrFull = task.ErrFull

	// ErrClosed means that a [Pool] was closed before it accepted an item, or
	// before it ran one.
	ErrClosed = task.ErrClosed

	// ErrSkip leaves its item out, if a task of [Pipe] or [ForEach] returns it. It may
	// be wrapped. It counts as an ordinary error if it is joined with another
	// error, if an inner call failed with it, or if a task of anything else returns
	// it.
	ErrSkip = task.ErrSkip

	// ErrGoexit is what a [Pool] reports for a task that called [runtime.Goexit].
	ErrGoexit = task.ErrGoexit
)

// An IndexError is the error of one item of [For], [Map], [Pipe] or [ForEach].
// Index is the item's position in the input, from 0.
type IndexError struct {
	Index int
	Err   error
}

func (e *IndexError) Error() string { return fmt.Sprintf("item %d: %v", e.Index, e.Err) }

// Unwrap returns Err.
func (e *IndexError) Unwrap() error { return e.Err }

// A PanicError carries a task's panic to the caller, or to a pool's failed
// function. Nested calls do not wrap it again.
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

// errorTypes implements task.Errors.
type errorTypes struct{}

func (errorTypes) Item(index int, err error) error { return &IndexError{Index: index, Err: err} }

func (errorTypes) Panic(value any, stack func() []byte) error {
	if inner, ok := value.(*PanicError); ok {
		return inner
	}
	return &PanicError{Value: value, Stack: stack()}
}

// Skips is errors.Is(err, ErrSkip), if nothing else is on any branch of err.
func (errorTypes) Skips(err error) bool {
	return task.Every(err, func(link error) task.Finding {
		switch link.(type) { //nolint:errorlint // one link at a time
		case *IndexError, *PanicError, *task.FailureError:
			return task.Reject
		}
		if task.Matches(link, ErrSkip) {
			return task.Accept
		}
		return task.Descend
	})
}

func init() {
	task.IsItemTarget = func(target any) bool {
		_, ok := target.(**IndexError)
		return ok
	}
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
