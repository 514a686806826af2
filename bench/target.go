package main

import (
	"fmt"
	"math"
)

// tolerance is how far behind a contender may be and still count as level.
const tolerance = 0.05

// A target is a bound on a figure that comes from a row's medians.
type target struct {
	text   string
	figure func(c *contender, r *row) float64
	holds  func(figure float64) bool
}

type verdict string

const (
	met      verdict = "met"
	missed   verdict = "MISSED"
	unjudged verdict = "not judged" // A contender that the target needs was left out.
)

func (t target) judge(c *contender, r *row) (float64, verdict) {
	switch figure := t.figure(c, r); {
	case math.IsNaN(figure):
		return figure, unjudged
	case t.holds(figure):
		return figure, met
	default:
		return figure, missed
	}
}

func atMost(bound float64) func(float64) bool  { return func(x float64) bool { return x <= bound } }
func atLeast(bound float64) func(float64) bool { return func(x float64) bool { return x >= bound } }
func under(bound float64) func(float64) bool   { return func(x float64) bool { return x < bound } }

func own(m metric) func(*contender, *row) float64 {
	return func(c *contender, _ *row) float64 { return c.median(m) }
}

func overBest(of role, m metric) func(*contender, *row) float64 {
	return func(c *contender, r *row) float64 { return c.median(m) / r.best(of, m).median(m) }
}

func within(factor float64, other string) target {
	return target{
		fmt.Sprintf("≤ %g× %s", factor, other),
		func(c *contender, r *row) float64 { return c.median(wallTime) / r.find(other).median(wallTime) },
		atMost(factor),
	}
}

func fasterThan(factor float64, other string) target {
	return target{
		fmt.Sprintf("%g× as fast as %s", factor, other),
		func(c *contender, r *row) float64 { return r.find(other).median(wallTime) / c.median(wallTime) },
		atLeast(factor),
	}
}

var (
	levelWithPeers = target{"level with the best peer", overBest(peer, wallTime), atMost(1 + tolerance)}
	aheadOfPeers   = target{"ahead of every peer", overBest(peer, wallTime), under(1)}
	noAllocation   = target{"< 0.01 allocs", own(allocations), under(0.01)}
	// The hundredth allows for making the limiter, as in noAllocation.
	oneAllocation = target{"≤ 1 alloc", own(allocations), under(1.01)}
	smallMemory   = target{"< 20 MiB", own(peakMemory), under(20)}
	nearPlainLoop = target{
		"≤ 3 µs over a plain loop",
		func(c *contender, r *row) float64 {
			return (c.median(wallTime) - r.find(plainLoop.name).median(wallTime)) / 1000
		},
		atMost(3),
	}

	nearBestSize = target{"≥ 0.85× best size", overBest(baseline, successRate), atLeast(0.85)}
	fewRunning   = target{
		"running ≤ 2× enough",
		func(c *contender, r *row) float64 { return c.median(meanRunning) / enoughWorkers(r) },
		atMost(2),
	}
	fewRefusals       = target{"< 5% refused", own(refusals), under(5)}
	levelWithFailsafe = target{"level with failsafe-go", overBest(peer, successRate), atLeast(1 - tolerance)}
)

// enoughWorkers is the smallest fixed size with 95% of the best one's successes.
func enoughWorkers(r *row) float64 {
	best := r.best(baseline, successRate).median(successRate)
	for n := 1; n <= max(highCeiling, defaultCeiling()); n++ {
		if r.find(fixedName(n)).median(successRate) >= 0.95*best {
			return float64(n)
		}
	}
	return math.NaN()
}
