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
	sarif       bool
	check       bool
	fix         bool
	tests       capture.Tests
	duration    seconds
	allowRemote bool
}

func newDiagnoseCommand() *cobra.Command {
	var f diagnoseFlags
	cmd := &cobra.Command{
		Use:   "diagnose FILE... | PACKAGE [-- ARGS...] | ./... | URL",
		Short: "Say what is wrong with the goroutines of any Go program",
		Long: `Diagnose finds deadlocks, leaks and wasted time among goroutines. It names the
line that is at fault, and says what to write instead. The program needs no change.

A FILE is a goroutine dump or a log with one in it, an execution trace, a
goroutine, mutex or block profile, or an earlier output folder; - is standard
input. Several files are taken to be of one process, the oldest first.

A main PACKAGE is built, and run in the current folder with ARGS and this standard
input. With --run or --bench, its tests or benchmarks are. What it prints goes to
standard error. Ctrl-C or -z ends it, and still gives a report.

A pattern such as ./... runs the tests of every package, for one report.

A URL is a live server with net/http/pprof, and gets a few requests.

The evidence and report.html are saved in the output folder.`,
		Example: `  grain diagnose crash.log
  grain diagnose . -- -input big.csv
  grain diagnose ./cmd/server -z 30s
  grain diagnose ./store --run TestImport --fix
  grain diagnose ./store --bench Insert -- -test.benchtime 3s
  grain diagnose ./... --check
  grain diagnose http://localhost:6060 -z 10s`,
		Args: func(cmd *cobra.Command, args []string) error {
			if subjects, _ := splitAtDash(cmd, args); len(subjects) == 0 || slices.Contains(subjects, "") {
				return errors.New(`name a file, a package or a URL, as in "grain diagnose ."`)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f.out.Stdout, f.out.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			d, err := f.diagnose(cmd, args)
			if d == nil {
				return err
			}
			publish := render.Publish
			if f.sarif {
				publish = render.PublishSARIF
			}
			// A patch that could not be written does not cost the report.
			if err := errors.Join(publish(d, f.out), err); err != nil || !f.check {
				return err
			}
			return checkDiagnosis(d)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.out.Dir, "out", "", "save the evidence and the page in `DIR` (default: a new folder under "+outdir.Parent+")")
	flags.BoolVar(&f.out.JSON, "json", false, "print one JSON object instead of the report")
	flags.BoolVar(&f.sarif, "sarif", false, "print the findings as SARIF instead of the report")
	flags.BoolVar(&f.check, "check", false, "exit with 3 if there is a finding, and with 1 if the program hung, failed or ran nothing")
	flags.BoolVar(&f.fix, "fix", false, "write "+diagnose.PatchFile+"; a package runs twice, the second time to try the patch")
	flags.StringVar(&f.tests.Run, "run", "", "package: run the tests that match `REGEXP`")
	flags.StringVar(&f.tests.Bench, "bench", "", "package: run the benchmarks that match `REGEXP`")
	flags.VarP(&f.duration, "duration", "z", "end a program or a package's tests after `TIME` (tests: 10m), or trace a URL for that long (5s)")
	flags.BoolVar(&f.allowRemote, "allow-remote", false, "URL: trace a host that is not loopback; only one that is yours to slow down")
	cmd.MarkFlagsMutuallyExclusive("json", "sarif")
	return cmd
}

func splitAtDash(cmd *cobra.Command, all []string) (subjects, args []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return all[:dash], all[dash:]
	}
	return all, nil
}

// diagnose finds out what kind of subject the user has named, and diagnoses it.
func (f *diagnoseFlags) diagnose(cmd *cobra.Command, all []string) (*diagnose.Diagnosis, error) {
	subjects, args := splitAtDash(cmd, all)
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
	job := diagnose.Job{Out: &f.out, Stdin: cmd.InOrStdin(), Fix: f.fix}

	if isEvidence(subjects[0]) {
		if err := refuse("file", "run", "bench", "duration", "allow-remote"); err != nil {
			return nil, err
		}
		return job.Files(cmd.Context(), subjects)
	}
	// Several packages are named only for their tests. Anything else is more likely a slip.
	forTests := cmd.Flags().Changed("run") || cmd.Flags().Changed("bench") || slices.ContainsFunc(subjects, capture.IsPattern)
	if len(subjects) > 1 && (!forTests || slices.ContainsFunc(subjects, httpget.IsURL)) {
		return nil, usagef("name one package or URL, or add --run for the tests of several packages; a program's own arguments go after --")
	}
	if httpget.IsURL(subjects[0]) {
		server, err := capture.NewServer(subjects[0], f.duration.or(0), f.allowRemote)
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
	return job.Packages(cmd.Context(), diagnose.Command{Patterns: subjects, Tests: f.tests, Args: args, Limit: f.duration.or(0)})
}

// isEvidence reports whether subject names a file or an earlier output folder,
// and not Go source.
func isEvidence(subject string) bool {
	info, err := os.Stat(subject)
	if err != nil || !info.IsDir() {
		return subject == stdinName || err == nil && filepath.Ext(subject) != ".go"
	}
	entries, _ := os.ReadDir(subject) // go says what is wrong with the folder
	return capture.Holds(subject) && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" })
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
