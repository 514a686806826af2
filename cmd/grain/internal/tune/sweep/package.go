// Package sweep tunes a function that a benchmark hands to grainbench.Sweep: it
// builds and runs the benchmark, and turns the samples into advice.
package sweep

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
	protocol "github.com/grain/grain/internal/sweep"
)

// noteFailed is the kind of note that says why a benchmark could not be measured.
const noteFailed = "failed"

// Options say how to measure a package.
type Options struct {
	Bench   string        // a regular expression for the top-level benchmarks to consider
	Ceiling int           // the most calls at once in any case; 0 for no bound
	Budget  time.Duration // the time to spend on each sweep
	Timeout time.Duration // the longest that one case may take
}

// A Package is a Go package whose benchmarks call grainbench.Sweep.
type Package struct {
	opts       Options
	importPath string
	binary     testBinary
	build      *debug.BuildInfo
	seed       uint64
	sweeps     []sample  // for each, a serial run of its first item
	failures   []failure // benchmarks that failed before a sweep of theirs showed
}

// A failure is a benchmark that could not be measured.
type failure struct {
	benchmark string
	err       error
}

func (f failure) Error() string { return fmt.Sprintf("Benchmark%s failed: %v", f.benchmark, f.err) }

// Open builds the benchmarks of the package that pattern names, and
// finds its sweeps.
func Open(ctx context.Context, pattern string, opts Options) (*Package, error) {
	temp, err := os.MkdirTemp("", "grain-tune-")
	if err == nil {
		temp, err = filepath.Abs(temp)
	}
	if err != nil {
		return nil, fmt.Errorf("making a folder for the test binary: %w", err)
	}
	// Windows needs the suffix, and no other system minds it.
	p := &Package{opts: opts, seed: rand.Uint64(), binary: testBinary{path: filepath.Join(temp, "sweep.test.exe"), timeout: opts.Timeout}}
	if err := p.prepare(ctx, pattern); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Package) prepare(ctx context.Context, pattern string) error {
	pkg, err := build(ctx, pattern, p.binary.path)
	if err != nil {
		return err
	}
	p.importPath, p.binary.dir = pkg.ImportPath, pkg.Dir
	if p.build, err = buildinfo.ReadFile(p.binary.path); err != nil {
		return err
	}
	benchmarks, err := p.binary.benchmarks(ctx, cmp.Or(p.opts.Bench, "."))
	if err != nil {
		return fmt.Errorf("the tests of %s do not start: %w", p.importPath, err)
	}
	// Only running a benchmark shows its sweeps' names. Each gets a process, so
	// that one which crashes hides no other.
	for _, name := range pkg.maySweep(benchmarks) {
		found, err := p.binary.run(ctx, name, protocol.Plan{{Case: serial, Items: 1}}, 0)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		p.sweeps = append(p.sweeps, found...)
		if err != nil {
			p.failures = append(p.failures, failure{name, err})
		}
	}
	switch {
	case len(p.sweeps) > 0:
		return nil
	case len(p.failures) > 0:
		return joined(p.failures)
	case p.opts.Bench != "":
		return fmt.Errorf("no benchmark in %s matches --bench %s and calls grainbench.Sweep", p.importPath, p.opts.Bench)
	default:
		return noSweep(p.importPath)
	}
}

func joined(failures []failure) error {
	errs := make([]error, len(failures))
	for i, f := range failures {
		errs[i] = f
	}
	return errors.Join(errs...)
}

// Config implements tune.Subject. The Go version is that of the test binary.
func (p *Package) Config(machine []result.Config) []result.Config {
	return append(slices.DeleteFunc(slices.Clone(machine), func(c result.Config) bool { return c.Key == "go" }),
		result.Config{Key: "go", Value: p.build.GoVersion},
		result.Config{Key: "pkg", Value: p.importPath},
		result.Config{Key: "seed", Value: strconv.FormatUint(p.seed, 10)},
	)
}

// Warnings implements tune.Subject.
func (p *Package) Warnings() []string {
	if slices.Contains(p.build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"the benchmarks were built with the race detector, which distorts every figure: take -race out of GOFLAGS"}
	}
	return nil
}

// Measure implements tune.Subject. A sweep that fails does not stop the others.
func (p *Package) Measure(ctx context.Context, w *result.Writer, meter *progress.Meter) error {
	failures := slices.Clone(p.failures)
	for i, first := range p.sweeps {
		later := time.Duration(len(p.sweeps)-1-i) * p.opts.Budget
		s := &sweeper{
			run: func(plan protocol.Plan, atLeast time.Duration) ([]sample, error) {
				return p.binary.run(ctx, first.Sweep, plan, atLeast)
			},
			progress: func(round int, left time.Duration) {
				meter.Update(fmt.Sprintf("Benchmark%s, round %d", first.Sweep, round), left+later)
			},
			w:       w,
			budget:  p.opts.Budget,
			ceiling: p.opts.Ceiling,
			shuffle: rand.New(rand.NewPCG(p.seed, uint64(i))),
		}
		err := s.measure(first)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			failures = append(failures, failure{first.Sweep, err})
		}
	}
	for _, f := range failures {
		if err := w.Note(result.Note{Kind: noteFailed, Name: f.benchmark, Text: f.err.Error()}); err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), joined(failures))
}

// Close removes the test binary.
func (p *Package) Close() error { return os.RemoveAll(filepath.Dir(p.binary.path)) }
