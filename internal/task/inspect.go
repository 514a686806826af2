package task

import (
	"errors"
	"slices"
)

// The library looks into a user's error only through this file. Such an error
// may hold a nil pointer, whose methods panic, and is then taken to wrap nothing.

// Is is errors.Is.
func Is(err, target error) (is bool) {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}

// Unwrap returns the errors that err wraps directly.
func Unwrap(err error) (wrapped []error) {
	defer func() { _ = recover() }()
	switch err := err.(type) { //nolint:errorlint // one link at a time
	case interface{ Unwrap() []error }:
		return err.Unwrap()
	case interface{ Unwrap() error }:
		if inner := err.Unwrap(); inner != nil {
			return []error{inner}
		}
	}
	return nil
}

// A Finding is what a test says of one link of an error.
type Finding int

// A test accepts a link, rejects it with all that it wraps, or leaves it to what it wraps.
const (
	Descend Finding = iota
	Accept
	Reject
)

// Any reports whether test accepts a link on some branch of err.
func Any(err error, test func(link error) Finding) bool {
	if finding := test(err); finding != Descend {
		return finding == Accept
	}
	return slices.ContainsFunc(Unwrap(err), func(inner error) bool { return Any(inner, test) })
}

// Every reports whether test accepts a link on every branch of err.
func Every(err error, test func(link error) Finding) bool {
	if finding := test(err); finding != Descend {
		return finding == Accept
	}
	wrapped := Unwrap(err)
	return len(wrapped) > 0 && !slices.ContainsFunc(wrapped, func(inner error) bool { return !Every(inner, test) })
}

// Matches is Is for one link, without what that wraps.
func Matches(link, target error) (matches bool) {
	defer func() { _ = recover() }()
	if is, ok := link.(interface{ Is(error) bool }); ok && is.Is(target) {
		return true
	}
	return link == target //nolint:errorlint // one link at a time
}
