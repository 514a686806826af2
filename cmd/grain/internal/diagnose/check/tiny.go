package check

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// stackCost is about what a goroutine costs more if it cannot reuse the stack of another.
const stackCost = 3 * startCost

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
		spawn := idiom.At(e.Source, g.Site.Place).Spawn()
		found = append(found, Finding{
			Place: g.Site.Place,
			Cost:  overheadShare(a, int(n), startCost+time.Duration(ratio(g.Peak, g.Started)*float64(stackCost))),
			Summary: fmt.Sprintf("%s goroutines start %s and the typical one runs for %s. Starting one costs about %s, and pays from %s of work.",
				count(g.Started), here(g.Call), work(time.Duration(g.Work.Percentile(50))), span(startCost), span(breakEven)),
			Advice: fmt.Sprintf("Start no goroutine%s: a plain loop is faster. If the whole job is long enough to share, give each goroutine a batch of items, or let grain.For do that.", each(spawn)),
			Code:   spawn.Plain(),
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
