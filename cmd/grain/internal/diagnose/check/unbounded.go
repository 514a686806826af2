package check

import (
	"fmt"
)

// crowd is how many goroutines from one place are too many: they take 42 MB.
const crowd = 15_000

var unbounded = Check{
	Name:   "unbounded",
	Doc:    "Tens of thousands of goroutines from one place are alive at once.",
	Needs:  Trace,
	CostOf: Memory,
	Run:    findUnbounded,
}

func findUnbounded(e *Evidence) (found []Finding) {
	a := e.Activity
	for _, g := range chosen(a) {
		// Tiny ones that only queue for a proc go away with that finding.
		if g.Peak < crowd || 4*g.Ended < g.Peak || tiny(g) && g.Runnable > g.BlockedTotal() {
			continue
		}
		found = append(found, Finding{
			Place: g.Site.Place,
			Cost:  memoryShare(a, g.Peak),
			Summary: fmt.Sprintf("%s goroutines that %s are alive at once, of %s in all. They take at least %s of memory, and more with a larger input.",
				count(g.Peak), startHere(g), count(g.Started+g.Old), memory(g.Peak)),
			Advice: "Set a bound, and take its slot before the go statement. errgroup's SetLimit does the same, and grain.For finds the bound by itself.",
			Code: `slots := make(chan struct{}, limit)
for _, item := range items {
	slots <- struct{}{}
	wg.Go(func() { work(item); <-slots })
}`,
		})
	}
	return found
}
