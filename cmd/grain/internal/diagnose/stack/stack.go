// Package stack says of a call stack whose code its frames are, and what it
// blocks on. It knows no file format.
package stack

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// A Place is a line of code: a frame of a stack, or where a finding is.
type Place struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

// String returns the file's name and the line.
func (p Place) String() string { return fmt.Sprintf("%s:%d", path.Base(p.File), p.Line) }

// WithoutFunction identifies the line. A closure that is inlined has another
// name for each of its callers.
func (p Place) WithoutFunction() Place { return Place{File: p.File, Line: p.Line} }

var majorVersion = regexp.MustCompile(`(/|%2e)v\d+\.`)

// ShortName returns a function's name as Go source has it: without the folders
// or the major version of its package.
func ShortName(function string) string {
	return strings.ReplaceAll(path.Base(majorVersion.ReplaceAllString(function, ".")), "%2e", ".")
}

// A Call says through whose code a line of the user's reaches an operation.
type Call struct {
	By     Owner  // whose code has the operation itself
	Inside string // the library function that the line calls; empty if it has the operation
}

// An Op is what a goroutine blocks on.
type Op uint8

// The operations.
const (
	Other Op = iota // the collector, a coroutine, or something that the trace does not show
	Send
	Receive
	Select
	Forever // a nil channel or an empty select
	Lock
	Cond
	WaitGroup
	Sleep
	Network
	File // a pipe or a terminal
	NumOps
)

func (op Op) String() string {
	return [NumOps]string{"other", "send", "receive", "select", "forever", "lock", "sync.Cond", "WaitGroup", "sleep", "network", "file"}[op]
}

// Channel reports whether op sends or receives.
func (op Op) Channel() bool { return op == Send || op == Receive || op == Select }
