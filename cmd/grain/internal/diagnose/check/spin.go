package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// minSpin is how long a loop must be seen to spin: ten of the scheduler's preemptions.
const minSpin = 10 * activity.TimeSlice

var spin = Check{
	Name:   "spin",
	Doc:    "A loop uses a whole core and does nothing, where it should block.",
	Needs:  Trace,
	CostOf: "a core",
	Run:    findSpin,
}

// A spinner is a loop that could spin, and the time for which it was seen to.
type spinner struct {
	idiom.Spin
	time     time.Duration
	sawClose bool
}

// findSpin starts from where goroutines were preempted. That is mostly at the next
// call, whatever took the time, so it is the source that must show an idle loop.
func findSpin(e *Evidence) (found []Finding) {
	a := e.Activity
	spinners, sending := map[stack.Place]*spinner{}, false
	for _, g := range a.Groups {
		if !maySpin(a, g) {
			continue
		}
		for spot, run := range g.Runs {
			line := idiom.At(e.Source, spot.Place)
			sending = sending || run.Alone > 0 && line.Sends()
			s, ok := line.Spin(nil)
			if !ok && line.Idle() {
				s, ok = idiom.At(e.Source, spot.Caller).Spin(line)
			}
			afterClose, closed := idiom.At(e.Source, spot.Since).Spin(nil)
			closed = closed && afterClose.Cause == idiom.Closed && afterClose.Has(spot.Closed) && afterClose.UsesValue
			switch {
			case closed: // so all that the loop does, it does for nothing
				s, run.Time = afterClose, run.Alone
			case !ok, s.Cause == idiom.Closed && !s.Receives(spot.Place):
				continue
			case s.Cause == idiom.Closed:
				run.Time = run.Alone
			}
			key := s.WithoutFunction()
			if spinners[key] == nil {
				spinners[key] = &spinner{Spin: s}
			}
			spinners[key].time += run.Time
			spinners[key].sawClose = spinners[key].sawClose || closed
		}
	}
	for _, s := range slices.SortedFunc(maps.Values(spinners), func(a, b *spinner) int { return cmp.Compare(b.time, a.time) }) {
		if s.time >= minSpin {
			found = append(found, s.finding(a, sending))
		}
	}
	return found
}

// maySpin reports whether a group was seen running for long enough to load the source for.
func maySpin(a *activity.Activity, g *activity.Group) bool {
	var seen time.Duration
	for _, run := range g.Runs {
		seen += run.Time
	}
	return seen >= minSpin && ratio(seen, a.Duration) >= MinCost
}

// finding describes the loop. Sending says that some goroutine sent on a channel for
// a long time without blocking, and may have fed it.
func (s *spinner) finding(a *activity.Activity, sending bool) Finding {
	f := Finding{Place: s.Place, Cost: ratio(s.time, a.Duration), Code: s.Code}
	used := fmt.Sprintf("It used a core for %s, in a run of %s.", span(s.time), span(a.Duration))
	switch s.Cause {
	case idiom.BareDefault:
		f.Summary = "This select never blocks, since it has a default that does nothing, so its loop goes round at full speed. " + used
		f.Advice = "Remove the default, so that the select waits for one of its cases. If the loop must also look at something else, give it a case for a ticker."
	case idiom.BusyWait:
		f.Summary, f.Advice = "This loop does nothing, and never blocks. "+used, "To wait for good, write select {}."
		if s.What != "" {
			f.Summary = fmt.Sprintf("This loop only tests %s, again and again, and never blocks. %s", s.What, used)
			f.Advice = fmt.Sprintf("Instead of testing %s, wait for a channel, a WaitGroup or a sync.Cond that the other side signals.", s.What)
		}
	case idiom.Closed:
		f.Summary = fmt.Sprintf("This loop receives from %s without ever blocking, as it does once the channel is closed, and nothing ends it then. %s", s.What, used)
		f.Advice = fmt.Sprintf("Leave the loop when %s is closed.", s.What)
		if sending && !s.sawClose {
			f.Doubt = "Another goroutine sends without blocking too, so the channel may be full rather than closed."
		}
	}
	if s.Counts && s.Cause != idiom.Closed {
		f.Doubt = "The loop counts its rounds. That is no fault if the count is what it is for."
	}
	return f
}
