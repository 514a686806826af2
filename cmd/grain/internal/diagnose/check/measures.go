package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/report"
)

// What several kinds go by.
const (
	minRepeats = 1000 // of something that takes under a microsecond, before it is a pattern
	minIdle    = 0.75 // the share of the procs that must be unused for cores to count as idle
)

const testLoadDoubt = "Tests make up their load. Diagnose the program or a benchmark to see whether this costs as much in real use."

// chosen returns the groups whose number is up to the user: not the standard
// library's own, not a server's one for each connection or request, and not those
// whose waits a test's clock skips.
func chosen(a *activity.Activity) []*activity.Group {
	return slices.DeleteFunc(slices.Clone(a.Groups), func(g *activity.Group) bool {
		return g.Site == nil || g.InBubble || g.By == stack.Std || 2*g.Serving > g.Started+g.Old
	})
}

// waits returns the waits that keep accepts.
func waits(a *activity.Activity, keep func(*activity.Wait) bool) (found []*activity.Wait) {
	for _, g := range a.Groups {
		for _, w := range g.Waits {
			if keep(w) {
				found = append(found, w)
			}
		}
	}
	return found
}

// linked sorts waits into sets that are about one channel or lock, each with its
// longest wait first. A trace has no addresses, so two waits are linked if key
// is the same for their places, or for one's place and where the other was ended.
func linked[K comparable](all []*activity.Wait, key func(stack.Place) K) [][]*activity.Wait {
	leader := map[K]K{}
	find := func(k K) K {
		for next, ok := leader[k]; ok; next, ok = leader[k] {
			k = next
		}
		return k
	}
	for _, w := range all {
		for waker, woken := range w.Wakers {
			if waker.Place == nil || 10*woken.Count < w.Count { // a rare one is a select's other case
				continue
			}
			if a, b := find(key(w.Place)), find(key(*waker.Place)); a != b {
				leader[a] = b
			}
		}
	}
	var sets [][]*activity.Wait
	index := map[K]int{}
	for _, w := range longestFirst(all) {
		k := find(key(w.Place))
		if _, ok := index[k]; !ok {
			index[k], sets = len(sets), append(sets, nil)
		}
		sets[index[k]] = append(sets[index[k]], w)
	}
	return sets
}

func longestFirst(all []*activity.Wait) []*activity.Wait {
	return slices.SortedStableFunc(slices.Values(all), func(a, b *activity.Wait) int { return cmp.Compare(b.Time, a.Time) })
}

// overheadShare returns the share of the run that n operations would take at
// the lab's cost for each, had the tracer not slowed them.
func overheadShare(a *activity.Activity, n int, each time.Duration) float64 {
	overhead := time.Duration(n) * each
	return ratio(overhead, max(max(a.Duration, a.Busy)-time.Duration(n)*activity.TracerCost, overhead))
}

// memoryShare returns what n goroutines take, as a share of that and the heap.
func memoryShare(a *activity.Activity, n int) float64 {
	const runtimeBytes = 4 << 20 // about what an empty program takes
	return ratio(n*goroutineBytes, n*goroutineBytes+runtimeBytes+int(min(a.Heap, 1<<30)))
}

// idleShare returns the share of the procs that went unused during some waits.
func idleShare(a *activity.Activity, t activity.Tally) float64 {
	return ratio(t.Idle, t.Time) / float64(max(a.Procs, 1))
}

func ratio[T ~int | ~int64](part, whole T) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func mean(t activity.Tally) time.Duration { return t.Time / time.Duration(max(t.Count, 1)) }

func count[T ~int | ~int64](n T) string { return report.Format(float64(n), "") }
func span(d time.Duration) string       { return report.Format(float64(d), "ns") }
func percent(share float64) string      { return fmt.Sprintf("%.0f%%", 100*share) }
func memory(goroutines int) string      { return report.Format(float64(goroutines)*goroutineBytes, "B") }

// work writes a run time from which the tracer's cost was taken.
func work(d time.Duration) string {
	if d < activity.TracerCost {
		return fmt.Sprintf("under %s (which is within what the tracer itself adds)", span(activity.TracerCost))
	}
	return "about " + span(d)
}

// here says where something happens, seen from the user's line.
func here(c stack.Call) string {
	if c.Inside == "" {
		return "here"
	}
	return "here, inside " + stack.ShortName(c.Inside) + ","
}

// startHere says of a group's goroutines what its site is to them.
func startHere(g *activity.Group) string {
	if g.Started == 0 {
		return "run here" // the trace does not show their start
	}
	return "start " + here(g.Call)
}

// relate adds a line that has a part in a finding, unless it is there or there are enough.
func (f *Finding) relate(at stack.Place, message string) {
	const most = 4
	same := func(r Related) bool { return r.WithoutFunction() == at.WithoutFunction() }
	if at.Line > 0 && len(f.Related) < most && !same(Related{Place: f.Place}) && !slices.ContainsFunc(f.Related, same) {
		f.Related = append(f.Related, Related{at, message})
	}
}

// each names what goroutines run, if the source says it.
func each(s idiom.Spawn) string {
	switch {
	case s.Task != "":
		return " for " + s.Task
	case s.Over != "":
		return " for the loop over " + s.Over
	}
	return ""
}
