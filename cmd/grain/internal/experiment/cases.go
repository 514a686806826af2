package experiment

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/internal/workload"
)

const (
	// goroutineBytes is more than a goroutine with its first stack takes, for
	// checking that a case fits in memory.
	goroutineBytes = 3200
	// backlog bounds the goroutines that one producer gets ahead by. It runs for
	// one time slice, and then waits behind those that it started.
	backlog = 200_000
	// startCost is a guess at the time to start and end a child.
	startCost = 20 * time.Millisecond
	// handoffCost is a guess at the time to get a task onto a goroutine.
	handoffCost = 250 * time.Nanosecond
)

// tasks are the work that the shapes of a comparison have in common.
type tasks struct {
	n    int
	task workload.Task
	each time.Duration // a guess at the time of one
}

// sum is the checksum that every shape must give.
func (t tasks) sum() uint64 {
	run, sum := serial(t.n, t.task)
	run()
	return sum()
}

func (t tasks) cost() time.Duration { return time.Duration(t.n) * (t.each + handoffCost) }

// caseOf returns the case for t, still without its way to measure.
func caseOf(name string, t tasks) runner.Case {
	return runner.Case{
		Name:   name,
		Cost:   startCost + t.cost(),
		Memory: uint64(min(t.n, backlog)) * goroutineBytes,
		Serial: t.sum,
	}
}

// measured returns the case that runs t in shape s under measure.
func measured(name string, t tasks, s shape, measure func(run func()) probe.Sample) runner.Case {
	c := caseOf(name, t)
	c.Measure = func() (probe.Sample, error) {
		run, sum := s(t.n, t.task)
		sample := measure(run)
		sample.Checksum = sum()
		return sample, nil
	}
	return c
}

// timed returns a case that repeats t, and whose operation is one task.
func (p Plan) timed(name string, t tasks, s shape) runner.Case { return p.timedAs(t.n, name, t, s) }

// timedAs is like timed, for ops operations in each run of t.
func (p Plan) timedAs(ops int, name string, t tasks, s shape) runner.Case {
	c := measured(name, t, s, func(run func()) probe.Sample { return probe.Repeat(p.benchtime(), ops, run) })
	c.Cost += max(t.cost(), p.benchtime())
	return c
}

// twins returns a case that times t in two shapes by turns.
func (p Plan) twins(name, twinName string, t tasks, s, twin shape) runner.Case {
	turns := pick(p, 3, 5, 5)
	c := caseOf(name, t)
	c.Twin, c.Cost = twinName, startCost+time.Duration(2*turns+2)*t.cost()
	c.Measure = func() (probe.Sample, error) {
		run, sum := s(t.n, t.task)
		runTwin, twinSum := twin(t.n, t.task)
		sample := probe.Alternate(turns, t.n, run, runTwin)
		if sample.Checksum = sum(); sample.Checksum != twinSum() {
			return sample, fmt.Errorf("its checksum is not that of %s", twinName)
		}
		return sample, nil
	}
	return c
}

// A variant is a shape with its name in benchmarks and its label in reports.
type variant struct {
	key, label string
	shape      shape
}

// The keys of the shapes that many experiments have.
const (
	loopKey      = "loop"
	goroutineKey = "goroutine"
	forKey       = "grain.For"
	grainPoolKey = "grain.Pool"
)
