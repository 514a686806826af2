package main

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/grain/grain/cmd/grain/internal/experiment"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune"
)

// stdinName is the file name that stands for standard input.
const stdinName = "-"

func newReportCommand() *cobra.Command {
	var out report.Output
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Report on saved results, or compare runs",
		Long: `Report prints tables and writes report.html from results that were saved earlier.

FILE is a folder or results.txt that grain lab or grain tune wrote, which gives the
same verdicts and advice again, or any output of go test -bench, also with -json or
from a CI log. A FILE of - is standard input.

With several files, each later one is compared with the first: which figures changed
significantly and, for lab runs, which verdicts.

Nothing is overwritten: beside an earlier report.html, the page is report-2.html.`,
		Example: `  grain report grain-results/2026-03-01-142500
  go test -run '^$' -bench . -count 10 | grain report -
  grain report old.txt new.txt --out comparison
  grain report results.txt --json`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return usagef("name a results file or folder, or - for standard input")
			}
			if first := slices.Index(files, stdinName); first >= 0 && slices.Contains(files[first+1:], stdinName) {
				return usagef("standard input (-) can be read only once")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			out.Stdout, out.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			if out.Dir != "" { // find out now, not after a long run has been piped in
				if _, err := outdir.Prepare(out.Dir); err != nil {
					return err
				}
			}
			doc, err := describeUntilDone(cmd.Context(), files, cmd.InOrStdin())
			if err != nil {
				return err
			}
			if out.Dir, err = outdir.Prepare(out.Dir); err != nil {
				return err
			}
			return report.Publish(doc, out)
		},
	}
	cmd.Flags().StringVar(&out.Dir, "out", "", "write report.html in `DIR` (default: a new dated folder under "+outdir.Parent+")")
	cmd.Flags().BoolVar(&out.JSON, "json", false, "print one JSON object instead of the tables")
	return cmd
}

// describeUntilDone lets Ctrl-C end the wait for a pipe or a terminal, whose
// reads cannot be cancelled.
func describeUntilDone(ctx context.Context, files []string, stdin io.Reader) (*report.Document, error) {
	var (
		doc  *report.Document
		err  error
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		doc, err = describeFiles(files, stdin)
	}()
	select {
	case <-done:
		return doc, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func describeFiles(files []string, stdin io.Reader) (*report.Document, error) {
	var docs []*report.Document
	for _, file := range files {
		set, err := readResults(file, stdin)
		if err != nil {
			return nil, err
		}
		docs = append(docs, describe(set))
	}
	if len(docs) == 1 {
		return docs[0], nil
	}
	return report.Compare(docs[0], docs[1:]...)
}

func readResults(file string, stdin io.Reader) (*result.Set, error) {
	if file == stdinName {
		return result.Read(stdin, "standard input")
	}
	return result.Load(file)
}

// describe asks the command that wrote the results what they mean.
func describe(set *result.Set) *report.Document {
	switch set.Kind {
	case result.Lab:
		return experiment.Document(set)
	case result.Tune:
		return tune.Document(set)
	}
	doc := report.Benchmarks(set)
	if tune.HasSweeps(set) { // plain go test output, in which other benchmarks may stand beside them
		sweeps := tune.Document(set)
		sweeps.Sections = append(sweeps.Sections, doc.Sections...)
		return sweeps
	}
	return doc
}
