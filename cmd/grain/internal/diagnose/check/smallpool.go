package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/idiom"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

const (
	// queuePerSlot is how many callers must wait for each slot of a pool, on average.
	// They then wait three times as long as they use it.
	queuePerSlot = 3
	// fewSlots is the largest semaphore that counts as small. Unlike a pool of
	// connections, one is written only to hold callers back.
	fewSlots = 4
)

// findSmallPools finds pools whose slots do come back, but are too few.
func findSmallPools(e *Evidence) (found []Finding) {
	if !e.has(Trace) {
		return nil
	}
	a := e.Activity
	for _, set := range pools(a) {
		w, p := set[0], poolOf(set)
		queue := ratio(p.waited.Time, p.full.Time)
		if p.slots < 1 || p.waited.Count < max(manyLockWaits, minRounds*p.slots) || queue < float64(queuePerSlot*p.slots) || idleShare(a, p.full) < minIdle {
			continue
		}
		advised := min(p.slots+int(queue), mostWorkers, int(float64(p.slots)*0.5/max(1-idleShare(a, p.full), 0.001)))
		f := Finding{Place: w.Place, Cost: ratio(p.full.Time, a.Duration) * (1 - ratio(p.slots, advised)), CostOf: TheRun}
		if advised < 2*p.slots || f.Cost < MinCost || !p.describe(&f, idiom.At(e.Source, w.Place), w, advised) {
			continue
		}
		f.Summary += fmt.Sprintf(" On average %s callers are waiting, for %s each, and the procs are %s idle.", count(int(queue)), span(mean(p.waited)), percent(idleShare(a, p.full)))
		for _, other := range set {
			f.relate(other.Place, "Callers wait for the same pool here, for "+span(other.Time)+" in all.")
		}
		found = append(found, f)
	}
	return found
}

// pools sorts the waits for slots by their pool, each with its longest wait first. A
// trace does not say which pool a caller waits for, so all of one kind count as one.
func pools(a *activity.Activity) (sets [][]*activity.Wait) {
	type key struct {
		kind    activity.Pool
		channel stack.Place
	}
	index := map[key]int{}
	for _, w := range longestFirst(waits(a, forSlot)) {
		k := key{kind: w.Pool}
		if w.Pool == activity.NoPool {
			k.channel = w.WithoutFunction()
		}
		if _, ok := index[k]; !ok {
			index[k], sets = len(sets), append(sets, nil)
		}
		sets[index[k]] = append(sets[index[k]], w)
	}
	return sets
}

// forSlot reports whether a wait is for a pool: one that the stack shows, or a channel
// at which those that got through later let others through.
func forSlot(w *activity.Wait) bool {
	return w.Line > 0 && w.Count > 0 && !w.Group.InBubble && w.By != stack.Grain && 2*w.Stall < w.Occupied.Time &&
		(w.Pool != activity.NoPool || 2*w.Slots.Count > w.Count && w.Slots.Count <= w.Count)
}

// A pool sums up the waits for one.
type pool struct {
	waited, full activity.Tally
	slots        int
	held         time.Duration // each slot, on average
}

func poolOf(set []*activity.Wait) (p pool) {
	var held activity.Tally
	connections := map[*activity.Group]int{}
	for _, w := range set {
		p.waited, held = p.waited.Plus(w.Tally), held.Plus(w.Slots)
		if w.Occupied.Time > p.full.Time {
			p.full = w.Occupied
		}
		for waker := range w.Wakers {
			connections[waker.Group] = waker.Group.Peak
		}
	}
	// By Little's law, the slots in use are the rate times how long each is held.
	p.held = mean(held)
	p.slots = int(math.Round(ratio(p.held*time.Duration(p.waited.Count), p.full.Time)))
	if set[0].Pool == activity.HTTPPool { // each connection has a goroutine, which gives it back
		p.slots = slices.Max(append(slices.Collect(maps.Values(connections)), 1))
		p.held = p.full.Time * time.Duration(p.slots) / time.Duration(p.waited.Count)
	}
	return p
}

// describe says what the pool is and how to enlarge it. It reports false if the
// wait turns out not to be for a pool that is small.
func (p pool) describe(f *Finding, line *idiom.Line, w *activity.Wait, advised int) bool {
	name, slot, small := "", "connection", fewWorkers
	setting := func(pkg, field string) {
		if at, ok := line.Setting(pkg, field); ok {
			f.relate(at, "The size of the pool is set here.")
		}
	}
	switch channel, isChannel := line.Channel(); {
	case w.Pool == activity.SQLPool:
		db := line.Receiver("database/sql")
		name = cmp.Or(db, "the sql.DB")
		f.Advice = fmt.Sprintf("Raise SetMaxOpenConns of %s, and SetMaxIdleConns with it, if the database can take more.", name)
		if setting("database/sql", "SetMaxOpenConns"); db != "" && strings.Contains(w.Inside, "(*DB)") {
			f.Code = fmt.Sprintf("%s.SetMaxOpenConns(%d)\n%[1]s.SetMaxIdleConns(%[2]d)", db, advised)
		}
	case w.Pool == activity.HTTPPool:
		name = "the Transport of " + cmp.Or(line.Receiver("net/http"), "this client")
		f.Advice = fmt.Sprintf("Raise MaxConnsPerHost in %s, and MaxIdleConnsPerHost with it, if the server can take more.", name)
		setting("net/http", "MaxConnsPerHost")
	case w.Inside != "":
		name, slot, small = "the pool behind "+stack.ShortName(w.Inside), "slot", fewSlots
		f.Advice = fmt.Sprintf("Make %s larger, if what it guards can take more.", name)
	case line.Ranges(), w.Op != stack.Send && !line.Sends() && 10*w.Slots.Count < 8*w.Count:
		return false // workers that wait for jobs, which they also make
	default:
		name, slot, small = strings.TrimSpace("the channel "+channel.Name), "slot", fewSlots
		f.Advice = fmt.Sprintf("Make %s larger, if what it guards can take more.", name)
		if isChannel {
			f.Code = channel.WithRoom(advised)
		}
	}
	if p.slots > 1 {
		slot += "s"
	}
	f.Summary = fmt.Sprintf("Callers wait %s for %s, which has about %d %s. They hold one for %s at a time.", here(w.Call), name, p.slots, slot, span(p.held))
	f.Advice += fmt.Sprintf(" These callers could use %d.", advised)
	if p.slots > small {
		f.Doubt = "A pool of this size may have been chosen for what the other side can take. If so, it is no fault."
	}
	return p.slots <= fewWorkers || w.Pool != activity.NoPool
}
