package check

import (
	"fmt"
	"strconv"

	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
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
		spawn := idiom.At(e.Source, g.Site.Place).Spawn()
		found = append(found, Finding{
			Place: g.Site.Place,
			Cost:  memoryShare(a, g.Peak),
			Summary: fmt.Sprintf("%s goroutines that %s are alive at once, of %s in all. They take at least %s of memory, and more with a larger input.",
				count(g.Peak), startHere(g), count(g.Started+g.Old), memory(g.Peak)),
			Advice: fmt.Sprintf("Bound the goroutines%s, and take a slot before each starts. Choose the bound for what they call, or let grain.For find it.", each(spawn)),
			Code:   spawn.Bounded(strconv.Itoa(mostWorkers)),
		})
	}
	return found
}
