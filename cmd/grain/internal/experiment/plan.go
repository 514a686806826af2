package experiment

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/machine"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

// A Size says how much a run measures.
type Size string

// The sizes.
const (
	Quick   Size = "quick"
	Default Size = "default"
	Full    Size = "full"
)

// edition numbers the ways in which this program has sized and measured its
// cases. A results file is read by the edition that wrote it.
//
// In edition 1, which files do not name, the quick size ran fewer tasks in
// every case, and resident memory was a process's size and not its growth.
// Before edition 3, spawn had no shape with a channel for each task.
const edition = 3

// A Plan is all that decides which cases a run has. It is stored in the results
// file and passed to each child, so all of them build the same cases.
type Plan struct {
	Edition     int
	Size        Size
	Experiments []string // all, if empty
	Procs       int      // P: GOMAXPROCS, where a case sets no other
	Cores       int
	StepsPerMs  int // of workload.Spin
	Seed        uint64
}

// NewPlan plans a run of the named experiments, or of all, on this machine.
func NewPlan(size Size, names []string, facts machine.Facts) Plan {
	p := Plan{
		Edition:     edition,
		Size:        size,
		Experiments: slices.DeleteFunc(Names(), func(name string) bool { return len(names) > 0 && !slices.Contains(names, name) }),
		Procs:       facts.Procs,
		Cores:       facts.Cores,
		StepsPerMs:  workload.Steps(time.Millisecond),
		Seed:        uint64(rand.Uint32()),
	}
	if os.Getenv("GOMAXPROCS") == "" {
		// Go rounds a CPU quota up, which would oversubscribe every case.
		p.Procs = min(p.Procs, p.Cores)
	}
	return p
}

// Config returns the configuration lines that, with those of the machine, let
// Document rebuild the plan.
func (p Plan) Config() []result.Config {
	return []result.Config{
		{Key: "size", Value: string(p.Size)},
		{Key: "experiments", Value: strings.Join(p.Experiments, " ")},
		{Key: "seed", Value: strconv.FormatUint(p.Seed, 10)},
		{Key: "grain-edition", Value: strconv.Itoa(p.Edition)},
		{Key: "grain-procs", Value: strconv.Itoa(p.Procs)},
		{Key: "grain-steps-per-ms", Value: strconv.Itoa(p.StepsPerMs)},
	}
}

// planOf rebuilds the plan of a results file, as far as a report needs it.
func planOf(set *result.Set) Plan {
	count := func(key string) int {
		n, _ := strconv.ParseInt(set.Value(key), 10, 16) // 0 if it is missing
		return max(int(n), 1)
	}
	p := Plan{Edition: count("grain-edition"), Size: Size(set.Value("size")), Experiments: strings.Fields(set.Value("experiments")), Procs: count("grain-procs"), Cores: count("cores")}
	if p.Size != Quick && p.Size != Full {
		p.Size = Default
	}
	return p
}

// pick returns the value for the plan's size.
func pick[T any](p Plan, quick, usual, full T) T {
	switch p.Size {
	case Quick:
		return quick
	case Full:
		return full
	}
	return usual
}

// unreduced returns the plan by which to size a case whose figure depends on
// its size: a quick run then measures what a default run does, less often.
func (p Plan) unreduced() Plan {
	if p.Size == Quick && p.Edition > 1 {
		p.Size = Default
	}
	return p
}

// quick reports whether the plan has fewer tasks than the default size.
func (p Plan) quick() bool { return p.Size == Quick }

func (p Plan) schedule() runner.Schedule {
	const patience = 15 * time.Second
	return pick(p,
		runner.Schedule{Rounds: verdict.MinRounds, MoreRounds: 28, Allowance: 0, Budget: 56 * time.Second, Reserve: time.Second, Limit: 58 * time.Second, Patience: patience},
		runner.Schedule{Rounds: verdict.MinRounds, MoreRounds: 53, Allowance: 250 * time.Millisecond, Budget: 335 * time.Second, Reserve: 10 * time.Second, Limit: 350 * time.Second, Patience: patience},
		runner.Schedule{Rounds: 10, MoreRounds: 20, Allowance: 30 * time.Second, Budget: 4 * time.Hour, Limit: math.MaxInt64, Patience: 4 * patience},
	)
}

// benchtime is how long a sample repeats a short job.
func (p Plan) benchtime() time.Duration {
	return pick(p, 6*time.Millisecond, 40*time.Millisecond, 500*time.Millisecond)
}

// spin returns a task that keeps a core busy for d.
func (p Plan) spin(d time.Duration) workload.Task {
	return workload.Spin(max(1, int(float64(p.StepsPerMs)*float64(d)/float64(time.Millisecond))))
}

// memoryUnit returns the unit and the name of a figure of memory: its growth over
// the process at rest or, where the file has no more than that, its size.
func (p Plan) memoryUnit(growth, size, name string) (unit, label string) {
	if p.Edition == 1 {
		return size, name + ", whole process"
	}
	return growth, name
}
