package check

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// manyLockWaits is how often goroutines must wait for a lock in all.
	manyLockWaits = 20
	// lockShare is how much of their working time they must lose to it.
	lockShare = 0.25
	// lockRounds is how often each must wait for it, where that leaves no proc
	// idle. A few times happen to any lock whose holder is preempted.
	lockRounds = 10
	// hotLock is the run time between two blocks below which goroutines mostly
	// spin for the lock and pass its memory about, however short their waits are.
	hotLock = 25 * time.Microsecond
)

var contention = Check{
	Name:  "contention",
	Doc:   "Goroutines spend much of their time waiting for one lock.",
	Needs: Waits,
	Run:   findContention,
}

func findContention(e *Evidence) (found []Finding) {
	a := e.Activity
	if !e.has(Trace) {
		return findContentionInProfiles(e)
	}
	locks := waits(a, func(w *activity.Wait) bool {
		return w.Op == stack.Lock && w.Line > 0 && w.By != stack.Grain && w.By != stack.Pool &&
			w.Group.Site != nil && !tiny(w.Group) && !assists(w) &&
			2*w.Stall < w.Occupied.Time // one long stall is a start-up that all wait for, such as a sync.Once
	})
	// A lock is released in the function that took it.
	for _, set := range linked(locks, func(p stack.Place) string { return p.Function }) {
		use := useOf(set)
		share, capacity := ratio(use.waited, use.working), a.Duration*time.Duration(min(a.Procs, use.goroutines))
		if use.times < manyLockWaits {
			continue
		}

		// A lock costs what idle procs could have done meanwhile, or what spinning wastes.
		idle, spinning := ratio(use.idle, capacity), ratio(use.running, capacity)/2
		cost, between := idle, use.running/time.Duration(use.times)
		hot := use.times >= minRepeats && between < hotLock && 2*use.times > use.readied
		switch {
		case hot:
			cost = max(cost, spinning)
		case share < lockShare:
			continue
		case use.times >= lockRounds*use.goroutines:
			cost = max(cost, share*spinning)
		}
		if cost < MinCost { // not worth loading the source for
			continue
		}
		h := longestHolder(e, set)
		if h.lock.Sharded() {
			if cost, hot = idle, false; min(share, cost) < lockShare {
				continue
			}
		}

		f := h.finding(hot)
		f.Cost = cost
		f.Summary += fmt.Sprintf(" Up to %s goroutines wait for it %s times, for %s in all, which is %s of their working time.",
			count(use.goroutines), count(use.times), span(use.waited), percent(share))
		if hot {
			f.Summary += fmt.Sprintf(" They run for only %s between two waits, and that includes spinning for the lock.", span(between))
		}
		for _, w := range set {
			f.relate(w.Place, "Goroutines wait for the lock here, for "+span(w.Time)+" in all.")
		}
		found = append(found, f)
	}
	return found
}

// A lockUse sums up the waits for one lock, and the groups that they are of.
type lockUse struct {
	times        int
	waited, idle time.Duration // idle is of the procs, as far as the waiters could have used them

	goroutines, readied int
	running, working    time.Duration
}

func useOf(set []*activity.Wait) (use lockUse) {
	seen := map[*activity.Group]bool{}
	for _, w := range set {
		use.times += w.Count
		use.waited += w.Time + w.Waking
		// A little is idle between any two goroutines.
		if idle := max(min(w.Time, w.Occupied.Idle), w.Waking); ratio(idle, w.Occupied.Time) >= lockShare {
			use.idle = max(use.idle, idle)
		}
		if g := w.Group; !seen[g] {
			seen[g] = true
			use.goroutines += g.Peak
			use.readied += g.Readied
			use.running += g.Running
			use.working += g.Running + g.Runnable + g.Syscall + g.Blocked[stack.Lock] + ioWaits(g, onTicker).Time
		}
	}
	return use
}

// assists reports whether each waiter is the helper of a holder that hardly ever
// waits itself, as a flusher is of a writer. The work goes on without it.
func assists(w *activity.Wait) bool {
	var behindOwner time.Duration
	for waker, woken := range w.Wakers {
		if owner := waker.Group; w.Peak <= owner.Peak && 10*owner.Blocked[stack.Lock] < w.Time {
			behindOwner += woken.Time
		}
	}
	return 2*behindOwner > w.Time
}
