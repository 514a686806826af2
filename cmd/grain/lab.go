package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/grain/grain/cmd/grain/internal/experiment"
	"github.com/grain/grain/cmd/grain/internal/lab"
	"github.com/grain/grain/cmd/grain/internal/loopback"
	"github.com/grain/grain/cmd/grain/internal/outdir"
	"github.com/grain/grain/cmd/grain/internal/report"
)

func newLabCommand() *cobra.Command {
	var quick, full, list bool
	var out report.Output
	cmd := &cobra.Command{
		Use:   "lab [EXPERIMENT...]",
		Short: "Rerun five studies of goroutine cost and judge their claims",
		Long: `Lab repeats the experiments from five articles about what goroutines cost. It
tells you which of their claims hold on this machine, and what to do about it.

It runs every experiment unless you name some. That takes about five minutes on
two cores. Close other programs first.

It prints advice and verdicts. It also prints tables if you name experiments or
add --tables. It saves the samples (results.txt) and a full report (report.html)
in a new folder. If you press Ctrl-C, it reports what it has measured so far.

The exit code is 1 if a measurement failed, 2 for a usage error, and 130 after
Ctrl-C. A claim that does not hold is not a failure.`,
		Example: `  grain lab --quick          run every experiment at small sizes, in under a minute
  grain lab                  run them at the usual sizes, up to a million goroutines
  grain lab spawn memory     run only these two
  grain lab server --full    run one at the published size
  grain lab --list           list the experiments
  grain lab --quick --json --out results > verdicts.json`,
		ValidArgs: experiment.Names(),
		Args:      func(_ *cobra.Command, names []string) error { return experiment.Check(names) },
		RunE: func(cmd *cobra.Command, names []string) error {
			out.Stdout, out.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			size := experiment.Default
			switch {
			case quick && full:
				return usagef("--quick and --full cannot be used together")
			case list:
				return listExperiments(out.Stdout, names, out.JSON)
			case quick:
				size = experiment.Quick
			case full:
				size = experiment.Full
			}
			return lab.Run(cmd.Context(), lab.Options{Size: size, Experiments: names, Version: buildVersion(), Output: out})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&quick, "quick", false, "run at small sizes, in under a minute")
	flags.BoolVar(&full, "full", false, "run at the published sizes, which takes an hour or more")
	flags.BoolVar(&list, "list", false, "list the experiments without running them")
	flags.BoolVar(&out.Tables, "tables", false, "also print the rule for each claim, and each experiment's tables")
	flags.BoolVar(&out.JSON, "json", false, "print one JSON object instead of the tables")
	flags.StringVar(&out.Dir, "out", "", "write the results to `DIR` (default: a new dated folder under "+outdir.Parent+")")
	return cmd
}

func listExperiments(w io.Writer, names []string, asJSON bool) error {
	entries := slices.DeleteFunc(experiment.List(), func(e experiment.Entry) bool { return len(names) > 0 && !slices.Contains(names, e.Name) })
	if asJSON {
		return json.NewEncoder(w).Encode(map[string][]experiment.Entry{"experiments": entries})
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\n", e.Name, e.Question)
	}
	return table.Flush()
}

// newLabChildCommands returns what the lab's child processes run.
func newLabChildCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: experiment.SampleCommand + " EXPERIMENT CASE PLAN", Hidden: true, Args: cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Reset() // a child has nothing to save
			return experiment.Sample(args[0], args[1], args[2], cmd.OutOrStdout())
		},
	}, {
		Use: loopback.Command + " SPEC", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Reset()
			return loopback.Serve(args[0], cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}}
}
