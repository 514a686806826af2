package diagnose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// A Job has a method for each way to a trace. One that succeeds has made the
// output folder, and set Out.Dir.
type Job struct {
	Out   *report.Output
	Stdin io.Reader
}

// File diagnoses a trace that was saved earlier.
func (j Job) File(ctx context.Context, path string) (*Diagnosis, error) {
	if err := j.checkFolder(); err != nil {
		return nil, err
	}
	run, err := j.readFile(ctx, path)
	if err != nil {
		return nil, err
	}
	j.Out.Dir, err = outdir.Prepare(j.Out.Dir)
	return New(path, run), err
}

// StandardInput diagnoses a trace as it is piped in.
func (j Job) StandardInput(ctx context.Context) (*Diagnosis, error) {
	if err := j.checkFolder(); err != nil {
		return nil, err
	}
	// A read of a pipe or a terminal cannot be cancelled, but one of this can.
	r, w := io.Pipe()
	defer r.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(w, j.Stdin)
		w.CloseWithError(err)
	}()
	run := newRun()
	err := run.read(ctx, r, "standard input", 0, progress.New(j.Out.Stderr))
	if err != nil {
		return nil, err
	}
	j.Out.Dir, err = outdir.Prepare(j.Out.Dir)
	return New("standard input", run), err
}

// Package builds a main package or its tests, and runs it for limit at most, if
// that is not 0.
func (j Job) Package(ctx context.Context, pattern string, tests capture.Tests, args []string, limit time.Duration) (*Diagnosis, error) {
	if err := j.checkFolder(TraceFile); err != nil {
		return nil, err
	}
	program, err := capture.Build(ctx, pattern, tests, j.Out.Stderr)
	if err != nil {
		return nil, err
	}
	var exit capture.Exit
	path, err := j.keep(func(file *os.File) (err error) {
		exit, err = program.Run(ctx, file.Name(), capture.RunOptions{Args: args, Limit: limit, Stdin: j.Stdin, Output: j.Out.Stderr})
		return err
	})
	if err := errors.Join(err, program.Close()); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("the program ended before tracing could begin, in the init of an import or in TestMain: %s", exit.Status)
	}
	run, err := j.readKept(ctx, path)
	if err != nil {
		return nil, err
	}
	run.Exit = &exit
	return New(program.Name, run), nil
}

// Server diagnoses a live server.
func (j Job) Server(ctx context.Context, server *capture.Server) (*Diagnosis, error) {
	if err := j.checkFolder(TraceFile); err != nil {
		return nil, err
	}
	fmt.Fprintf(j.Out.Stderr, "Tracing %s for %v\n", server, server.Window)
	body, err := server.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var lost error
	path, err := j.keep(func(file *os.File) error {
		_, lost = io.Copy(file, body)
		if errors.As(lost, new(*os.PathError)) { // the disk, not the connection
			return lost
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	run, err := j.readKept(ctx, path)
	if err != nil {
		return nil, err
	}
	if lost != nil {
		run.Activity.Incomplete = errors.New("the download ended early") // even if between two whole parts
	}
	return New(server.String(), run), nil
}

// checkFolder finds out now, not after a long run, that the user's folder will
// not do. A dated one is made only once there is something to put in it.
func (j Job) checkFolder(files ...string) (err error) {
	if j.Out.Dir != "" {
		_, err = outdir.Prepare(j.Out.Dir, files...)
	}
	return err
}

// keep has record fill the output folder's trace, and returns its path. It is
// read only afterwards, so that reading takes no CPU from what is traced.
func (j Job) keep(record func(*os.File) error) (path string, err error) {
	if j.Out.Dir, err = outdir.Prepare(j.Out.Dir); err != nil {
		return "", err
	}
	file, err := outdir.Create(j.Out.Dir, TraceFile)
	if err != nil {
		return "", err
	}
	if err := errors.Join(record(file), file.Close()); err != nil {
		return "", err
	}
	fmt.Fprintf(j.Out.Stderr, "Trace: %s\n", file.Name())
	return file.Name(), nil
}

func (j Job) readKept(ctx context.Context, path string) (*Run, error) {
	if ctx.Err() != nil { // that Ctrl-C was to end the tracing
		ctx = context.WithoutCancel(ctx)
	}
	return j.readFile(ctx, path)
}

func (j Job) readFile(ctx context.Context, path string) (*Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })() // for a named pipe
	run := newRun()
	run.Trace = path
	return run, run.read(ctx, file, path, info.Size(), progress.New(j.Out.Stderr))
}

func newRun() *Run {
	run := new(Run)
	run.Source = source.Open(".", nil)
	return run
}
