// Package finding judges what the goroutines of a trace did. Each kind of
// finding is one file that defines a kind, and one line in kinds.
//
// A false finding is worse than a missed one: where a healthy program and a
// faulty one leave the same trace, a kind says nothing.
package finding

import (
	"cmp"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
)

// MinCost is the share of the run below which a finding is left out.
const MinCost = 0.03

// A Finding is one fault at one place.
type Finding struct {
	Kind string `json:"kind"`
	activity.Place
	Source  string  `json:"source,omitempty"` // the line itself
	Cost    float64 `json:"cost"`             // a share, from 0 to 1,
	CostOf  string  `json:"cost_of"`          // of "the run" or of "memory"
	Summary string  `json:"summary"`          // the evidence
	Advice  string  `json:"advice"`
	Code    string  `json:"code"` // Go to write
}

// A kind is one lesson, and the way to see it in a trace.
type kind struct {
	name string
	// find returns each instance with its Place, Cost, Summary, Advice and Code,
	// however little it costs.
	find func(*activity.Activity) []Finding
	// ofMemory says that Cost is a share of memory, not of the run.
	ofMemory bool
	// grows says that it costs more the longer the program runs, so that it is
	// never too small to report.
	grows bool
}

var kinds = []kind{
	tinyGoroutines,
	handoffs,
	unbounded,
	oversubscribed,
	tooFewWorkers,
	serialWaits,
	contention,
	leak,
}

// All returns the findings that cost at least minCost, the worst first.
func All(a *activity.Activity, minCost float64) []Finding {
	all := []Finding{}
	for _, k := range kinds {
		found := k.find(a)
		slices.SortStableFunc(found, byCost)
		seen := map[activity.Place]bool{{}: true} // a finding without a line would not help
		for _, f := range found {
			if seen[f.WithoutFunction()] || f.Cost < minCost && !k.grows {
				continue
			}
			seen[f.WithoutFunction()] = true
			f.Kind, f.Source, f.Cost, f.CostOf = k.name, source.Line(f.File, f.Line), min(f.Cost, 1), "the run"
			if k.ofMemory {
				f.CostOf = "memory"
			}
			all = append(all, f)
		}
	}
	slices.SortStableFunc(all, byCost)
	return all
}

func byCost(a, b Finding) int { return cmp.Compare(b.Cost, a.Cost) }
