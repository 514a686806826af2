package diagnose

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/diagnose/input"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// A reader turns files into runs.
type reader struct {
	log     io.Writer
	patched map[string][]byte // source that stands in for files, by path
}

// newRun returns a run without evidence, of a program whose source is in dir or,
// if that is not here, in the current folder.
func (r reader) newRun(dir string) *Run {
	if _, err := os.Stat(dir); err != nil {
		dir = "."
	}
	run := new(Run)
	run.Source = source.Open(dir, r.patched)
	return run
}

// folder reads a folder of evidence, which has a run for each of its parts, or else is one.
func (r reader) folder(ctx context.Context, e *capture.Evidence) (runs []*Run, err error) {
	if len(e.Parts) == 0 {
		run, err := r.evidence(ctx, e)
		return []*Run{run}, err
	}
	for _, name := range e.Parts {
		part, err := capture.Open(filepath.Join(e.Dir, name))
		if err != nil {
			return nil, err
		}
		run, err := r.evidence(ctx, part)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// evidence reads the files of one run. One that cannot be read is only a warning,
// unless none can.
func (r reader) evidence(ctx context.Context, e *capture.Evidence) (*Run, error) {
	run := r.newRun(e.PackageDir)
	run.Exit, run.Warnings, run.LeakProfile, run.Ending = e.Exit, e.Warnings, e.LeakCheck, ending(e.Exit)
	if e.OneOfSeveral {
		run.Name, run.TestLoad = e.Subject, !e.Benchmarks
	}
	var firstErr error
	for _, name := range []string{capture.TraceFile, capture.EarlierDumpFile, capture.DumpFile, capture.MutexFile} {
		if path := e.File(name); path != "" {
			if err := r.file(ctx, run, path); err != nil {
				firstErr, run.Warnings = cmp.Or(firstErr, err), append(run.Warnings, err.Error())
			}
		}
	}
	if run.Empty() && run.Activity == nil && run.Exit == nil {
		return nil, cmp.Or(firstErr, fmt.Errorf("%s has no trace, dump or profile in it", e.Dir))
	}
	return run, nil
}

func ending(exit *capture.Exit) check.Ending {
	switch {
	case exit == nil:
		return check.Unknown
	case exit.Deadlocked:
		return check.Hung
	case exit.Stopped:
		return check.Stopped
	}
	return check.Exited
}

// file adds to a run what a file holds.
func (r reader) file(ctx context.Context, run *Run, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })() // for a named pipe
	before := run.Activity
	if err = r.read(ctx, run, file, path, info.Size()); run.Activity != before {
		run.Trace = path
	}
	return err
}

// stream adds to a run what is piped in.
func (r reader) stream(ctx context.Context, run *Run, stdin io.Reader) error {
	// A read of a pipe or a terminal cannot be cancelled, but one of this can.
	in, w := io.Pipe()
	defer in.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(w, stdin)
		w.CloseWithError(err)
	}()
	return r.read(ctx, run, in, standardInput, 0)
}

// read adds to a run a trace, dumps or a profile of size bytes, or of unknown
// length if size is 0. When ctx ends, it keeps the part of a trace that it has read.
func (r reader) read(ctx context.Context, run *Run, from io.Reader, name string, size int64) error {
	meter, now := progress.New(r.log), time.Now()
	defer meter.Clear()
	in := bufio.NewReaderSize(&metered{r: from, name: filepath.Base(name), size: size, meter: meter, start: now, shown: now}, 64<<10)
	head, err := in.Peek(activity.HeaderSize)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("reading %s: %w", name, err)
	case activity.IsTrace(head) && run.Activity != nil:
		return fmt.Errorf("%s is a second trace: name one, with any dumps and profiles of the same process", name)
	case activity.IsTrace(head):
		run.Activity, err = activity.Read(ctx, in, name)
		if err == nil && run.Traced() && run.Activity.ProcsGuessed {
			run.Warnings = append(run.Warnings, fmt.Sprintf("the trace does not state GOMAXPROCS, so this takes it to be %d, the number of procs that the trace shows", run.Activity.Procs))
		}
		return err
	}
	if err := input.CheckSize(name, size); err != nil {
		return err
	}
	profile, rest, err := input.Contention(in, name)
	switch {
	case err != nil:
		return err
	case profile != nil && len(profile.Samples) == 0:
		return fmt.Errorf("%s is an empty mutex or block profile: Go records those only after runtime.SetMutexProfileFraction or runtime.SetBlockProfileRate", name)
	case profile != nil:
		run.Profiles = append(run.Profiles, profile)
		return nil
	}
	dumps, err := input.Dumps(ctx, rest, name)
	run.Dumps = append(run.Dumps, dumps...)
	return err
}

// A metered reader shows progress, once reading has taken long enough to need it.
type metered struct {
	r            io.Reader
	name         string
	read, size   int64
	meter        *progress.Meter
	start, shown time.Time
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.read += int64(n)
	doing := "reading " + m.name + ", " + report.Format(float64(m.read), "B")
	switch quiet := time.Since(m.shown); {
	case m.size > m.read && m.read > 0 && quiet > time.Second/2:
		m.meter.Update(doing, time.Duration(float64(time.Since(m.start))*float64(m.size-m.read)/float64(m.read)))
		m.shown = time.Now()
	case m.size == 0 && quiet > 5*time.Second:
		m.meter.Printf("%s", doing)
		m.shown = time.Now()
	}
	return n, err
}
