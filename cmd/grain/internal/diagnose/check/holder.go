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

// A holder is the goroutines that take a lock at one line, and keep others waiting.
type holder struct {
	place  stack.Place
	lock   idiom.Lock // if the source shows it
	inside string     // the library function that has the lock, if one does
	known  bool       // the evidence shows holders, and not only those that wait

	activity.Hold
	share float64 // of the time in which others wait
}

// holderAt returns the holder that releases a lock at a line. It takes the lock at
// the place that the source shows, or else at a place of some waits.
func holderAt(e *Evidence, by activity.Holder, waits []stack.Place) holder {
	h := holder{place: by.Place, inside: by.Inside, known: true}
	if h.inside != "" {
		return h
	}
	line := idiom.At(e.Source, by.Place)
	lock, ok := line.Lock()
	switch i := slices.IndexFunc(waits, func(p stack.Place) bool { return p.Function == by.Place.Function }); {
	case ok:
		h.place, h.lock = lock.Place, lock
	case i >= 0:
		h.place = waits[i]
	case line != nil && len(waits) > 0: // one function takes the lock, and another releases it
		h.place = waits[0]
		h.lock, _ = idiom.At(e.Source, h.place).Lock()
	}
	return h
}

// longestHolder returns who has a lock for most of the time that others wait for it.
func longestHolder(e *Evidence, set []*activity.Wait) holder {
	var places []stack.Place
	for _, w := range set {
		places = append(places, w.Place)
	}
	holders, total := map[stack.Place]*holder{}, time.Duration(0)
	for _, w := range set {
		for by, hold := range w.Holds {
			h := holderAt(e, by, places)
			if holders[h.place] == nil {
				holders[h.place] = &h
			}
			holders[h.place].Add(hold)
			total += hold.Time
		}
	}
	if len(holders) == 0 {
		lock, _ := idiom.At(e.Source, places[0]).Lock()
		return holder{place: places[0], lock: lock, inside: set[0].Inside}
	}
	h := slices.MaxFunc(slices.Collect(maps.Values(holders)), func(a, b *holder) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(b.place.Line, a.place.Line))
	})
	h.share = ratio(h.Time, total)
	return *h
}

// finding says who holds the lock, and what to do. A hot lock is held briefly, but all the time.
func (h holder) finding(hot bool) Finding {
	name := cmp.Or(h.lock.Name, "the lock")
	if h.inside != "" {
		name = "the lock inside " + stack.ShortName(h.inside)
	}
	f := Finding{Place: h.place, Summary: fmt.Sprintf("Goroutines that take %s here hold it for %s of the time that others wait for it.", name, percent(h.share))}
	if !h.known {
		f.Summary = "Goroutines wait for " + name + " here. The evidence does not show who holds it."
	}

	stall, stalled := h.LongestStall()
	var frames []stack.Place
	if 2*stalled.Time > h.Time && !hot {
		frames = stalled.Stack.Frames
		f.Summary += fmt.Sprintf(" For %s of that, the holder %s at %s.", percent(ratio(stalled.Time, h.Time)), stalls(stall.Op), stall.Place)
		f.relate(stall.Place, fmt.Sprintf("The holder %s here, with the lock held.", stalls(stall.Op)))
	}
	work, moved := h.lock.Work(frames)
	switch {
	case h.inside != "":
		f.Advice = fmt.Sprintf("Call %s less often, or give each goroutine its own value to call it on.", stack.ShortName(h.inside))
	case !h.known:
		f.Advice = fmt.Sprintf("A mutex profile or a trace shows who holds %s. Move the slow work there out from under it.", name)
	case hot:
		f.Advice = fmt.Sprintf("Take %s less often: once for a batch of items, or once at the end, with each goroutine keeping its own totals until then, as grain.Local and grain.Reduce do. Or split it into one lock for each part of the data.", name)
	case work != "":
		f.Advice, f.Code = fmt.Sprintf("Call %s without holding %s, if it needs nothing that the lock guards, and take the lock only to use the result.", work, name), moved
	default:
		f.Advice = fmt.Sprintf("Hold %s for less time: do the slow work before taking it, or split it into one lock for each part of the data.", name)
	}
	return f
}

// stalls says what a goroutine does that is stalled on op.
func stalls(op stack.Op) string {
	switch op {
	case stack.Other:
		return "is in a system call"
	case stack.Sleep:
		return "sleeps"
	case stack.Network, stack.File:
		return "waits for I/O"
	}
	return "waits"
}
