package main

import (
	"context"
	"errors"
	"fmt"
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
	var (
		out      report.Output
		query    result.Query
		failOver percentFlag
	)
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Report on saved results, or compare runs",
		Long: `Report summarises saved results. It prints tables and writes report.html.

FILE can be the output of go test -bench, with or without -json, or a CI log that
contains it. It can also be a folder or results.txt from grain lab or grain tune,
which gives the same verdicts and advice again. Use - for standard input.

If you name several files, report compares each later one with the first. It shows
which figures became better or worse and, for lab runs, which verdicts changed.

With --by, it compares the values of a key instead of files. A key comes from a
"key: value" line, such as commit, or from a benchmark's name, such as /impl in
BenchmarkSort/impl=heap. Keys and filters have the same syntax as in benchstat.

Report never overwrites a file. If report.html exists, it writes report-2.html.`,
		Example: `  grain report grain-results/2026-03-01-142500
  go test -run '^$' -bench . -count 10 | grain report -
  grain report old.txt new.txt --markdown --fail-over 5
  grain report results.txt --by /impl --filter '.name:Sort .unit:ns/op'`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return usagef("name a results file or folder, or - for standard input")
			}
			if first := slices.Index(files, stdinName); first >= 0 && slices.Contains(files[first+1:], stdinName) {
				return usagef("standard input (-) can be read only once")
			}
			if failOver.given && len(files) == 1 && query.By == "" {
				return usagef("--fail-over needs something to compare: a second file, or --by")
			}
			return query.Check()
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			out.Stdout, out.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			doc, sets, err := readAndDescribe(cmd, files, query)
			if err != nil {
				if failOver.given && out.Markdown { // the comment must not be empty
					return errors.Join(err, report.Markdown(out.Stdout, report.Unjudged(failOver.percent, err)))
				}
				return err
			}
			if !failOver.given {
				return publishReport(doc, out)
			}
			if query.By == "" {
				sets = sets[1:] // a failure in the baseline may be what the change mends
			}
			gate := doc.ApplyGate(failOver.percent, sets)
			return errors.Join(publishReport(doc, out), tellGate(gate, out.Stderr))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&query.By, "by", "", "compare the values of `KEY`, each with the first one seen")
	flags.StringVar(&query.Filter, "filter", "", "keep only the results that match `EXPR`")
	flags.StringVar(&query.Ignore, "ignore", "", "combine samples that differ only in these `KEYS`, separated by commas")
	flags.Var(&failOver, "fail-over", "exit with 3 if a benchmark is worse by more than `PCT` percent, and with 1 if that cannot be judged")
	flags.StringVar(&out.Dir, "out", "", "write report.html in `DIR` (default: a new dated folder under "+outdir.Parent+")")
	flags.BoolVar(&out.JSON, "json", false, "print one JSON object instead of the tables")
	flags.BoolVar(&out.Markdown, "markdown", false, "print Markdown for a pull request")
	flags.BoolVar(&out.Tables, "tables", false, "also print the rules and tables of a lab run")
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}

func readAndDescribe(cmd *cobra.Command, files []string, query result.Query) (*report.Document, []*result.Set, error) {
	sets, err := readUntilDone(cmd.Context(), files, cmd.InOrStdin())
	if err != nil {
		return nil, nil, err
	}
	doc, err := describeAll(sets, query)
	return doc, sets, err
}

// publishReport prints the report even where its page cannot be saved, as in a
// read-only checkout. That is an error only if the user asked for the page.
func publishReport(doc *report.Document, out report.Output) error {
	path, saveErr := outdir.Prepare(out.Dir)
	if saveErr == nil { // the page comes first: a closed pipe on standard output ends the process
		path, saveErr = report.SavePage(doc, path)
	}
	printErr := report.Print(doc, out)
	switch {
	case saveErr == nil:
		fmt.Fprintf(out.Stderr, "Report: %s\n", path)
	case out.Dir == "":
		fmt.Fprintf(out.Stderr, "grain: report.html was not saved: %v; use --out to name another folder\n", saveErr)
		saveErr = nil
	}
	return errors.Join(saveErr, printErr)
}

// readUntilDone lets Ctrl-C end the wait for a pipe or a terminal, whose reads
// cannot be cancelled.
func readUntilDone(ctx context.Context, files []string, stdin io.Reader) ([]*result.Set, error) {
	var (
		sets = make([]*result.Set, len(files))
		err  error
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		for i := 0; i < len(files) && err == nil; i++ {
			sets[i], err = readResults(files[i], stdin)
		}
	}()
	select {
	case <-done:
		return sets, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readResults(file string, stdin io.Reader) (*result.Set, error) {
	if file == stdinName {
		return result.Read(stdin, "standard input")
	}
	return result.Load(file)
}

func describeAll(sets []*result.Set, query result.Query) (*report.Document, error) {
	if query.By != "" {
		all, runs, err := query.Split(sets...)
		if err != nil {
			return nil, err
		}
		return report.CompareBy(query.By, all, result.Align(runs))
	}
	describeOne := describe
	if query != (result.Query{}) {
		sets, describeOne = slices.Clone(sets), report.Benchmarks
		for i, set := range sets {
			var err error
			if sets[i], err = query.Select(set); err != nil {
				return nil, err
			}
		}
	}
	if len(sets) == 1 {
		return describeOne(sets[0]), nil
	}
	var docs []*report.Document
	for _, set := range result.Align(sets) {
		docs = append(docs, describeOne(set))
	}
	return report.Compare(docs[0], docs[1:]...)
}

// describe asks the command that wrote the results what they mean.
func describe(set *result.Set) *report.Document {
	var doc *report.Document
	first := set.FirstRun()
	switch {
	case set.Kind == result.Lab:
		doc = experiment.Document(first)
	case set.Kind == result.Tune:
		doc = tune.Document(first)
	case tune.HasSweeps(set): // plain go test output, in which other benchmarks may stand beside them
		doc = tune.Document(first)
		doc.Sections = append(doc.Sections, report.Benchmarks(set).Sections...)
	default:
		return report.Benchmarks(set)
	}
	if doc.Set = set; len(first.Series) < len(set.Series) {
		doc.Warnings = append(doc.Warnings, "the advice and verdicts are those of the first run in the file")
	}
	return doc
}
