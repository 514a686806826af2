package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
)

var serialWaits = Check{
	Name:  "serial-waits",
	Doc:   "One goroutine waits for many replies in turn, while cores are idle.",
	Needs: Trace,
	Run:   findSerialWaits,
}

func findSerialWaits(e *Evidence) (found []Finding) {
	a := e.Activity
	for _, g := range a.Groups {
		inTurn, who, share := g.Caller, "One goroutine waits", "It spends %s of %s"
		if g.Handlers.Time > inTurn.Time {
			inTurn, who, share = g.Handlers, "HTTP handlers wait", "Together they spend %s in %s"
		}
		if inTurn.Time == 0 || ratio(inTurn.Time, a.Duration) < 0.5 || idleShare(a, inTurn) < minIdle {
			continue
		}
		w := slices.MaxFunc(g.Waits, func(a, b *activity.Wait) int {
			return cmp.Compare(a.Ends[activity.Reply].Time, b.Ends[activity.Reply].Time)
		})
		var all time.Duration
		for _, other := range waits(a, func(other *activity.Wait) bool { return other.Group == g || other.Place == w.Place }) {
			all += other.Ends[activity.Reply].Time
		}
		replies := w.Ends[activity.Reply]
		if replies.Count == 0 { // a line that reads bodies, and may wait many times for one
			replies.Count = min(w.Count, inTurn.Count)
		}
		alone := ratio(inTurn.Time, all) > 0.8 // not one of several workers, nor a caller that joins its workers
		if !alone || replies.Count < activity.ManyReplies || ratio(w.Longest, replies.Time) > 0.5 {
			continue
		}
		found = append(found, Finding{
			Place: w.Place,
			Cost:  min(ratio(inTurn.Time, a.Duration), 1) * idleShare(a, inTurn),
			Summary: fmt.Sprintf("%s %s for %s replies in turn, %s each. "+share+" waiting for replies, while the procs are %s idle.",
				who, here(w.Call), count(replies.Count), span(mean(replies)), span(inTurn.Time), span(a.Duration), percent(idleShare(a, inTurn))),
			Advice: "If the calls are independent, run them together, under a bound that the other side can take. errgroup and grain.Map also collect the errors.",
			Code: `slots := make(chan struct{}, 16)
for i, item := range items {
	slots <- struct{}{}
	wg.Go(func() { replies[i], errs[i] = call(item); <-slots })
}
wg.Wait()`,
		})
	}
	return found
}
