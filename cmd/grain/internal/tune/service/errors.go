package service

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"
)

const (
	// byChance is the probability below which more errors are not put down to luck.
	byChance = 0.01
	// leastRise is the factor by which the share of errors must grow to matter.
	leastRise = 1.25
	// enoughErrors is how many it takes to tell that most requests fail.
	enoughErrors = 10
)

const errorsRule = "Errors affect the advice only if they rise with the load. Their share must be over 1.25 times that of the lower steps, with p < 0.01 in Fisher's exact test. " +
	"tune then goes back one step and tries again, and the errors must rise the second time too."

// A tally counts the requests that have ended, and those of them that failed.
type tally struct{ requests, errors float64 }

// possible reports whether a file's figures can be counts.
func (t tally) possible() bool {
	return 0 <= t.errors && t.errors <= t.requests && t.requests <= math.MaxInt32 && t == tally{math.Round(t.requests), math.Round(t.errors)}
}

func (t tally) plus(u tally) tally { return tally{t.requests + u.requests, t.errors + u.errors} }

func (t tally) share() float64 { return t.errors / max(1, t.requests) }

func (t tally) mostlyFailed() bool { return t.errors > 0 && 2*t.errors >= t.requests }

// risesFrom reports whether t has more errors than the usual ones account for.
func (t tally) risesFrom(usual tally) bool {
	if t.mostlyFailed() && (usual.requests == 0 || t.errors >= enoughErrors) {
		return true
	}
	if t.share() <= leastRise*usual.share() {
		return false
	}
	// The chance that so many of all the errors fall on t's requests.
	all, p := t.plus(usual), 0.0
	for k := t.errors; k <= min(t.requests, all.errors) && p < byChance; k++ {
		term := math.Exp(combin.LogGeneralizedBinomial(t.requests, k) +
			combin.LogGeneralizedBinomial(usual.requests, all.errors-k) -
			combin.LogGeneralizedBinomial(all.requests, all.errors))
		if p += term; term < 1e-12 { // k is past the mean, so the rest are smaller still
			break
		}
	}
	return p < byChance
}

// A history holds the tallies of each concurrency. Measuring and reporting both
// judge errors by it, so a results file gives the same advice again.
type history struct {
	visits   map[int][]tally
	rechecks map[int]tally // the last return to a step, after errors above it
}

func newHistory() history { return history{map[int][]tally{}, map[int]tally{}} }

func (h history) steps() []int { return slices.Sorted(maps.Keys(h.visits)) }

// calmest returns the visit with the smallest share of errors. An outage that
// passes spoils one visit; errors that the load causes spoil them all.
func (h history) calmest(clients int) tally {
	if len(h.visits[clients]) == 0 {
		return tally{}
	}
	return slices.MinFunc(h.visits[clients], func(a, b tally) int { return cmp.Compare(a.share(), b.share()) })
}

// usual adds up the steps below clients whose errors did not rise. It starts
// afresh where a recheck shows that the service has got worse at any load.
func (h history) usual(clients int) tally {
	var sum tally
	for _, step := range h.steps() {
		if step >= clients {
			break
		}
		if t := h.calmest(step); !t.risesFrom(sum) {
			sum = sum.plus(t)
		}
		if again := h.rechecks[step]; again.risesFrom(sum) {
			sum = again
		}
	}
	return sum
}

func (h history) suspect(clients int) bool { return h.calmest(clients).risesFrom(h.usual(clients)) }

// overloaded takes a second visit to confirm it, except at the step where a run ended.
func (h history) overloaded(clients int) bool {
	return h.suspect(clients) && (len(h.visits[clients]) > 1 || clients == slices.Max(h.steps()))
}
