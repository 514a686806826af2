package check

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// switchCost is the least that an item costs more when it blocks: the lab's
	// pool takes 543 ns without a buffer, and 134 ns (±30%) with one.
	switchCost = 350 * time.Nanosecond
	// handoffWork is the most work between two blocks that counts as too little.
	// A channel without a buffer blocks for every second item, on each side.
	handoffWork = 4 * switchCost
)

var handoffs = Check{
	Name:  "handoffs",
	Doc:   "Goroutines block on a channel for each item, and do less work in between than the switch costs.",
	Needs: Trace,
	Run:   findHandoffs,
}

func findHandoffs(e *Evidence) (found []Finding) {
	a := e.Activity
	quick := waits(a, func(w *activity.Wait) bool {
		return submitter(w).Line > 0 && w.By != stack.Std && w.By != stack.Grain && !amongTiny(w) &&
			w.Work.Weight() >= minRepeats && w.Work.Percentile(75) < int64(handoffWork)
	})
	for _, set := range linked(quick, func(p stack.Place) stack.Place { return p }) {
		w, n := set[0], 0
		where := here(w.Call)
		if w.Line == 0 {
			where = "in the pool that gets its work here,"
		}
		for _, side := range set {
			n += int(side.Work.Below(int64(handoffWork)))
		}
		found = append(found, Finding{
			Place: submitter(w),
			Cost:  overheadShare(a, n, switchCost),
			Summary: fmt.Sprintf("Goroutines block on a channel %s %s times, and between two blocks each side works for %s. A switch costs about %s.%s",
				where, count(n), work(time.Duration(w.Work.Percentile(50))), span(switchCost), others(set)),
			Advice: "Give the channel a buffer, or send batches, which gains far more. grain.Pipe batches by itself.",
			Code: `batches := make(chan []Item, 4)
for batch := range slices.Chunk(items, 256) {
	batches <- batch
}`,
		})
	}
	return found
}

// submitter returns the place of a wait. A pool's worker has none, so it is the
// line that gave the worker most of its items.
func submitter(w *activity.Wait) stack.Place {
	for waker, woken := range w.Wakers {
		if w.Line == 0 && w.By == stack.Pool && waker.Place != nil && 2*woken.Count > w.Count {
			return *waker.Place
		}
	}
	return w.Place
}
