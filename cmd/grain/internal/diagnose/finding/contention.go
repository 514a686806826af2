package finding

import (
	"fmt"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
)

const (
	// lockShare is how much of their working time goroutines must lose to a lock.
	lockShare = 0.25
	// lockRounds is how often each must wait for it, where that leaves no proc
	// idle. A few times happen to any lock whose holder is preempted.
	lockRounds = 10
	// manyLockWaits is how often they must wait in all.
	manyLockWaits = 20
)

var contention = kind{name: "contention", find: func(a *activity.Activity) (found []Finding) {
	locks := waits(a, func(w *activity.Wait) bool {
		return w.Op == activity.Lock && w.Line > 0 && w.By != activity.Grain && w.By != activity.Pool && w.Group.Site != nil && !tiny(w.Group) && !assists(w) &&
			2*w.Stall < w.Occupied.Time // one long stall is a start-up that all wait for, such as a sync.Once
	})
	// A lock is released in the function that took it.
	for _, set := range linked(locks, func(p activity.Place) string { return p.Function }) {
		var waited, working, idle, running time.Duration
		times, goroutines, seen := 0, 0, map[*activity.Group]bool{}
		for _, w := range set {
			times += w.Count
			waited += w.Time + w.Waking
			idle = max(idle, min(w.Time, w.Occupied.Idle), w.Waking)
			if g := w.Group; !seen[g] {
				seen[g] = true
				goroutines += g.Peak
				running += g.Running
				working += g.Running + g.Runnable + g.Syscall + g.Blocked[activity.Lock] + ioWaits(g).Time
			}
		}
		w, share, capacity := set[0], ratio(waited, working), a.Duration*time.Duration(a.Procs)
		if times < manyLockWaits || share < lockShare {
			continue
		}

		// A lock costs what idle procs could have done meanwhile. One that is taken
		// all the time leaves none idle: they spin, and pass its memory about.
		cost := ratio(idle, capacity)
		if source.Sharded(w.File, w.Line) {
			if cost < lockShare {
				continue
			}
		} else if times >= lockRounds*goroutines {
			cost = max(cost, share*ratio(running, capacity)/2)
		}
		found = append(found, Finding{
			Place: w.Place,
			Cost:  cost,
			Summary: fmt.Sprintf("Up to %s goroutines wait for a lock %s %s times, for %s in all, which is %s of their working time.%s",
				count(goroutines), here(w.Call), count(times), span(waited), percent(share), others(set)),
			Advice: "Hold the lock for less: do the work before taking it, or shard the data. For totals, let each worker keep its own and merge them at the end, as grain.Local and grain.Reduce do.",
			Code: `result := work(item) // outside the lock
mu.Lock()
results[key] = result
mu.Unlock()`,
		})
	}
	return found
}}

// assists reports whether each waiter is the helper of a holder that hardly ever
// waits itself, as a flusher is of a writer. The work goes on without it.
func assists(w *activity.Wait) bool {
	var behindOwner time.Duration
	for waker, woken := range w.Wakers {
		if owner := waker.Group; w.Peak <= owner.Peak && 10*owner.Blocked[activity.Lock] < w.Time {
			behindOwner += woken.Time
		}
	}
	return 2*behindOwner > w.Time
}
