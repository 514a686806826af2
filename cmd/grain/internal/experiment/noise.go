package experiment

import (
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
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

// noise returns how far from 1 the ratio of the two copies came out, when it is
// worked out as a claim's is, or 0 if they were not measured.
func noise(set *result.Set) float64 {
	if s := timeRatio("noise", noiseA, noiseB).Summary(set, result.Confidence); s.Known() && s.Median > 0 {
		return max(s.Median, 1/s.Median) - 1
	}
	return 0
}
