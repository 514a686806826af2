package capture

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/grain/grain/cmd/grain/internal/child"
	"github.com/grain/grain/cmd/grain/internal/outdir"
)

const (
	flushTimeout = 30 * time.Second // for a program to finish its evidence, which is slow with a million goroutines
	exitTimeout  = 2 * time.Second  // for it to act on an interrupt
	testTimeout  = 10 * time.Minute // as under "go test"

	// A program that uses under idleCPU in a watchPeriod is asked whether it has
	// deadlocked. Tests are asked for leaks too, which takes a collection, after
	// idlePeriods in a row, or after busyPeriods in any case.
	watchPeriod = 500 * time.Millisecond
	idleCPU     = 25 * time.Millisecond
	idlePeriods = 4
	busyPeriods = 30
)

// RunOptions say how to run a Program.
type RunOptions struct {
	Args   []string
	Limit  time.Duration // 0 for none; tests then get what "go test" gives them
	Stdin  io.Reader
	Output io.Writer // gets both its standard output and its standard error

	OneOfSeveral bool // for the Evidence
}

// Run runs the program, which leaves its evidence in the folder dir. When ctx
// ends or the limit is reached, it has the program finish the evidence, and then
// interrupts it.
func (p *Program) Run(ctx context.Context, dir string, opts RunOptions) (*Evidence, error) {
	folder, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{TraceFile, DumpFile} {
		file, err := outdir.Create(dir, name)
		if err != nil {
			return nil, err
		}
		if err := file.Close(); err != nil {
			return nil, err
		}
	}
	r := &running{ended: make(chan struct{}), findsLeaks: p.hook.leaks && p.hook.tests}
	if r.requests, err = os.MkdirTemp(p.scratch, "requests"); err != nil {
		return nil, err
	}

	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	r.cmd = child.Command(life, p.binary, opts.Args...)
	r.cmd.Stdin, r.cmd.Stdout = opts.Stdin, opts.Output
	printed := &testOutput{Writer: opts.Output}
	if p.hook.tests {
		r.cmd.Args = slices.Concat(r.cmd.Args[:1], p.testFlags, p.tests.flags(filepath.Join(folder, TraceFile)), opts.Args)
		r.cmd.Dir, r.cmd.Stdout = p.pkg.Dir, printed
		if opts.Limit == 0 && p.tests.Bench == "" {
			opts.Limit = testTimeout
		}
	}
	r.cmd.Stderr = r.cmd.Stdout
	r.cmd.Env = append(r.cmd.Environ(), "GRAIN_EVIDENCE="+folder, "GRAIN_REQUESTS="+r.requests)
	if p.foreign.losesFrame { // the other way to take stacks is slower
		r.cmd.Env = append(r.cmd.Env, "GODEBUG="+strings.TrimPrefix(os.Getenv("GODEBUG")+",tracefpunwindoff=1", ","))
	}

	exit, err := r.run(ctx, opts.Limit)
	if err != nil {
		return nil, err
	}
	e := &Evidence{
		Dir: dir, Subject: p.pkg.String(), Package: p.pkg.ImportPath, PackageDir: p.pkg.Dir,
		Tests: p.hook.tests, Benchmarks: p.tests.Bench != "", OneOfSeveral: opts.OneOfSeveral,
		Exit: &exit, LeakCheck: p.hook.leaks && r.answered(finishedAnswer),
	}
	if info, err := os.Stat(filepath.Join(dir, TraceFile)); e.Tests && err == nil {
		exit.FailedTests = printed.failed
		exit.Unfinished = exit.Stopped && p.tests.Bench == ""
		exit.RanNothing = exit.Code == 0 && !exit.Stopped && (info.Size() == 0 || printed.ranNothing(p.tests))
	}
	if err := e.Save(); err != nil {
		return nil, err
	}
	if !e.OneOfSeveral && e.File(TraceFile) == "" && e.File(DumpFile) == "" {
		return nil, fmt.Errorf("the program ended before tracing could begin, in the init of an import: %s", exit.Status)
	}
	return e, nil
}

// A running program takes requests, in a folder.
type running struct {
	cmd        *exec.Cmd
	requests   string
	findsLeaks bool
	ended      chan struct{}
}

func (r *running) ask(request string) error {
	return os.WriteFile(filepath.Join(r.requests, request), nil, 0o666)
}

func (r *running) answered(answer string) bool {
	_, err := os.Stat(filepath.Join(r.requests, answer))
	return err == nil
}

func (r *running) run(ctx context.Context, limit time.Duration) (Exit, error) {
	if err := r.cmd.Start(); err != nil {
		return Exit{}, fmt.Errorf("cannot run the program: %w", err)
	}
	defer shareTerminal(r.cmd.Process.Pid)()
	go func() {
		defer close(r.ended)
		_ = r.cmd.Wait() // ProcessState has what matters
	}()
	go r.watch()

	var timeUp <-chan time.Time
	if limit > 0 {
		timeUp = time.After(limit)
	}
	var status string
	var err error
	select {
	case <-r.ended:
	case <-timeUp:
		status, err = fmt.Sprintf("stopped after %v", limit), r.stop()
	case <-ctx.Done():
		status, err = "stopped by Ctrl-C", r.stop()
	}
	switch state := r.cmd.ProcessState; {
	case r.answered(deadlockedAnswer):
		_ = r.cmd.Cancel() // ends what it has started; an error means that none is left
		return Exit{Status: fmt.Sprintf("deadlocked (%v)", state), Code: state.ExitCode(), Deadlocked: true}, err
	case status != "":
		return Exit{Status: fmt.Sprintf("%s (%v)", status, state), Code: state.ExitCode(), Stopped: true}, err
	default:
		return Exit{Status: state.String(), Code: state.ExitCode()}, nil
	}
}

// watch has the program look for a deadlock while it is idle. Looking stops the
// world for a moment, which would disturb a program at work.
func (r *running) watch() {
	program := process.Process{Pid: int32(r.cmd.Process.Pid)}
	var used time.Duration
	for idle, unchecked := 0, 0; ; unchecked++ {
		select {
		case <-r.ended:
			return
		case <-time.After(watchPeriod):
		}
		before := used
		if times, err := program.Times(); err == nil { // without them it counts as idle
			used = time.Duration((times.User + times.System) * float64(time.Second))
		}
		if idle++; used-before > idleCPU {
			idle = 0
		} else {
			_ = r.ask(deadlockRequest) // if this fails, the program runs on
		}
		if r.findsLeaks && (min(idle, unchecked) >= idlePeriods || unchecked >= busyPeriods) {
			_, unchecked = r.ask(leakRequest), 0
		}
	}
}

// stop ends the program. The evidence is taken first, so that it shows the
// program at work, not shutting down.
func (r *running) stop() error {
	err := r.ask(stopRequest)
	for start := time.Now(); err == nil && !r.answered(finishedAnswer) && time.Since(start) < flushTimeout; {
		if r.endsWithin(10 * time.Millisecond) {
			break
		}
	}
	if r.cmd.Process.Signal(os.Interrupt) == nil {
		r.endsWithin(exitTimeout)
	}
	_ = r.cmd.Cancel() // also ends what it has started; an error means that none is left
	<-r.ended
	return err
}

func (r *running) endsWithin(d time.Duration) bool {
	select {
	case <-r.ended:
		return true
	case <-time.After(d):
		return false
	}
}
