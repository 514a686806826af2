package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// outputFile has what the tests of one of several packages printed.
const outputFile = "output.txt"

// A Command says what to build, and how to run it.
type Command struct {
	Patterns []string
	Tests    capture.Tests
	Args     []string
	Limit    time.Duration // for each package; 0 for none
}

// several reports whether the command is for the tests of any number of packages.
func (c Command) several() bool { return len(c.Patterns) > 1 || capture.IsPattern(c.Patterns[0]) }

// A launch is one package that has been run.
type launch struct {
	pkg  capture.Package
	run  *Run
	took time.Duration
}

// Packages builds and runs a main package, or the tests of one or more packages.
func (j Job) Packages(ctx context.Context, c Command) (*Diagnosis, error) {
	if err := j.checkFolder(capture.Files...); err != nil {
		return nil, err
	}
	if c.several() && c.Tests == (capture.Tests{}) {
		c.Tests.Run = "."
	}
	packages, err := c.find(ctx)
	if err != nil {
		return nil, err
	}
	stdin := replay{input: j.Stdin}
	if c.several() {
		stdin.input = nil // as under "go test"
	} else if j.Fix {
		if err := stdin.record(); err != nil {
			return nil, err
		}
		defer stdin.close()
	}
	if j.Fix {
		fmt.Fprintln(j.Out.Stderr, "With --fix the program runs twice if there is a fix to try, and once more for each fix if they fail together.")
	}

	var launches []launch
	subject := strings.Join(c.Patterns, " ")
	if c.several() {
		launches, err = j.launchAll(ctx, c, packages, subject)
	} else {
		var l launch
		l, err = j.launchOne(ctx, c, packages[0], &stdin)
		launches, subject = []launch{l}, packages[0].String()
	}
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(j.Out.Stderr, "Evidence: %s\n", j.Out.Dir)
	var runs []*Run
	for _, l := range launches {
		runs = append(runs, l.run)
	}
	d := judge(subject, runs)
	if !j.Fix || ctx.Err() != nil {
		return d, j.writeUntried(d)
	}
	return d, j.writeTried(ctx, d, &trial{command: c, launches: launches, stdin: &stdin, log: j.Out.Stderr})
}

// find returns the packages to run. Of several, those are the ones with a test that c selects.
func (c Command) find(ctx context.Context) (packages []capture.Package, err error) {
	for _, pattern := range c.Patterns {
		found, err := capture.Find(ctx, pattern)
		if err != nil {
			return nil, err
		}
		if !c.several() && len(found) > 1 {
			return nil, fmt.Errorf(`%s matches several packages: name one, such as %s, or use "./..." for the tests of all`, pattern, found[0])
		}
		for _, p := range found {
			known := slices.ContainsFunc(packages, func(q capture.Package) bool { return p.Dir == q.Dir && p.String() == q.String() })
			if !known && (!c.several() || c.Tests.Check(p) == nil) {
				packages = append(packages, p)
			}
		}
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("no package in %s has a test or benchmark that matches %q", strings.Join(c.Patterns, " "), cmp.Or(c.Tests.Bench, c.Tests.Run))
	}
	return packages, nil
}

func (j Job) launchOne(ctx context.Context, c Command, p capture.Package, input *replay) (_ launch, err error) {
	fmt.Fprintf(j.Out.Stderr, "Building %s\n", p)
	program, err := p.Build(ctx, c.Tests, nil)
	if err != nil {
		return launch{}, err
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	if err := j.makeFolder(); err != nil {
		return launch{}, err
	}
	stdin, done, err := input.open(false)
	if err != nil {
		return launch{}, err
	}
	defer done()
	opts := capture.RunOptions{Args: c.Args, Limit: c.Limit, Stdin: stdin, Output: j.Out.Stderr}
	return reader{log: j.Out.Stderr}.launch(ctx, p, program, j.Out.Dir, opts)
}

// launch runs a program, and reads its evidence only afterwards, so that reading
// takes no CPU from it.
func (r reader) launch(ctx context.Context, p capture.Package, program *capture.Program, dir string, opts capture.RunOptions) (launch, error) {
	start := time.Now()
	e, err := program.Run(ctx, dir, opts)
	if err != nil {
		return launch{}, err
	}
	l := launch{pkg: p, took: time.Since(start)}
	l.run, err = r.evidence(afterCapture(ctx), e)
	return l, err
}

// launchAll runs the tests of one package after another, so that they do not
// slow each other. Each gets a folder. Ctrl-C leaves out those not yet built.
func (j Job) launchAll(ctx context.Context, c Command, packages []capture.Package, subject string) (launches []launch, err error) {
	if err := j.makeFolder(); err != nil {
		return nil, err
	}
	all := &capture.Evidence{Dir: j.Out.Dir, Subject: subject}
	for i, p := range packages {
		fmt.Fprintf(j.Out.Stderr, "[%d/%d] %s: ", i+1, len(packages), p)
		part := fmt.Sprintf("%d-%s", i+1, path.Base(p.ImportPath))
		l, err := j.launchTests(ctx, c, p, filepath.Join(j.Out.Dir, part))
		if err != nil {
			fmt.Fprintln(j.Out.Stderr, "not run")
			if ctx.Err() == nil || i == 0 {
				return nil, err
			}
			last := launches[i-1].run
			last.Warnings = append(last.Warnings, fmt.Sprintf("the %d packages after this one were not run", len(packages)-i))
			break
		}
		launches, all.Parts = append(launches, l), append(all.Parts, part)
	}
	return launches, all.Save()
}

// launchTests runs one of several packages. Like "go test", it shows what the
// tests print only if they do not pass, and goes on after a build that fails.
func (j Job) launchTests(ctx context.Context, c Command, p capture.Package, dir string) (l launch, err error) {
	if _, err := outdir.Prepare(dir, capture.Files...); err != nil {
		return l, err
	}
	r := reader{log: io.Discard}
	program, buildErr := p.Build(ctx, c.Tests, nil)
	switch {
	case ctx.Err() != nil && buildErr != nil:
		return l, ctx.Err()
	case buildErr != nil:
		fmt.Fprintln(j.Out.Stderr, buildErr)
		e := capture.NotBuilt(p, dir)
		run, err := r.evidence(ctx, e)
		return launch{pkg: p, run: run}, errors.Join(err, e.Save())
	}
	output, err := os.Create(filepath.Join(dir, outputFile))
	if err != nil {
		return l, errors.Join(err, program.Close())
	}
	defer func() { err = errors.Join(err, output.Close(), program.Close()) }()
	if l, err = r.launch(ctx, p, program, dir, capture.RunOptions{Args: c.Args, Limit: c.Limit, Output: output, OneOfSeveral: true}); err != nil {
		return l, err
	}
	problem := l.run.Exit.Problem()
	fmt.Fprintf(j.Out.Stderr, "%s, %s\n", cmp.Or(problem, "ok"), report.Format(float64(l.took), "ns"))
	if problem != "" && !l.run.Exit.RanNothing {
		_, err = io.Copy(j.Out.Stderr, io.NewSectionReader(output, 0, 1<<62))
	}
	return l, err
}
