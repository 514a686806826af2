package runner

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// A Case is one thing to measure. Parent and child both build it: the child
// calls Measure, and the parent uses the rest.
type Case struct {
	Name         string // of the benchmark, without "Benchmark"
	Twin         string // the name of a second benchmark that Measure takes along, if any
	Procs        int    // GOMAXPROCS
	CollectorOff bool
	Priority     Priority

	Cost   time.Duration // a guess at the time of one sample, until one is taken
	Memory uint64        // the most bytes that it may need beyond a bare process
	Files  int           // descriptors, likewise

	// Serial returns the checksum of the same work done in a plain loop. It is
	// nil where Measure checks every result itself.
	Serial  func() uint64
	Measure func() (probe.Sample, error)
}

// Measures reports whether the case takes the samples of the named benchmark.
func (c *Case) Measures(name string) bool { return name == c.Name || c.Twin != "" && name == c.Twin }

// A Priority says how many samples a case gets.
type Priority int

// The priorities.
const (
	Extra Priority = iota // rounds while its Schedule.Allowance lasts
	Key                   // every round
	Once                  // one sample, after the rounds
)

// What any child needs, whatever its case.
const (
	baseMemory = 32 << 20
	baseFiles  = 32
)

// Resources are what the machine can give a child.
type Resources struct {
	Memory uint64
	Files  int
}

// lacks says what the case needs that r does not have, or "".
func (r Resources) lacks(c *Case) string {
	// The margin leaves room for the rest of the machine and for page tables.
	if need := (c.Memory + baseMemory) / 4 * 5; need > r.Memory {
		return fmt.Sprintf("needs %s of memory and %s is free; free some, or raise the container's limit, ulimit -v or GOMEMLIMIT",
			report.Format(float64(need), "B"), report.Format(float64(r.Memory), "B"))
	}
	if need := c.Files + baseFiles; c.Files > 0 && need > r.Files {
		return fmt.Sprintf("needs %d file descriptors and the limit is %d; raise it with ulimit -n %d", need, r.Files, need)
	}
	return ""
}
