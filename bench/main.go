// Bench runs grain beside other Go pools, checks their results, and marks each
// of grain's speed targets met or missed. docs/performance.md gives the method.
//
//	go run ./bench [flags] [PATTERN...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

const usage = `usage: go run ./bench [flags] [PATTERN...]

Runs the rows whose name matches any PATTERN, a regular expression, or else all.
Examples: ^cost/    'cost/pool8?/add'    backend/.*/limiter
The exit code is 1 for a wrong result or a failure, and 0 for a missed target.

`

type options struct {
	patterns          []*regexp.Regexp
	quick, noPeers    bool
	list, all         bool
	rounds            int
	profile, pagePath string
}

func main() {
	serveIfChild()
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

func run(args []string, stdout, stderr io.Writer) (exitCode int) {
	opts, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	var sections []*section
	if err == nil {
		sections, err = opts.choose()
	}
	if err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 2
	}
	if err := opts.execute(sections, stdout); err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 1
	}
	return 0
}

func parse(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.BoolVar(&o.quick, "quick", false, "run everything once at small sizes, checking results but no target")
	flags.BoolVar(&o.noPeers, "nopeers", false, "run only grain and its baselines: the hand split, a plain loop, fixed sizes")
	flags.BoolVar(&o.list, "list", false, "print the names of the rows and run nothing")
	flags.BoolVar(&o.all, "all", false, "give every contender a line, not only grain")
	flags.IntVar(&o.rounds, "rounds", 0, "take `n` rounds, in place of each section's own number")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of this process to `file`, tagged by row and contender")
	flags.StringVar(&o.pagePath, "write", "", "rewrite the tables of this Markdown `page`, and the chart beside it")
	flags.SetOutput(io.Discard) // run prints the error.
	for {
		if err := flags.Parse(args); err != nil {
			fmt.Fprint(stderr, usage)
			flags.SetOutput(stderr)
			flags.PrintDefaults()
			return o, err
		}
		if flags.NArg() == 0 {
			break
		}
		pattern, err := regexp.Compile(flags.Arg(0))
		if err != nil {
			return o, err
		}
		o.patterns, args = append(o.patterns, pattern), flags.Args()[1:]
	}
	switch {
	case o.rounds < 0:
		return o, fmt.Errorf("-rounds is %d; it must be at least 1", o.rounds)
	case o.pagePath != "" && (o.quick || o.noPeers || o.profile != ""):
		return o, errors.New("-write needs full, undisturbed figures: leave out -quick, -nopeers and -cpuprofile")
	}
	return o, nil
}

// choose cuts the catalog down to what the options select.
func (o options) choose() ([]*section, error) {
	var chosen []*section
	used := map[*regexp.Regexp]bool{}
	for _, s := range catalog(sizes{o.quick}) {
		whole := len(s.rows)
		s.rows = slices.DeleteFunc(s.rows, func(r *row) bool {
			keep := len(o.patterns) == 0
			for _, p := range o.patterns {
				if p.MatchString(s.path(r)) {
					keep, used[p] = true, true
				}
			}
			return !keep
		})
		if len(s.rows) == 0 {
			continue
		}
		if o.pagePath != "" && len(s.rows) < whole {
			return nil, fmt.Errorf("-write needs whole sections, but only a part of %q is selected", s.name)
		}
		for _, r := range s.rows {
			r.contenders = slices.DeleteFunc(r.contenders, func(c *contender) bool { return o.noPeers && c.role == peer })
		}
		if o.rounds > 0 || o.quick {
			s.rounds = max(1, o.rounds)
		}
		chosen = append(chosen, s)
	}
	for _, p := range o.patterns {
		if !used[p] {
			return nil, fmt.Errorf("no row matches %q; -list prints their names", p)
		}
	}
	if o.pagePath != "" {
		return chosen, checkPage(o.pagePath, chosen)
	}
	return chosen, nil
}

func (o options) execute(sections []*section, stdout io.Writer) (err error) {
	if o.list {
		for _, s := range sections {
			for _, r := range s.rows {
				fmt.Fprintln(stdout, s.path(r))
			}
		}
		return nil
	}
	if o.profile != "" {
		file, createErr := os.Create(o.profile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Fprint(stdout, describeMachine())
	for _, s := range sections {
		fmt.Fprintf(stdout, "\n== %s: %s (rounds: %d)\n", s.name, s.title, s.rounds)
		start := time.Now()
		if err := s.measure(sizes{o.quick}); err != nil {
			return err
		}
		fmt.Fprintf(stdout, "%s(%.1f s)\n", s.table(o.all, !o.quick).text(), time.Since(start).Seconds())
		if o.pagePath != "" { // Now, so that an interrupted run keeps its finished sections.
			if err := writePage(o.pagePath, s); err != nil {
				return err
			}
		}
	}
	if o.quick {
		fmt.Fprintln(stdout, "\nAll results were right. A quick run is too short to judge targets or compare figures.")
	} else {
		fmt.Fprintf(stdout, "\n%s", summary(sections))
	}
	return nil
}
