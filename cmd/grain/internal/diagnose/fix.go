package diagnose

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/outdir"
)

// PatchFile is the name of the patch in an output folder.
const PatchFile = "fix.patch"

// A patched program that has no limit is stopped after this, or after
// trialFactor times what the first run took if that is more.
const (
	trialLimit  = 30 * time.Second
	trialFactor = 5
)

// fixable returns the findings that have a mechanical remedy. They share each Fix with d.
func (d *Diagnosis) fixable() []check.Finding {
	return slices.DeleteFunc(slices.Clone(d.Findings), func(f check.Finding) bool { return f.Fix == nil || len(f.Fix.Edits) == 0 })
}

// writeUntried writes the patch where grain cannot run the program, if one was asked for.
func (j Job) writeUntried(d *Diagnosis) error {
	if !j.Fix {
		return nil
	}
	var kept []check.Finding
	for _, f := range d.fixable() {
		if _, err := newPatch(append(kept, f)...); err != nil {
			f.Fix.Outcome = "It was left out: " + err.Error() + "."
			continue
		}
		kept, f.Fix.Outcome = append(kept, f), "It is untried: grain has not run the program with it."
	}
	return j.writePatch(d, kept, "untried")
}

// writeTried writes the patch, with the fixes that hold. It tries them all at
// once, and if that fails, adds one at a time to those that have held.
func (j Job) writeTried(ctx context.Context, d *Diagnosis, t *trial) error {
	all := d.fixable()
	kept := all
	if len(all) < 2 || t.try(ctx, all) != nil {
		kept = nil
		for _, f := range all {
			if err := t.try(ctx, append(kept, f)); err != nil {
				f.Fix.Outcome = "It was left out: " + err.Error() + "."
			} else {
				kept = append(kept, f)
			}
		}
	}
	for _, f := range kept {
		f.Fix.Verified, f.Fix.Outcome = true, "Grain ran the program with it: this finding is gone, there is no new one, and the program ends no worse."
	}
	return j.writePatch(d, kept, "verified")
}

// writePatch writes the fixes of some findings, which are all in one state.
func (j Job) writePatch(d *Diagnosis, findings []check.Finding, state string) error {
	switch {
	case len(d.fixable()) == 0:
		d.Notes = append(d.Notes, "There is no patch, since no finding has a mechanical remedy.")
		return nil
	case len(findings) == 0:
		d.Notes = append(d.Notes, "There is no patch, since no fix held.")
		return nil
	}
	p, err := newPatch(findings...)
	if err != nil {
		return err
	}
	text, root, err := p.unified()
	if err != nil {
		return err
	}
	var header strings.Builder // git skips it
	for _, f := range findings {
		fmt.Fprintf(&header, "# %s fix for the %s at %s: %s\n", state, f.Kind, f.Place, strings.Join(strings.Fields(f.Fix.Message), " "))
	}
	file, err := outdir.Create(j.Out.Dir, PatchFile)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s\n%s", &header, text)

	fixes, command := fmt.Sprintf("%d %s fixes", len(findings), state), "git apply "+file.Name()
	if len(findings) == 1 {
		fixes = "1 " + state + " fix"
	}
	if here, _ := os.Getwd(); here != root {
		command = fmt.Sprintf("git -C %s apply < %s", root, file.Name())
	}
	d.Notes = append(d.Notes, fmt.Sprintf("The patch has %s. To apply it: %s", fixes, command))
	return errors.Join(err, file.Close())
}

// A trial runs a command again, with a patch.
type trial struct {
	command  Command
	launches []launch // without one
	stdin    *replay
	log      io.Writer
}

// try says why the fixes of some findings do not hold, or returns nil.
func (t *trial) try(ctx context.Context, findings []check.Finding) error {
	p, err := newPatch(findings...)
	if err != nil {
		return err
	}
	tried := false
	for _, before := range t.launches {
		if before.run.Empty() || !before.pkg.Uses(ctx, p.files()) {
			continue
		}
		after, err := t.rerun(ctx, before, p)
		switch {
		case ctx.Err() != nil:
			return errors.New("trying it was interrupted")
		case err == nil:
			err = compare(before.run, after, findings, p)
		}
		if err != nil {
			return errors.New(before.run.named(err.Error()))
		}
		tried = true
	}
	if !tried {
		return errors.New("it changes no file of the program")
	}
	return nil
}

func (t *trial) rerun(ctx context.Context, before launch, p *patch) (_ *Run, err error) {
	c, r := t.command, reader{log: t.log, patched: p.after()}
	fmt.Fprintf(t.log, "Running %s with the patch\n", before.pkg)
	program, err := before.pkg.Build(ctx, c.Tests, r.patched)
	if err != nil {
		return nil, fmt.Errorf("with it, grain %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	defer func() { err = errors.Join(err, program.Close()) }()
	dir, err := os.MkdirTemp("", "grain-trial-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	stdin, done, err := t.stdin.open(true)
	if err != nil {
		return nil, err
	}
	defer done()

	opts := capture.RunOptions{Args: c.Args, Limit: c.Limit, Stdin: stdin, Output: t.log, OneOfSeveral: c.several()}
	if c.several() {
		opts.Output = io.Discard
	}
	// Tests that hung have not shown how long they take.
	if opts.Limit == 0 && (c.Tests.Run == "" || !before.run.Exit.Deadlocked) {
		opts.Limit = max(trialLimit, trialFactor*before.took).Round(time.Second)
	}
	after, err := r.launch(ctx, before.pkg, program, dir, opts)
	return after.run, err
}

// compare says why a run with a patch does not verify the fixes of some findings.
func compare(before, after *Run, fixed []check.Finding, p *patch) error {
	if after.Empty() {
		return errors.New("the run with it left no evidence")
	}
	now := judge("", []*Run{after})
	among := func(old []check.Finding, f check.Finding) bool {
		return slices.ContainsFunc(old, func(o check.Finding) bool {
			return o.Kind == f.Kind && o.File == f.File && p.moved(o.File, o.Line) == f.Line
		})
	}
	for _, f := range slices.Concat(now.Findings, now.Suspects) {
		switch {
		case among(fixed, f):
			return fmt.Errorf("with it, the %s at %s is still there", f.Kind, f.Place)
		case !f.Suspect() && !among(slices.Concat(before.Result.Findings, before.Result.Suspects), f):
			return fmt.Errorf("with it, there is a new finding: %s at %s", f.Kind, f.Place)
		}
	}
	// One that still hangs, with no finding to explain it, may hang where it did.
	if stuck := after.Exit.Deadlocked || after.Exit.Unfinished; stuck && len(now.Findings)+len(now.Ignored) == 0 || worse(*after.Exit, *before.Exit) {
		return errors.New("with it, " + describe(*after.Exit))
	}
	return nil
}

// worse reports whether a program ends worse than it did. A failure is not
// better than a hang: it is what an Unlock too many causes.
func worse(after, before capture.Exit) bool {
	hung := before.Deadlocked || before.Unfinished
	switch {
	case after.Deadlocked, after.Unfinished:
		return !hung
	case after.Stopped:
		return !hung && !before.Stopped
	case after.Failed():
		newly := func(test string) bool { return !slices.Contains(before.FailedTests, test) }
		return hung || !before.Failed() || after.Code != before.Code || slices.ContainsFunc(after.FailedTests, newly)
	}
	return after.RanNothing
}

func describe(exit capture.Exit) string {
	switch {
	case len(exit.FailedTests) > 0:
		return "these tests fail: " + strings.Join(exit.FailedTests, ", ")
	case exit.Problem() != "":
		return exit.Problem()
	}
	return "the program does not end, and was " + exit.Status
}
