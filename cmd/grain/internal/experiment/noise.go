package experiment

import (
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

const (
	noiseA = "Noise/copy=a"
	noiseB = "Noise/copy=b"
)

// noiseProbe is one case under two names. It is typical of the lab's: it starts
// goroutines, allocates a little, and keeps every core busy.
func noiseProbe(p Plan) *experiment {
	const n, length = 1000, 10 * time.Microsecond
	e := &experiment{name: "noise"}
	for _, name := range []string{noiseA, noiseB} {
		c := p.timed(name, tasks{n, p.spin(length), length}, onWaitGroup(goroutineEach))
		c.Procs, c.Priority = p.Procs, runner.Key
		e.add(c)
	}
	return e
}

// noise returns the share by which the two copies differed in the median
// round, or 0 if they were not measured.
func noise(set *result.Set) float64 {
	gap := verdict.Formula("noise", "x", func(v []float64) float64 { return max(v[0], v[1])/min(v[0], v[1]) - 1 }, timeOf(noiseA), timeOf(noiseB))
	if s := gap.Summary(set, result.Confidence); s.Known() {
		return s.Median
	}
	return 0
}
