package sizing

import "time"

// A window lasts whole rounds, a round being as many finished tasks as the
// limit. Tasks of equal length finish in bursts, and a window cut by the clock
// would catch one burst more or less.
const (
	coarseRounds = 2
	coarseTime   = 12 * time.Millisecond
	fineRounds   = 4
	fineTime     = 30 * time.Millisecond

	// A coarse window this long is enough after one round.
	longRound = 40 * time.Millisecond

	// failureWorth keeps the rate meaningful when every task fails.
	failureWorth = 0.01
)

// A window measures the rate at one limit.
type window struct {
	settling uint64        // finishes still to ignore: those tasks began under another limit
	age      time.Duration // of the settling, and then of the measurement

	succeeded, failed   uint64
	looks, filled, busy int
	running             int // summed over the looks
	demand              int
}

// A measurement is a finished window.
type measurement struct {
	rate   float64       // successes per second
	round  time.Duration // how long a task takes, by Little's law
	filled bool          // the limit was in use most of the time
	busy   bool          // so were all the cores
	sparse bool          // under half of the limit was running, on average
	demand int           // the most tasks that could have run
}

func newWindow(running int) window { return window{settling: uint64(running)} }

func (w *window) add(o Observation, limit int, isCoarse bool) (measurement, bool) {
	w.age += o.Elapsed
	finished := o.Succeeded + o.Failed
	if w.settling > 0 {
		if w.settling -= min(finished, w.settling); w.settling == 0 {
			w.age = 0
		}
		return measurement{}, false
	}

	roundsBefore := (w.succeeded + w.failed) / uint64(limit)
	w.succeeded += o.Succeeded
	w.failed += o.Failed
	w.looks++
	w.running += o.Running
	if o.Fills(limit) {
		w.filled++
	}
	if o.CoresBusy {
		w.busy++
	}
	w.demand = max(w.demand, o.Running+min(o.Held, limit))

	finished = w.succeeded + w.failed
	rounds := finished / uint64(limit)
	enough := rounds >= fineRounds && w.age >= fineTime
	if isCoarse {
		enough = rounds >= coarseRounds && w.age >= coarseTime || w.age >= longRound
	}
	if !enough || rounds == roundsBefore {
		return measurement{}, false
	}
	m := measurement{
		rate:   (float64(w.succeeded) + failureWorth*float64(w.failed)) / w.age.Seconds(),
		round:  time.Duration(float64(w.age) * float64(limit) / float64(finished)),
		filled: 4*w.filled >= 3*w.looks,
		busy:   2*w.busy > w.looks,
		sparse: 2*w.running/w.looks < limit,
		demand: w.demand,
	}
	*w = window{}
	return m, true
}
