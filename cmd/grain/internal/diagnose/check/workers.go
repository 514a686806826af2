package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// fewWorkers is the largest pool that counts as small, or one for each proc
	// if that is more. A larger one was sized on purpose, for what it calls.
	fewWorkers = 12
	// minRounds is how many items each worker must get, for more workers to matter.
	minRounds = 5
	// mostWorkers caps the advice: the trace cannot show what a backend bears.
	mostWorkers = 256
)

var tooFewWorkers = Check{
	Name:  "too-few-workers",
	Doc:   "A fixed set of workers all wait for I/O, while their producer is blocked and cores are idle.",
	Needs: Trace,
	Run:   findTooFewWorkers,
}

func findTooFewWorkers(e *Evidence) (found []Finding) {
	a := e.Activity
	for _, g := range chosen(a) {
		io, active := ioWaits(g), g.Last-g.First
		if ratio(io.Time, g.Alive()) < 0.75 || idleShare(a, io) < minIdle {
			continue
		}
		producer, held := heldUpBy(a, g)
		// Where each item gets a goroutine, the next starts before the last has ended.
		workers := g.Peak
		if g.Started > g.Peak {
			workers = slices.MaxFunc(g.Waits, func(a, b *activity.Wait) int { return cmp.Compare(a.Time, b.Time) }).Peak
		}
		if workers < 2 || workers > max(fewWorkers, a.Procs) || io.Count < minRounds*workers || ratio(held.Time, active) < 0.5 {
			continue
		}

		// Little's law, for the rate at which the procs would be half used.
		busy := max(1-idleShare(a, io), 0.001)
		advised := min(int(float64(workers)*0.5/busy), mostWorkers, io.Count)
		if advised < 2*workers {
			continue
		}
		rate := float64(advised) / mean(io).Seconds()
		found = append(found, Finding{
			Place: g.Site.Place,
			Cost:  ratio(min(held.Time, active), a.Duration) * (1 - ratio(workers, advised)),
			Summary: fmt.Sprintf("%d workers that %s spend %s of their time waiting for I/O or timers, %s at a time. Their producer is blocked at %s for %s, and the procs are %s idle.",
				workers, startHere(g), percent(ratio(io.Time, g.Alive())), span(mean(io)), producer, span(min(held.Time, active)), percent(idleShare(a, io))),
			Advice: fmt.Sprintf("Use more workers, if what they wait for can take it. By Little's law, workers = rate × wait: %d workers would finish %s waits a second, where these finish %s. grain.For finds the number by itself.",
				advised, count(int(rate)), count(int(float64(io.Count)/active.Seconds()))),
			Code: fmt.Sprintf(`for range %d {
	wg.Go(func() {
		for item := range items { // a channel
			work(item)
		}
	})
}`, advised),
		})
	}
	return found
}

// ioWaits sums up a group's waits for replies and timers.
func ioWaits(g *activity.Group) (sum activity.Tally) {
	for _, w := range g.Waits {
		sum = sum.Plus(w.Ends[activity.Reply])
		if timed := w.Ends[activity.Timer]; timed.Count > 0 && !paced(w) {
			sum = sum.Plus(timed)
		}
	}
	return sum
}

// paced reports whether a wait is for a ticker, which more workers would only
// share. Without the source, a bare receive is taken for one.
func paced(w *activity.Wait) bool {
	if !w.Op.Channel() {
		return false
	}
	timer, ticker := source.Clocks(w.File, w.Line)
	return ticker || !timer && (w.Op == stack.Receive || w.By == stack.Grain)
}

// heldUpBy returns the place that waits longest for a group to take its items.
func heldUpBy(a *activity.Activity, g *activity.Group) (producer stack.Place, held activity.Tally) {
	for _, w := range waits(a, func(w *activity.Wait) bool { return w.Line > 0 && w.Group != g }) {
		var sum activity.Tally
		for waker, woken := range w.Wakers {
			if waker.Group == g {
				sum = sum.Plus(woken)
			}
		}
		if sum.Count >= minRounds && sum.Time > held.Time && submits(w) {
			producer, held = w.Place, sum
		}
	}
	return producer, held
}

// submits reports whether a wait is to hand over work, rather than to get results.
func submits(w *activity.Wait) bool {
	switch {
	case w.By == stack.Pool || w.By == stack.Grain:
		return !strings.Contains(w.Inside, "Wait")
	case w.Op == stack.Select:
		return source.SelectSends(w.File, w.Line)
	}
	return w.Op == stack.Send
}
