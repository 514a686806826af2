package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// Most profiles do not say how long they were taken for, and any lock gathers some
// waiting over days. It then takes long waits, which add up.
const (
	longLockWait   = time.Millisecond
	provenDelay    = time.Second
	suspectedDelay = 100 * time.Millisecond
)

const (
	profiledWaits = "the waiting for locks"
	durationDoubt = "The profile does not say how long it was taken for. One from /debug/pprof/mutex?seconds=10 does, and so does a trace."
)

// A lockLine is the waits that one line made or caused, in the profiles.
type lockLine struct {
	holder
	waits  activity.Tally
	window time.Duration // of its profile, if known
}

// findContentionInProfiles names the holders in mutex profiles. Block profiles have
// only those that wait, which are named if there is nothing better.
func findContentionInProfiles(e *Evidence) (found []Finding) {
	holders, waiters := lockLines(e, unlocks), lockLines(e, func(s *stack.Summary) bool { return s.Op == stack.Lock })
	named := holders
	if len(holders) == 0 {
		named = waiters
	}
	var total time.Duration
	for _, line := range named {
		total += line.waits.Time
	}
	for _, line := range named {
		t := line.waits
		if line.share = ratio(t.Time, total); t.Count < manyLockWaits || t.Time < suspectedDelay || line.share < lockShare {
			continue
		}
		f := line.finding(mean(t) < longLockWait/10 && t.Count >= minRepeats)
		f.Cost, f.CostOf = line.share, profiledWaits
		f.Summary += fmt.Sprintf(" The profile has %s waits for it, of %s in all.", count(t.Count), span(t.Time))
		switch {
		case line.window == 0 && (mean(t) < longLockWait || t.Time < provenDelay):
			f.Doubt = durationDoubt
		case line.window > 0 && t.Time < line.window: // less than one goroutine waits, on average
			continue
		case line.lock.Sharded():
			f.Doubt = "This is one of several locks, and a profile does not tell them apart. A trace shows whether cores are idle meanwhile."
		}
		for _, w := range waiters {
			if w.lock.Same(line.lock) {
				f.relate(w.place, "Goroutines wait for the lock here, for "+span(w.waits.Time)+" in all.")
			}
		}
		found = append(found, f)
	}
	return found
}

// unlocks reports whether a stack releases a lock, as those of a mutex profile do.
// The runtime's own locks do not count.
func unlocks(s *stack.Summary) bool {
	return len(s.Frames) > 0 && strings.Contains(s.Frames[0].Function, "sync.(*") && strings.Contains(s.Frames[0].Function, "nlock")
}

// lockLines sums up the samples that keep accepts, by the line that takes the lock.
// The longest come first. Of two profiles with a line, the later one counts, since
// they add up from the start of the process.
func lockLines(e *Evidence, keep func(*stack.Summary) bool) []*lockLine {
	all := map[stack.Place]*lockLine{}
	for _, p := range e.Profiles {
		lines := map[stack.Place]*lockLine{}
		for _, sample := range p.Samples {
			s := sample.Stack
			if s.Inner == nil || s.Call.By == stack.Grain || s.Call.By == stack.Pool || !keep(s) {
				continue
			}
			h := holderAt(e, activity.HolderOf(s), nil)
			if h.known = unlocks(s); lines[h.place] == nil {
				lines[h.place] = &lockLine{holder: h, window: p.Duration}
			}
			lines[h.place].waits = lines[h.place].waits.Plus(sample.Tally)
		}
		maps.Copy(all, lines)
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *lockLine) int {
		return cmp.Or(cmp.Compare(b.waits.Time, a.waits.Time), cmp.Compare(a.place.Line, b.place.Line))
	})
}
