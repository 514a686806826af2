// Package lab takes a run of the lab from its plan to its report.
package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/experiment"
	"github.com/grain/grain/cmd/grain/internal/machine"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
)

// Options are the user's choices.
type Options struct {
	Size        experiment.Size
	Experiments []string      // all, if empty
	Version     string        // of this program
	Output      report.Output // an empty Dir means a new dated folder
}

// Run measures and then reports. It reports even if ctx ends first or a case
// fails, and returns an error for either.
func Run(ctx context.Context, o Options) error {
	dir, err := outdir.Prepare(o.Output.Dir, result.FileName, report.FileName)
	if err != nil {
		return err
	}
	o.Output.Dir = dir
	load := func() (*result.Set, error) { return result.Load(dir) }

	facts := machine.Inspect(ctx)
	plan := experiment.NewPlan(o.Size, o.Experiments, facts)
	out, err := result.Create(dir, result.Lab, slices.Concat(facts.Config(), plan.Config(), []result.Config{{Key: "version", Value: o.Version}}))
	if err != nil {
		return err
	}
	job, meter := experiment.NewJob(plan, load), progress.New(o.Output.Stderr)
	meter.Printf("This %s run will take about %s. Its samples go to %s.", plan.Size, progress.Approx(job.Estimate()), out.Path())
	measureErr := errors.Join(measure(ctx, job, facts.Warnings(), out, meter), out.Close())

	// The report comes from the file, so "grain report" cannot disagree with it.
	set, err := load()
	if err != nil {
		return errors.Join(measureErr, err)
	}
	if err := report.Publish(experiment.Document(set), o.Output); err != nil {
		return err
	}
	return measureErr
}

func measure(ctx context.Context, job runner.Job, warnings []string, out *result.Writer, meter *progress.Meter) error {
	for _, text := range warnings {
		meter.Printf("warning: %s", text)
		if err := out.Note(result.Note{Kind: runner.Warning, Text: text}); err != nil {
			return err
		}
	}
	failed, err := job.Run(ctx, out, meter)
	switch {
	case ctx.Err() != nil:
		return errors.Join(ctx.Err(), out.Note(result.Note{Kind: runner.Warning, Text: "the run was interrupted, so some cases have few samples or none"}))
	case err == nil && failed > 0:
		return fmt.Errorf("%d of the cases failed; the warnings in the report say why", failed)
	}
	return err
}
