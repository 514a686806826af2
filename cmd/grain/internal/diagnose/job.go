package diagnose

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/report"
)

const standardInput = "standard input"

// A Job has a method for each way to the evidence. One that succeeds has made
// the output folder, and set Out.Dir.
type Job struct {
	Out   *report.Output
	Stdin io.Reader
	Fix   bool // write a patch, and try it if grain runs the program
}

// Files diagnoses what was saved earlier: files of one process, in the order in
// which they were taken, or output folders. The path "-" is standard input.
func (j Job) Files(ctx context.Context, paths []string) (*Diagnosis, error) {
	if err := j.checkFolder(); err != nil {
		return nil, err
	}
	r := reader{log: j.Out.Stderr}
	var runs []*Run
	var names []string
	loose := r.newRun(".")
	for _, path := range paths {
		var err error
		switch info, statErr := os.Stat(path); {
		case path == "-":
			path, err = standardInput, r.stream(ctx, loose, j.Stdin)
		case statErr == nil && info.IsDir():
			var kept []*Run
			kept, err = r.keptFolder(ctx, path)
			runs = append(runs, kept...)
		default:
			err = r.file(ctx, loose, path)
		}
		if err != nil {
			return nil, err
		}
		names = append(names, path)
	}
	if loose.Activity != nil || !loose.Empty() {
		runs = append(runs, loose)
	}
	if err := j.makeFolder(); err != nil {
		return nil, err
	}
	d := judge(strings.Join(names, ", "), runs)
	return d, j.writeUntried(d)
}

func (r reader) keptFolder(ctx context.Context, dir string) ([]*Run, error) {
	e, err := capture.Open(dir)
	if err != nil {
		return nil, err
	}
	return r.folder(ctx, e)
}

// Server diagnoses a live server.
func (j Job) Server(ctx context.Context, server *capture.Server) (*Diagnosis, error) {
	named := j.Out.Dir != ""
	if err := j.checkFolder(capture.Files...); err != nil {
		return nil, err
	}
	if err := j.makeFolder(); err != nil {
		return nil, err
	}
	fmt.Fprintf(j.Out.Stderr, "Tracing %s for %v\n", server, server.Window)
	e, err := server.Capture(ctx, j.Out.Dir)
	if err != nil {
		if !named {
			_ = os.Remove(j.Out.Dir) // it stays if anything is in it
			_ = os.Remove(outdir.Parent)
		}
		return nil, err
	}
	fmt.Fprintf(j.Out.Stderr, "Evidence: %s\n", j.Out.Dir)
	run, err := reader{log: j.Out.Stderr}.evidence(afterCapture(ctx), e)
	if err != nil {
		return nil, err
	}
	d := judge(server.String(), []*Run{run})
	return d, j.writeUntried(d)
}

// judge returns the diagnosis of some runs, without what their source accepts.
func judge(subject string, runs []*Run) *Diagnosis {
	// One of several packages may have nothing to run, such as only examples without an output.
	ranNothing := func(run *Run) bool { return run.Exit != nil && run.Exit.RanNothing }
	if others := slices.DeleteFunc(slices.Clone(runs), ranNothing); len(others) > 0 {
		runs = others
	}
	d := New(subject, runs...)
	d.ignore()
	return d
}

// afterCapture returns the context in which to read evidence. A Ctrl-C so far
// was meant to end the capture.
func afterCapture(ctx context.Context) context.Context {
	if ctx.Err() != nil {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// checkFolder finds out now, not after a long run, that the user's folder will
// not do. A dated one is made only once there is something to put in it.
func (j Job) checkFolder(files ...string) (err error) {
	if j.Fix {
		files = append([]string{PatchFile}, files...)
	}
	if j.Out.Dir != "" {
		_, err = outdir.Prepare(j.Out.Dir, files...)
	}
	return err
}

func (j Job) makeFolder() (err error) {
	j.Out.Dir, err = outdir.Prepare(j.Out.Dir)
	return err
}
