package check

import (
	"cmp"
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// handoffWork is the most work between two blocks that counts as too little. A
// channel without a buffer blocks for every second item, on each side.
const handoffWork = 3 * switchCost

// batchSize is enough items that the cost of one switch vanishes among them.
const batchSize = 256

var handoffs = Check{
	Name:  "handoffs",
	Doc:   "Goroutines block on a channel for each item, and do less work in between than the switch costs.",
	Needs: Trace,
	Run:   findHandoffs,
}

func findHandoffs(e *Evidence) (found []Finding) {
	a := e.Activity
	quick := waits(a, func(w *activity.Wait) bool {
		return submitter(w).Line > 0 && w.By != stack.Std && w.By != stack.Grain && !amongTiny(w) && !w.Group.InBubble &&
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
		f := Finding{Place: submitter(w), Cost: overheadShare(a, n, switchCost)}
		if f.Cost < MinCost { // not worth loading the source for
			continue
		}
		channel, known := idiom.At(e.Source, w.Place).Channel()
		f.Summary = fmt.Sprintf("Goroutines block on %s %s %s times, and between two blocks each side works for %s. A switch costs about %s.",
			cmp.Or(channel.Name, "a channel"), where, count(n), work(time.Duration(w.Work.Percentile(50))), span(switchCost))
		switch name := cmp.Or(channel.Name, "the channel"); {
		case w.By != stack.User:
			f.Advice = "Hand over many items at a time."
		case known && channel.Buffered:
			f.Advice, f.Code = fmt.Sprintf("Send many items at a time on %s. grain.Pipe batches by itself.", name), channel.InBatches(batchSize)
		default:
			f.Advice = fmt.Sprintf("Give %s a buffer, or send many items at a time, which gains far more. grain.Pipe batches by itself.", name)
			if known {
				f.Code = channel.WithRoom(batchSize)
			}
		}
		for _, side := range set {
			f.relate(side.Place, "The other side blocks here.")
		}
		found = append(found, f)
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
