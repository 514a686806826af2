package check

import (
	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// Evidence is all that is known of one run of a program. Any part may be missing.
type Evidence struct {
	Activity *activity.Activity   // from a trace
	Dumps    []*snapshot.Snapshot // in the order in which they were taken
	Profiles []*activity.Profile  // of mutexes or of blocking
	Source   *source.Program

	// LeakProfile says that Go's leak profile ran just before the last dump, which
	// therefore marks every goroutine that the runtime knows to be leaked.
	LeakProfile bool
	// Ending says how the program ended, if grain ran it.
	Ending Ending
	// TestLoad says that the run is one of a whole suite of tests. Those strain
	// locks and channels on purpose, so what is slow in them is only a suspect.
	TestLoad bool

	graph *waitfor.Graph
	hangs []Finding // of every kind; nil until they have been looked for
}

// Graph returns who waits for whom in the last dump, or else at the end of the
// trace. It is nil if there is neither.
func (e *Evidence) Graph() *waitfor.Graph {
	if e.graph == nil && e.has(Stacks) {
		if e.Ending != Unknown {
			e.Source.Ran()
			for _, d := range e.Dumps { // grain's own dump has all goroutines, be it one
				d.Partial = d.Partial && (d.Count() > 1 || d.Cause != snapshot.Asked)
			}
		}
		e.graph = waitfor.New(e.Dumps, e.Activity, e.Source, e.Ending == Hung)
	}
	return e.graph
}

// An Ending is how a program came to its last dump.
type Ending uint8

// The endings.
const (
	Unknown Ending = iota // it runs on, or grain did not run it
	Exited                // by itself, well or not
	Stopped               // by grain, at a time limit or on Ctrl-C
	Hung                  // by grain, since none of its goroutines could ever run again
)

// A Need is a kind of evidence that a check cannot do without.
type Need uint8

// The needs.
const (
	Trace  Need = iota + 1
	Stacks      // of goroutines at an instant: a dump, or else the end of a trace
	Waits       // for locks: a trace, or a mutex or block profile
)

func (e *Evidence) has(n Need) bool {
	traced := e.Activity != nil && e.Activity.Duration > 0
	return traced || n == Stacks && len(e.Dumps) > 0 || n == Waits && len(e.Profiles) > 0
}
