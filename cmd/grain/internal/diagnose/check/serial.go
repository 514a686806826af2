package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// callsAtOnce is a bound that most servers can take.
const callsAtOnce = 16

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
		if !alone || replies.Count < activity.ManyReplies || ratio(w.Longest, replies.Time) > 0.5 || underLock(a, w) {
			continue
		}
		f := Finding{
			Place: w.Place,
			Cost:  min(ratio(inTurn.Time, a.Duration), 1) * idleShare(a, inTurn),
			Summary: fmt.Sprintf("%s %s for %s replies in turn, %s each. "+share+" waiting for replies, while the procs are %s idle.",
				who, here(w.Call), count(replies.Count), span(mean(replies)), span(inTurn.Time), span(a.Duration), percent(idleShare(a, inTurn))),
		}
		adviseOnLoop(e, &f, w.Stack)
		found = append(found, f)
	}
	return found
}

// adviseOnLoop finds the loop that makes the calls. They are only a suspect unless
// its source shows that no call needs the reply to the one before.
func adviseOnLoop(e *Evidence, f *Finding, s *stack.Summary) {
	f.Advice = "If the calls do not need each other's replies, run them together, under a bound that the other side can take."
	seen := map[string]bool{}
	for i, frame := range s.Frames {
		if s.Owners[i] != stack.User {
			continue
		}
		line := idiom.At(e.Source, frame)
		if line == nil {
			f.Doubt = "Each call may need the reply to the one before. The source would show that: run grain in the program's module."
			return
		}
		for _, loop := range line.Loops() {
			switch {
			case loop.Carried != "":
				chained(f, loop.Place, loop.Carried)
				return
			case loop.Items:
				f.relate(loop.Place, "This loop waits for each reply before it makes the next call.")
				f.Advice = fmt.Sprintf("Run the calls of %s together, under a bound that the other side can take, unless their order matters. errgroup and grain.Map also collect the errors.", loop.Call)
				f.Code, f.Doubt = loop.Together(callsAtOnce), ""
				return
			}
			f.Doubt = fmt.Sprintf("The loop at %s has no list of things to ask for, so it may not know its next call before the reply to the last.", loop.Place)
		}
		if kept := line.Remembers(); kept != "" {
			chained(f, frame, kept)
			return
		}
		if seen[frame.Function] {
			f.Doubt = "The calls are recursive, so each may need the reply to the one before."
		}
		seen[frame.Function] = true
	}
}

// chained makes a suspect of calls that each need a variable from the reply before.
func chained(f *Finding, at stack.Place, variable string) {
	f.relate(at, fmt.Sprintf("Here %s goes from each reply into the next call.", variable))
	f.Advice = "Ask for more in each call, or work on one reply while the next is on its way."
	f.Doubt = fmt.Sprintf("Each call seems to need %s from the reply before it, so the calls cannot run together.", variable)
}

// underLock reports whether a wait is mostly made with a lock that others want.
// Then the lock is the fault, and the calls could not run together.
func underLock(a *activity.Activity, w *activity.Wait) bool {
	return len(waits(a, func(lock *activity.Wait) bool {
		for _, hold := range lock.Holds {
			if 2*hold.Stalls[activity.Stall{Place: w.Place, Op: w.Op}].Time > w.Time {
				return true
			}
		}
		return false
	})) > 0
}
