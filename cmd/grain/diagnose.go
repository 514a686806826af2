package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/grain/grain/cmd/grain/internal/diagnose"
	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/render"
	"github.com/grain/grain/cmd/grain/internal/httpget"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/report"
)

type diagnoseFlags struct {
	out         report.Output
	check       bool
	tests       capture.Tests
	duration    seconds
	allowRemote bool
}

func newDiagnoseCommand() *cobra.Command {
	var f diagnoseFlags
	cmd := &cobra.Command{
		Use:   "diagnose FILE | PACKAGE [-- ARGS...] | URL",
		Short: "Say what is wrong with the goroutines of any Go program",
		Long: `Diagnose reads an execution trace, names the lines where goroutines are wasted,
starved or leaked, and says what to write instead. The program needs no change.

FILE is a trace from go test -trace, runtime/trace, a flight recorder or pprof;
- is standard input.

A main PACKAGE is built, and run in the current folder with ARGS and this standard
input. With --run or --bench, its tests or benchmarks are. What it prints goes to
standard error. Ctrl-C or -z ends it, and still gives a report.

A URL is a live server with net/http/pprof, and gets one request.

The trace and report.html are saved in the output folder.`,
		Example: `  grain diagnose . -- -input big.csv
  grain diagnose ./cmd/server -z 30s
  grain diagnose ./store --run TestImport --check
  grain diagnose ./store --bench Insert -- -test.benchtime 3s
  grain diagnose http://localhost:6060 -z 10s
  grain diagnose trace.out --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			switch {
			case len(args) == 0 || args[0] == "":
				return errors.New(`name a trace file, a package or a URL, as in "grain diagnose ."`)
			case len(args) > 1:
				return errors.New("name one trace file, package or URL; a program's own arguments go after --")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f.out.Stdout, f.out.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			d, err := f.diagnose(cmd, args[0], args[1:])
			if err != nil {
				return err
			}
			if err := render.Publish(d, f.out); err != nil || !f.check {
				return err
			}
			return checkDiagnosis(d)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.out.Dir, "out", "", "save the trace and the page in `DIR` (default: a new folder under "+outdir.Parent+")")
	flags.BoolVar(&f.out.JSON, "json", false, "print one JSON object instead of the report")
	flags.BoolVar(&f.check, "check", false, "exit with 3 if there is a finding")
	flags.StringVar(&f.tests.Run, "run", "", "package: trace the tests that match `REGEXP`")
	flags.StringVar(&f.tests.Bench, "bench", "", "package: trace the benchmarks that match `REGEXP`")
	flags.VarP(&f.duration, "duration", "z", "end a program after `TIME`, or trace a URL for that long (default 5s)")
	flags.BoolVar(&f.allowRemote, "allow-remote", false, "URL: trace a host that is not loopback; only one that is yours to slow down")
	return cmd
}

// diagnose finds out what kind of subject the user has named, and diagnoses it.
func (f *diagnoseFlags) diagnose(cmd *cobra.Command, subject string, args []string) (*diagnose.Diagnosis, error) {
	refuse := func(kind string, flags ...string) error {
		for _, name := range flags {
			if cmd.Flags().Changed(name) {
				return usagef("--%s does not apply to a %s", name, kind)
			}
		}
		if len(args) > 0 && kind != "package" {
			return usagef("arguments after -- do not apply to a %s", kind)
		}
		return nil
	}
	job := diagnose.Job{Out: &f.out, Stdin: cmd.InOrStdin()}

	if file, ok := traceFile(subject); ok {
		if err := refuse("trace file", "run", "bench", "duration", "allow-remote"); err != nil {
			return nil, err
		}
		if file == stdinName {
			return job.StandardInput(cmd.Context())
		}
		return job.File(cmd.Context(), file)
	}
	if httpget.IsURL(subject) {
		server, err := capture.NewServer(subject, f.duration.or(0), f.allowRemote)
		if err := errors.Join(refuse("URL", "run", "bench"), err); err != nil {
			return nil, usageError{err}
		}
		return job.Server(cmd.Context(), server)
	}
	if err := refuse("package", "allow-remote"); err != nil {
		return nil, err
	}
	for name, pattern := range map[string]*string{"run": &f.tests.Run, "bench": &f.tests.Bench} {
		if _, err := regexp.Compile(*pattern); err != nil {
			return nil, usagef("--%s: %w", name, err)
		}
		if *pattern == "" && cmd.Flags().Changed(name) {
			*pattern = "." // as an empty pattern matches all
		}
	}
	return job.Package(cmd.Context(), subject, f.tests, args, f.duration.or(0))
}

// traceFile returns the file that subject names, unless it is Go source. A
// folder of earlier results stands for its trace.
func traceFile(subject string) (string, bool) {
	info, err := os.Stat(subject)
	if err != nil || !info.IsDir() {
		return subject, subject == stdinName || err == nil && filepath.Ext(subject) != ".go"
	}
	kept := filepath.Join(subject, diagnose.TraceFile)
	_, err = os.Stat(kept)
	entries, _ := os.ReadDir(subject) // go says what is wrong with the folder
	return kept, err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" })
}

// checkDiagnosis is the gate of --check. A run that shows nothing does not pass.
func checkDiagnosis(d *diagnose.Diagnosis) error {
	if len(d.Findings) > 0 {
		return gateError{fmt.Errorf("--check: findings: %d", len(d.Findings))}
	}
	if err := d.Trouble(); err != nil {
		return fmt.Errorf("--check: %w", err)
	}
	return nil
}
