// Grain measures what goroutines cost on this machine and says what to do
// about it. Run "grain help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitGate        = 3
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "grain",
		Short: "Measure, diagnose and tune concurrent Go programs",
		Example: `  grain lab --quick     measure what goroutines cost here, in under a minute
  grain diagnose .      find what is wrong with this program's goroutines
  grain tune .          find the best number of workers for a function
  grain report old new  show what changed between two benchmark runs
  grain help lab        read more about one command`,
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(newDiagnoseCommand())
	root.AddCommand(newTuneCommand())
	root.AddCommand(newLabCommand())
	root.AddCommand(newLabChildCommands()...)
	root.AddCommand(newVersionCommand())
	root.AddCommand(newReportCommand())
	return root
}

// A usageError is a mistake in the command line. Cobra's own complaints about
// commands, flags and Args count as such without it.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usagef returns an error that makes the command exit with exitUsage.
func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// A gateError says that a check which the user asked for did not pass. It makes
// the command exit with exitGate.
type gateError struct{ error }

// run executes one command line and returns its exit code. Commands watch
// their context, which ends on Ctrl-C.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	accepted := false // cobra found nothing wrong with the command line
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Cobra makes these two checks only after this hook.
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		accepted = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case ctx.Err() != nil:
		if err != nil && !errors.Is(err, ctx.Err()) {
			fmt.Fprintln(stderr, "grain:", err)
		}
		fmt.Fprintln(stderr, "grain: interrupted")
		return exitInterrupted
	case err == nil:
		return 0
	case !accepted || errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "grain: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
		return exitUsage
	case errors.As(err, new(gateError)):
		fmt.Fprintln(stderr, "grain:", err)
		return exitGate
	default:
		fmt.Fprintln(stderr, "grain:", err)
		return exitFailed
	}
}
