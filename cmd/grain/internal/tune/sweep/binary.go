package sweep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/child"
	"github.com/grain/grain/cmd/grain/internal/result"
	protocol "github.com/grain/grain/internal/sweep"
)

const maxOutput = 64 << 20 // bytes from one run of a test binary

// A testBinary is the compiled tests of a package.
type testBinary struct {
	path    string
	dir     string        // the package's folder, where "go test" would run it
	timeout time.Duration // the longest that it may be silent
}

// A sample is one line of a sweep's output.
type sample struct {
	protocol.Name
	line   string // the name as printed
	values []result.Value
}

// value returns the figure in a unit, or 0.
func (s sample) value(unit string) float64 {
	if i := slices.IndexFunc(s.values, func(v result.Value) bool { return v.Unit == unit }); i >= 0 {
		return s.values[i].Value
	}
	return 0
}

// benchmarks lists the top-level benchmarks that match pattern.
func (t testBinary) benchmarks(ctx context.Context, pattern string) ([]string, error) {
	out, err := t.output(ctx, nil, "-test.list="+pattern)
	var names []string
	for line := range strings.Lines(string(out)) {
		if f := strings.Fields(line); len(f) == 1 && strings.HasPrefix(f[0], "Benchmark") {
			names = append(names, strings.TrimPrefix(f[0], "Benchmark"))
		}
	}
	return names, err
}

// run has the sweeps of one benchmark follow a plan, each case for at least one
// pass and for atLeast. With an error it returns the samples that came before.
func (t testBinary) run(ctx context.Context, benchmark string, plan protocol.Plan, atLeast time.Duration) ([]sample, error) {
	benchtime := "1x"
	if atLeast > 0 {
		benchtime = atLeast.String()
	}
	levels := strings.Split("Benchmark"+benchmark, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	out, runErr := t.output(ctx, []string{protocol.PlanVariable + "=" + plan.String()},
		"-test.run=^$", "-test.bench="+strings.Join(levels, "/"), "-test.benchtime="+benchtime)

	set, err := result.Read(bytes.NewReader(out), "the output of Benchmark"+benchmark)
	switch {
	case err == nil:
		return samplesIn(set), runErr
	case runErr != nil || errors.Is(err, result.ErrNoResults):
		return nil, runErr
	default:
		return nil, err
	}
}

func samplesIn(set *result.Set) []sample {
	var samples []sample
	for _, series := range set.Series {
		name, ok := protocol.ParseName(series.Name)
		if !ok {
			continue
		}
		if len(samples) == 0 || samples[len(samples)-1].line != series.Name {
			samples = append(samples, sample{Name: name, line: series.Name})
		}
		last := &samples[len(samples)-1]
		last.values = append(last.values, result.Value{Value: series.Values[0], Unit: series.Unit})
	}
	return slices.DeleteFunc(samples, func(s sample) bool { return s.value(protocol.UnitItems) < 1 })
}

// output runs the binary and returns its standard output, as far as it got.
func (t testBinary) output(ctx context.Context, env []string, args ...string) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	silence := time.AfterFunc(t.timeout, func() {
		stop(stuck(fmt.Sprintf("it gave no result for %v and was stopped: it hangs, or needs a longer --timeout", t.timeout)))
	})
	defer silence.Stop()
	stdout := &capture{stop: stop, wrote: func() { silence.Reset(t.timeout) }}
	stderr := &capture{stop: stop, wrote: func() {}}

	cmd := child.Command(ctx, t.path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.dir, stdout, stderr
	cmd.Env = append(cmd.Environ(), env...)
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		err = stopped(ctx)
	case err != nil:
		err = fmt.Errorf("%w\n%s", err, excerpt(string(stdout.text)+"\n"+string(stderr.text)))
	}
	return stdout.text, err
}

// stopped says why ctx ended, in a way that matches ctx.Err() only if the
// reason lies with the caller.
func stopped(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.As(cause, new(stuck)) {
		return cause
	}
	return ctx.Err()
}

// stuck is a reason for which a test binary had to be killed.
type stuck string

func (s stuck) Error() string { return string(s) }

// A capture keeps what a process writes, and stops one that writes too much.
type capture struct {
	text  []byte
	wrote func()
	stop  context.CancelCauseFunc
}

func (c *capture) Write(p []byte) (int, error) {
	if len(c.text)+len(p) > maxOutput {
		c.stop(stuck(fmt.Sprintf("it printed over %d MiB and was stopped: have it print less while it is measured", maxOutput>>20)))
		return len(p), nil
	}
	c.wrote()
	c.text = append(c.text, p...)
	return len(p), nil
}

var (
	failureStart = regexp.MustCompile(`(?m)(--- FAIL|^panic: |^fatal error: )`)
	routineLine  = regexp.MustCompile(`^(goos|goarch|pkg|cpu): |^(PASS|FAIL)?$`)
)

// excerpt picks the lines of a failed run that are likely to say why it failed:
// those from the first sign of failure on, or else the last.
func excerpt(output string) string {
	const most = 20
	start := failureStart.FindStringIndex(output)
	if start != nil {
		output = output[start[0]:]
	}
	lines := slices.DeleteFunc(strings.Split(output, "\n"), routineLine.MatchString)
	if start == nil {
		lines = lines[max(0, len(lines)-most):]
	}
	return strings.Join(lines[:min(most, len(lines))], "\n")
}
