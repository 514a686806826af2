package check

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	startCost = 523 * time.Nanosecond  // to start a goroutine and wait for it
	stackCost = 900 * time.Nanosecond  // more for one that cannot reuse the stack of another
	breakEven = 1700 * time.Nanosecond // the shortest task that repays one, on two cores
)

var tinyGoroutines = Check{
	Name:  "tiny-goroutines",
	Doc:   "Many goroutines each run for less time than it takes to start one.",
	Needs: Trace,
	Run:   findTinyGoroutines,
}

func findTinyGoroutines(e *Evidence) (found []Finding) {
	a := e.Activity
	for _, g := range chosen(a) {
		if !tiny(g) {
			continue
		}
		n := g.Work.Below(int64(breakEven))
		found = append(found, Finding{
			Place: g.Site.Place,
			Cost:  overheadShare(a, int(n), startCost+time.Duration(ratio(g.Peak, g.Started)*float64(stackCost))),
			Summary: fmt.Sprintf("%s goroutines start %s and the typical one runs for %s. Starting one costs about %s, and pays from %s of work.",
				count(g.Started), here(g.Call), work(time.Duration(g.Work.Percentile(50))), span(startCost), span(breakEven)),
			Advice: "Use a plain loop. If the whole job is long enough to share, give each goroutine a batch of items, or let grain.For do that.",
			Code: `for i := range items {
	work(items[i])
}
// or, on all cores:
err := grain.For(ctx, len(items), func(ctx context.Context, i int) error { return work(items[i]) })`,
		})
	}
	return found
}

// tiny reports whether most of a group's goroutines are too short to pay, and
// nearly all only compute.
func tiny(g *activity.Group) bool {
	short := int(g.Work.Below(int64(breakEven)))
	return g.By != stack.Grain && // whose helpers end at once if the caller has done the work
		short >= minRepeats && 2*short >= g.Ended && ratio(int(g.Work.Weight()), g.Ended) >= 0.9
}

// amongTiny reports whether a wait is of tiny goroutines, or for them, and so a
// mere symptom.
func amongTiny(w *activity.Wait) bool {
	for waker, woken := range w.Wakers {
		if 2*woken.Count > w.Count && tiny(waker.Group) {
			return true
		}
	}
	return tiny(w.Group)
}
