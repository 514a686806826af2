package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// fewWorkers is the largest pool that counts as small, or one for each proc
	// if that is more. A larger one was sized on purpose, for what it calls.
	fewWorkers = 12
	// waitingShare is how much of their time workers must wait for I/O or timers.
	waitingShare = 0.75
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
		if g.Peak < 2 || ratio(ioWaits(g, nil).Time, g.Alive()) < waitingShare {
			continue
		}
		producer, held := heldUpBy(e, g)
		if held.Count == 0 {
			continue
		}
		io, active := ioWaits(g, func(w *activity.Wait) bool { return paced(e, w) }), g.Last-g.First
		if ratio(io.Time, g.Alive()) < waitingShare || idleShare(a, io) < minIdle {
			continue
		}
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
		number, code := idiom.At(e.Source, g.Site.Place).Spawn().Workers(advised)
		more := "Use more workers"
		if slots, ok := idiom.At(e.Source, producer).Channel(); ok && g.Started > g.Peak {
			more, code = "Give "+slots.Name+" more room", slots.WithRoom(advised)
		} else if _, err := strconv.Atoi(number); err != nil && number != "" {
			more = "Raise " + number
		}
		found = append(found, Finding{
			Place: g.Site.Place,
			Cost:  ratio(min(held.Time, active), a.Duration) * (1 - ratio(workers, advised)),
			Summary: fmt.Sprintf("%d workers that %s spend %s of their time waiting for I/O or timers, %s at a time. Their producer is blocked at %s for %s, and the procs are %s idle.",
				workers, startHere(g), percent(ratio(io.Time, g.Alive())), span(mean(io)), producer, span(min(held.Time, active)), percent(idleShare(a, io))),
			Advice: fmt.Sprintf("%s, if what the workers wait for can take it. By Little's law, workers = rate × wait: %d workers would finish %s waits a second, where these finish %s. grain.For finds the number by itself.",
				more, advised, count(int(rate)), count(int(float64(io.Count)/active.Seconds()))),
			Code:    code,
			Related: []Related{{producer, "The producer waits here for a worker to be free."}},
		})
	}
	return found
}

// ioWaits sums up a group's waits for replies and timers, without the timers that
// skip, which may be nil, accepts.
func ioWaits(g *activity.Group, skip func(*activity.Wait) bool) (sum activity.Tally) {
	for _, w := range g.Waits {
		sum = sum.Plus(w.Ends[activity.Reply])
		if timed := w.Ends[activity.Timer]; timed.Count > 0 && (skip == nil || !skip(w)) {
			sum = sum.Plus(timed)
		}
	}
	return sum
}

// onTicker is a guess at paced that needs no source.
func onTicker(w *activity.Wait) bool {
	return w.Op == stack.Receive || w.Op.Channel() && w.By == stack.Grain
}

// paced reports whether a wait is for a ticker, which more workers would only
// share. Without the source, a bare receive is taken for one.
func paced(e *Evidence, w *activity.Wait) bool {
	if !w.Op.Channel() {
		return false
	}
	timer, ticker := idiom.At(e.Source, w.Place).Clocks()
	return ticker || !timer && onTicker(w)
}

// heldUpBy returns the place that waits longest for a group to take its items.
func heldUpBy(e *Evidence, g *activity.Group) (producer stack.Place, held activity.Tally) {
	for _, w := range waits(e.Activity, func(w *activity.Wait) bool { return w.Line > 0 && w.Group != g }) {
		var sum activity.Tally
		for waker, woken := range w.Wakers {
			if waker.Group == g {
				sum = sum.Plus(woken)
			}
		}
		if sum.Count >= minRounds && sum.Time > held.Time && submits(e, w) {
			producer, held = w.Place, sum
		}
	}
	return producer, held
}

// submits reports whether a wait is to hand over work, rather than to get results.
func submits(e *Evidence, w *activity.Wait) bool {
	switch {
	case w.By == stack.Pool || w.By == stack.Grain:
		return !strings.Contains(w.Inside, "Wait")
	case w.Op == stack.Select:
		return idiom.At(e.Source, w.Place).Sends()
	}
	return w.Op == stack.Send
}
