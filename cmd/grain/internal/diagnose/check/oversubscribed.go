package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// queuePerProc is how many runnable goroutines for each proc are far too many.
	queuePerProc = 16
	// timeSlice is how long the scheduler lets one run. Shorter delays happen to
	// any program that uses all its procs.
	timeSlice = activity.TimeSlice

	// Goroutines that delay only each other do little harm, so it takes a longer
	// queue, of longer ones, through more of the run.
	queuePerProcAlone = 40
	computingAlone    = time.Millisecond
	costAlone         = 0.2
)

var oversubscribed = Check{
	Name:  "oversubscribed",
	Doc:   "Far more goroutines compute than there are procs, and they delay others.",
	Needs: Trace,
	Run:   findOversubscribed,
}

func findOversubscribed(e *Evidence) (found []Finding) {
	a := e.Activity
	for _, g := range chosen(a) {
		turns, n := time.Duration(max(g.Readied, 1)), g.Started+g.Old
		if g.Peak < queuePerProc*a.Procs || g.Running/turns < computing || g.Runnable/turns < timeSlice || waitsOutside(g) {
			continue
		}
		queued := time.Duration(g.Queue.Weight() - g.Queue.Below(int64(queuePerProc*a.Procs)))
		cost := ratio(min(queued, g.Running/time.Duration(max(a.Procs, 1))), a.Duration)
		longest := min(int(g.Queue.Percentile(100)), g.Peak)
		harmful := longest >= queuePerProcAlone*a.Procs && g.Running/time.Duration(n) >= computingAlone && cost >= costAlone &&
			2*g.FileReaders <= n // which are needed when the files are not cached
		delay := bystanderDelay(a, g)
		if !harmful && delay < 5*timeSlice {
			continue
		}
		summary := fmt.Sprintf("Up to %s goroutines that %s are ready to compute at once, on %d procs. For each %s that one runs, it waits %s for a proc.",
			count(longest), startHere(g), a.Procs, span(g.Running/turns), span(g.Runnable/turns))
		if delay > timeSlice {
			summary += fmt.Sprintf(" Goroutines that answer to timers or the network wait up to %s behind them.", span(delay))
		}
		spawn := idiom.At(e.Source, g.Site.Place).Spawn()
		found = append(found, Finding{
			Place:   g.Site.Place,
			Cost:    cost,
			Summary: summary,
			Advice:  fmt.Sprintf("Run at most GOMAXPROCS goroutines%s at once, as grain.For does for tasks that compute. The job gets little faster, but each task finishes sooner, and other goroutines get their turn.", each(spawn)),
			Code:    spawn.Bounded("runtime.GOMAXPROCS(0)"),
		})
	}
	return found
}

// bystanderDelay returns the longest wait for a proc in another group whose work
// comes from timers or the network. That of a mere producer costs nothing.
func bystanderDelay(a *activity.Activity, g *activity.Group) (delay time.Duration) {
	for _, other := range a.Groups {
		if other != g && other.Site != nil && slices.ContainsFunc(other.Waits, func(w *activity.Wait) bool {
			return w.Ends[activity.Timer].Count > 1 || w.Op == stack.Network && w.Count > 1
		}) {
			delay = max(delay, other.LongestDelay)
		}
	}
	return delay
}

// waitsOutside reports whether a group's goroutines spend enough time on I/O and
// timers that they need to outnumber the procs.
func waitsOutside(g *activity.Group) bool {
	outside := g.Syscall + g.Blocked[stack.Network] + g.Blocked[stack.File] + ioWaits(g, onTicker).Time
	return outside > g.Running/2
}
