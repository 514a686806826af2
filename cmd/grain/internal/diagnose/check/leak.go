package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// minLeaked is how many goroutines must get stuck during the trace.
	minLeaked = 20
	// leakSpread is the share of the run over which they must arrive. Idle
	// workers arrive all at once.
	leakSpread = 0.2
	// aWhile is longer than a busy scheduler takes to get round to a goroutine.
	aWhile = 10 * timeSlice
)

// remedies has, for each operation that can block for good, who was to end it.
var remedies = map[stack.Op]struct{ verb, advice, code string }{
	stack.Send: {"sending", "Find who was to receive: it has probably returned early, on a timeout or an error. Give the channel room for every answer, or let the sender give up.",
		`result := make(chan T, 1) // the send cannot block
// or:
select {
case result <- v:
case <-ctx.Done():
}`},
	stack.Receive: {"receiving", "Find who was to send or close, and make sure that it does on every path.", "defer close(items) // in the sender"},
	stack.Select: {"in a select", "Find who was to send, receive or close. Give the select a case that ends it, and make sure that this comes on every path.",
		`ctx, cancel := context.WithCancel(ctx)
defer cancel() // and in the select: case <-ctx.Done(): return`},
	stack.Forever:   {"on a nil channel or an empty select", "Nobody can send, receive or close there. Make the channel before it is used, or return.", "items := make(chan T)"},
	stack.Lock:      {"on a lock", "Find the path that returns without unlocking.", "mu.Lock()\ndefer mu.Unlock()"},
	stack.Cond:      {"on a sync.Cond", "Find who was to signal, and wake the waiters when no more will come.", "closed = true\ncond.Broadcast()"},
	stack.WaitGroup: {"on a WaitGroup", "Find the goroutine that is stuck, or that returns without calling Done.", "wg.Go(work) // calls Done on every path"},
}

var leak = Check{
	Name:   "leak",
	Doc:    "Goroutines can never end, or pile up and never end.",
	Needs:  Trace,
	CostOf: Memory,
	Hang:   true,
	Run:    findLeak,
}

func findLeak(e *Evidence) (found []Finding) {
	a := e.Activity
	for _, w := range waits(a, func(w *activity.Wait) bool { return len(w.Stuck) >= minLeaked && w.Group.Site != nil }) {
		remedy, ok := remedies[w.Op]
		// A pool's idle workers are its own business, and so is a slow server.
		if !ok || w.Line == 0 && w.By != stack.Std || w.Ends[activity.Reply].Count > 0 {
			continue
		}
		place, who := w.Place, fmt.Sprintf("from %s got stuck %s", w.Group.Site.Place, here(w.Call))
		if w.Line == 0 { // no line of the user's blocks, so the one that started them must do
			place, who = w.Group.Site.Place, "that the standard library starts for this call got stuck"
			remedy.advice, remedy.code = "Close or cancel what the call returns, on every path.", "defer resp.Body.Close() // or rows.Close(), cancel()"
		}
		// Those that have waited no longer than others did, who resumed, may yet resume.
		from, _ := slices.BinarySearch(w.Stuck, 1)
		to, _ := slices.BinarySearch(w.Stuck, a.Duration-2*w.Longest)
		arrivals := w.Stuck[from:max(from, to)]
		if n := len(arrivals); n < minLeaked || n <= companions(a, w) || w.Group.Started < n || !pileUp(a, w, arrivals) {
			continue
		}
		if timer, _ := source.Clocks(w.File, w.Line); timer {
			continue // it will end them
		}
		older := ""
		if from > 0 {
			older = fmt.Sprintf(", beside %s that were stuck before it", count(from))
		}
		found = append(found, Finding{
			Place: place,
			Cost:  memoryShare(a, len(w.Stuck)),
			Summary: fmt.Sprintf("%s goroutines %s %s during the run%s, and none has resumed. They hold at least %s, and come at %s a second.",
				count(len(w.Stuck)-from), who, remedy.verb, older, memory(len(w.Stuck)), count(int(float64(len(w.Stuck)-from)/a.Duration.Seconds()))),
			Advice: remedy.advice,
			Code:   remedy.code,
		})
	}
	return found
}

// companions returns how many goroutines may rightly wait at a place: a writer
// or two for each open connection, with nothing to write yet.
func companions(a *activity.Activity, w *activity.Wait) int {
	switch {
	case w.Op == stack.Send || w.Op == stack.Lock:
		return 0
	case w.Line == 0 && w.Group.Serving == 0: // the standard library's, for a client
		return 2 * (a.Connections - a.Served)
	}
	return 2 * a.Connections
}

// pileUp reports whether goroutines kept arriving, leaving out the first and
// last tenth. Workers take a moment to start, and a pipeline to back up, which
// can be much of a short run.
func pileUp(a *activity.Activity, w *activity.Wait, arrivals []time.Duration) bool {
	tenth := len(arrivals) / 10
	last := arrivals[len(arrivals)-1-tenth]
	spread := last - arrivals[tenth]
	steady := ratio(spread, a.Duration) >= leakSpread

	// Where many wait and none ever got through, they may have come in one phase of the run.
	if w.Count == 0 && len(arrivals) >= 5*minLeaked {
		if w.Op == stack.Send {
			return steady || a.Duration-last >= aWhile
		}
		steady = steady || spread >= max(aWhile, time.Duration(len(arrivals))*computing)
	}
	return steady && spread > 2*timeSlice
}
