package finding

import (
	"fmt"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
)

// manyReplies is how many one line must wait for. Fewer are the steps of one job.
const manyReplies = 10

var serialWaits = kind{name: "serial-waits", find: func(a *activity.Activity) (found []Finding) {
	for _, g := range a.Groups {
		if ratio(g.Caller.Time, a.Duration) < 0.5 || idleShare(a, g.Caller) < minIdle {
			continue
		}
		var longest *activity.Wait
		var all activity.Tally
		for _, w := range g.Waits {
			all = all.Plus(w.Ends[activity.Reply])
			if longest == nil || w.Ends[activity.Reply].Time > longest.Ends[activity.Reply].Time {
				longest = w
			}
		}
		replies := longest.Ends[activity.Reply]
		alone := ratio(g.Caller.Time, all.Time) > 0.8 // not one of several workers
		if !alone || replies.Count < manyReplies || ratio(longest.Longest, replies.Time) > 0.5 {
			continue
		}
		found = append(found, Finding{
			Place: longest.Place,
			Cost:  ratio(g.Caller.Time, a.Duration) * idleShare(a, g.Caller),
			Summary: fmt.Sprintf("One goroutine waits %s for %s replies in turn, %s each. It spends %s of %s waiting for replies, while the procs are %s idle.",
				here(longest.Call), count(replies.Count), span(mean(replies)), span(g.Caller.Time), span(a.Duration), percent(idleShare(a, g.Caller))),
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
}}
