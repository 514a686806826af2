package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/term"

	"github.com/grain/grain/cmd/grain/internal/child"
)

const (
	flushTimeout = 15 * time.Second // for a program to finish its trace, which is slow with a million goroutines
	exitTimeout  = 2 * time.Second  // for it to act on an interrupt
)

// RunOptions say how to run a Program.
type RunOptions struct {
	Args   []string
	Limit  time.Duration // 0 for none
	Stdin  io.Reader
	Output io.Writer // gets both its standard output and its standard error
}

// An Exit is how a program ended.
type Exit struct {
	Status  string `json:"status"`  // for people
	Code    int    `json:"code"`    // -1 after a signal
	Stopped bool   `json:"stopped"` // by grain
}

// Failed reports whether the program ended by itself, and not well.
func (e Exit) Failed() bool { return !e.Stopped && e.Code != 0 }

// Run runs the program, which writes its trace to the empty file at tracePath. When
// ctx ends or the limit is reached, it has the program finish the trace, and
// then interrupts it.
func (p *Program) Run(ctx context.Context, tracePath string, opts RunOptions) (Exit, error) {
	tracePath, err := filepath.Abs(tracePath)
	if err != nil {
		return Exit{}, err
	}
	stopFile := filepath.Join(p.scratch, "stop")
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	// Tests trace themselves, so that a leak check in TestMain finds the tracer gone.
	args, hookPath := opts.Args, tracePath
	if p.tests != (Tests{}) {
		args, hookPath = slices.Concat(p.tests.flags(tracePath), args), ""
	}
	cmd := child.Command(life, p.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, opts.Output, opts.Output
	cmd.Env = append(cmd.Environ(), "GRAIN_TRACE="+hookPath, "GRAIN_TRACE_STOP="+stopFile)
	if err := connect(cmd, opts.Stdin); err != nil {
		return Exit{}, err
	}
	if err := cmd.Start(); err != nil {
		return Exit{}, fmt.Errorf("cannot run the program: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // ProcessState has what matters
	}()

	var limit <-chan time.Time
	if opts.Limit > 0 {
		limit = time.After(opts.Limit)
	}
	status := "stopped by Ctrl-C"
	select {
	case <-ended:
		return Exit{Status: cmd.ProcessState.String(), Code: cmd.ProcessState.ExitCode()}, nil
	case <-limit:
		status = fmt.Sprintf("stopped after %v", opts.Limit)
	case <-ctx.Done():
	}

	// The trace ends first, so that it shows the program at work, not shutting down.
	err = finishTrace(stopFile, ended)
	if cmd.Process.Signal(os.Interrupt) == nil {
		select {
		case <-ended:
		case <-time.After(exitTimeout):
		}
	}
	_ = cmd.Cancel() // also ends what it has started; an error means that none is left
	<-ended
	return Exit{fmt.Sprintf("%s (%v)", status, cmd.ProcessState), cmd.ProcessState.ExitCode(), true}, err
}

// connect gives the program its standard input. A terminal is passed on through
// a pipe: outside the foreground, reading it would suspend the program.
func connect(cmd *exec.Cmd, stdin io.Reader) error {
	if file, ok := stdin.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		cmd.Stdin = stdin
		return nil
	}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		go func() {
			_, _ = io.Copy(pipe, stdin) // the program need not read it all
			_ = pipe.Close()
		}()
	}
	return err
}

// finishTrace asks the hook to stop tracing, and waits until it has.
func finishTrace(stopFile string, ended <-chan struct{}) error {
	if err := os.WriteFile(stopFile, nil, 0o666); err != nil {
		return err
	}
	timeout := time.After(flushTimeout)
	for {
		select {
		case <-ended:
			return nil
		case <-timeout:
			return nil // the trace will be cut short, and the report says so
		case <-time.After(10 * time.Millisecond):
		}
		if _, err := os.Stat(stopFile); errors.Is(err, os.ErrNotExist) {
			return nil
		}
	}
}
