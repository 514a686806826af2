package experiment

import (
	"time"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// The controls, which measure the run itself.
const (
	noiseA   = "Noise/copy=a"
	noiseB   = "Noise/copy=b"
	allCores = "Noise/all-cores"

	coresGiven = "cores" // the unit of allCores
)

// crowded is the share of its cores that a comparison may lose to other
// programs. Beyond it, it compares something else: two cores act as one.
const crowded = 0.15

// controls are one case under two names, and a count of the cores that the run
// gets. That case is typical of the lab's: it starts goroutines, allocates a
// little, and keeps every core busy.
func controls(p Plan) *experiment {
	const n, length = 1000, 10 * time.Microsecond
	e := &experiment{name: "noise"}
	for _, name := range []string{noiseA, noiseB} {
		c := p.timed(name, tasks{n, p.spin(length), length}, onWaitGroup(goroutineEach))
		c.Procs = p.Procs
		e.add(c)
	}
	e.add(runner.Case{Name: allCores, Procs: p.Cores, Cost: 2 * startCost, Measure: func() (probe.Sample, error) {
		cores, err := probe.CoresGiven()
		s := probe.Sample{Iterations: 1}
		s.Add(cores, coresGiven)
		return s, err
	}})
	e.feature(noiseA, noiseB, allCores)
	return e
}

// noise returns how far from 1 the ratio of the two copies came out, when it is
// worked out as a claim's is, or 0 if they were not measured.
func noise(set *result.Set) float64 {
	if s := timeRatio("noise", noiseA, noiseB).Summary(set, result.Confidence); s.Known() && s.Median > 0 {
		return max(s.Median, 1/s.Median) - 1
	}
	return 0
}

// coresLost returns the share of so many cores that other programs took, in the
// median of the rounds that have the terms, or 0 if that was not measured.
func coresLost(set *result.Set, cores int, during ...verdict.Term) float64 {
	given := verdict.Formula("", coresGiven, func(v []float64) float64 { return v[0] }, append([]verdict.Term{term(allCores, coresGiven)}, during...)...)
	if s := given.Summary(set, result.Confidence); s.Known() {
		return max(0, 1-s.Median/float64(cores))
	}
	return 0
}

// runCoresLost is coresLost for the run as a whole.
func (p Plan) runCoresLost(set *result.Set) float64 { return coresLost(set, min(p.Procs, p.Cores)) }
