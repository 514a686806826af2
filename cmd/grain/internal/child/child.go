// Package child starts processes that do not outlive the one that started them.
package child

import (
	"context"
	"io"
	"os"
	"os/exec"
	"time"
)

// Command is like [exec.CommandContext], but the end of ctx also kills the
// processes that the child has started, and Ctrl-C at the terminal reaches only
// the parent, which decides what to do. On Linux the child is also killed if
// the parent is.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 2 * time.Second // a stray holder of its pipes must not hang Wait
	isolate(cmd)
	return cmd
}

// Self returns a Command that runs this program again, and the pipe to its
// standard input. The pipe closes when the parent dies, on every system, so a
// child that calls [ExitWithParent] is never left behind.
func Self(ctx context.Context, args ...string) (*exec.Cmd, io.WriteCloser, error) {
	path, err := executable()
	if err != nil {
		return nil, nil, err
	}
	cmd := Command(ctx, path, args...)
	cmd.Args[0] = os.Args[0]
	stdin, err := cmd.StdinPipe()
	return cmd, stdin, err
}

// ExitWithParent ends this process when its standard input ends. Call it once
// everything that the parent sends has been read.
func ExitWithParent() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error means the same as the end
		os.Exit(1)
	}()
}
