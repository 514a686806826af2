package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/grain/grain/cmd/grain/internal/httpget"
	"github.com/grain/grain/cmd/grain/internal/machine"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune"
)

// What the flags that both kinds of subject share default to.
const (
	defaultBudget      = 20 * time.Second
	defaultCaseTimeout = 2 * time.Minute

	defaultConcurrency    = 256
	defaultStep           = time.Second
	defaultRequestTimeout = 10 * time.Second
)

func newTuneCommand() *cobra.Command {
	var flags tuneFlags
	cmd := &cobra.Command{
		Use:   "tune PACKAGE | URL",
		Short: "Find the concurrency that suits your own function or HTTP service",
		Long: `Find the concurrency that suits your own function or HTTP service.

With a PACKAGE, tune runs each of its benchmarks that calls grainbench.Sweep:

  func BenchmarkWork(b *testing.B) {
      grainbench.Sweep(b, len(items), func(ctx context.Context, i int) error { return work(ctx, items[i]) })
  }

Such a benchmark is called a sweep. Tune tells you whether the function is faster
in parallel, how many workers and what batch size to use, and what code to write.

With a URL, tune sends more and more requests at once, until throughput stops
rising or errors rise. It then tells you what limit or rate to set. This is real
load, so any host other than loopback needs --allow-remote.

Tune saves results.txt and report.html, even if you press Ctrl-C.`,
		Example: `  grain tune .
  grain tune ./thumbs --bench Resize --json
  grain tune http://localhost:8080/search?q=go
  grain tune http://localhost:8080/orders -H 'Content-Type: application/json' -d @order.json
  grain tune https://staging.example.com/ --allow-remote -c 64 -z 5s`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New(`name one package or URL, as in "grain tune ." or "grain tune http://localhost:8080/"`)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			open := flags.openPackage
			if httpget.IsURL(args[0]) {
				open = flags.openService
			}
			subject, err := open(cmd, args[0])
			if err != nil {
				return err
			}
			out := report.Output{Dir: flags.out, JSON: flags.json, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
			return errors.Join(runTune(cmd.Context(), subject, out), subject.Close())
		},
	}
	flags.register(cmd)
	return cmd
}

// runTune measures the subject and reports on as much as was measured.
func runTune(ctx context.Context, subject tune.Subject, out report.Output) error {
	var err error
	if out.Dir, err = outdir.Prepare(out.Dir, result.FileName, report.FileName); err != nil {
		return err
	}
	facts := machine.Inspect(ctx)
	w, err := result.Create(out.Dir, result.Tune, subject.Config(facts.Config()))
	if err != nil {
		return err
	}
	meter := progress.New(out.Stderr)
	for _, warning := range slices.Concat(facts.Warnings(), subject.Warnings()) {
		meter.Printf("warning: %s", warning)
		err = cmp.Or(err, w.Note(result.Note{Kind: tune.NoteWarning, Text: warning}))
	}
	if err == nil {
		err = subject.Measure(ctx, w, meter)
	}
	meter.Clear()
	if ctx.Err() != nil {
		err = errors.Join(err, w.Note(result.Note{Kind: tune.NoteWarning, Text: "the run was interrupted, so this report covers only what was measured until then"}))
	}
	err = errors.Join(err, w.Close())

	set, loadErr := result.Load(w.Path())
	if loadErr != nil {
		return cmp.Or(err, loadErr)
	}
	return errors.Join(err, report.Publish(tune.Document(set), out))
}
