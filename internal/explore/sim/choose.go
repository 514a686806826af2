package sim

import (
	"fmt"
	"slices"
)

const (
	// maxSteps ends a run that would never end.
	maxSteps = 20_000
	// patience is how often a goroutine may yield before the others must get a turn.
	patience = 3
)

// An Option is one way for a run to go on.
type Option struct {
	// ID is the goroutine that would run, or Clock, or Value.
	ID int
	// Preempts is set if the option passes over a goroutine that could go on.
	Preempts bool
	// Spinning is set for a goroutine that keeps yielding.
	Spinning bool
}

// The IDs of options that are not goroutines.
const (
	Clock = -1 // the next timer fires
	Value = -2 // an operation has one of several results, as a select may
)

// A State is equal for runs that have the same future.
type State struct {
	Shared  uint64 // a hash of what every goroutine has done and seen
	Running uint64 // which of them ran last, and so which options preempt
}

// A Chooser returns the index of one of two or more options. The first never
// preempts.
type Chooser func(state State, options []Option) int

// next returns the goroutine to run after g, which is nil if it has ended. It
// returns nil if the run is over.
func (r *run) next(g *goroutine) *goroutine {
	for {
		if r.steps++; r.steps > maxSteps {
			r.failure = fmt.Errorf("livelock: no end after %d steps", maxSteps)
			return nil
		}
		r.listOptions(g)
		if len(r.options) == 0 {
			if len(r.live) > 0 {
				r.failure = fmt.Errorf("deadlock: %d goroutines wait for ever", len(r.live))
			}
			return nil
		}
		option := r.options[r.pick(g)]
		if option.ID != Clock {
			return r.live[slices.IndexFunc(r.live, func(g *goroutine) bool { return g.id == option.ID })]
		}
		if option.Preempts {
			r.early++
		}
		r.fireTimer()
	}
}

func (g *goroutine) runnable() bool { return !g.settling && (g.ready == nil || g.ready()) }

func (g *goroutine) spinning() bool { return g.yields > patience }

// listOptions puts first g if it can go on, then others that have work to do,
// then those that spin, and then the clock. Of goroutines that are alike, one is enough.
func (r *run) listOptions(g *goroutine) {
	r.options = r.options[:0]
	goesOn := g != nil && !g.idle && g.runnable()
	if goesOn {
		r.options = append(r.options, Option{ID: g.id})
	}
	for i, other := range r.live {
		alike := i > 0 && other.closure != nil && other.closure == r.live[i-1].closure
		if other != g && !alike && !other.spinning() && other.runnable() {
			r.options = append(r.options, Option{ID: other.id, Preempts: goesOn})
		}
	}
	var fallback *goroutine // runs if none of those can
	if len(r.options) == 0 {
		if fallback = r.longestSpinning(); fallback == nil {
			fallback = r.settler()
		}
		if fallback != nil {
			r.options = append(r.options, Option{ID: fallback.id})
		}
	}
	for _, other := range r.live {
		if other != g && other != fallback && other.spinning() && !other.idle && other.runnable() {
			r.options = append(r.options, Option{ID: other.id, Preempts: true, Spinning: true})
		}
	}
	if busy := len(r.options) > 0; len(r.timers) > 0 && (!busy || r.early < maxEarlyTimers) {
		r.options = append(r.options, Option{ID: Clock, Preempts: busy})
	}
}

func (r *run) longestSpinning() (longest *goroutine) {
	for _, g := range r.live {
		if g.spinning() && g.runnable() && (longest == nil || g.lastRan < longest.lastRan) {
			longest = g
		}
	}
	return longest
}

func (r *run) settler() *goroutine {
	if i := slices.IndexFunc(r.live, func(g *goroutine) bool { return g.settling }); i >= 0 {
		return r.live[i]
	}
	return nil
}

func (r *run) pick(g *goroutine) int {
	if len(r.options) == 1 || r.serial > 0 {
		return 0
	}
	state := State{Shared: r.state()}
	if g != nil {
		state.Running = g.history
	}
	return r.choose(state, r.options)
}

// choice returns one of n results. All but the first count as a preemption if rare is set.
func choice(n int, rare bool) int {
	r := active
	r.options = r.options[:0]
	for i := range n {
		r.options = append(r.options, Option{ID: Value, Preempts: rare && i > 0})
	}
	i := r.pick(r.current)
	see(uint64(i))
	return i
}
