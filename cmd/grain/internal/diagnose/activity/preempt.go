package activity

import (
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// TimeSlice is how long the scheduler lets a goroutine run before it preempts it.
const TimeSlice = 10 * time.Millisecond

// A Spot is where goroutines were when they were preempted, or yielded. Those
// are the only stacks of running goroutines that a trace has.
type Spot struct {
	Place  stack.Place // the user's innermost line
	Caller stack.Place // the next of the user's, if there is one

	// Closed is set if the goroutine's last wait ended because a channel was
	// closed. It is the place of that wait, and Since is where that function is now.
	Closed, Since stack.Place
}

// A Run is the time that goroutines ran before they were seen at a Spot.
type Run struct {
	Time time.Duration
	// Alone is the part of it in which the goroutine had not blocked, woken or
	// started another, or made a system call, for at least two time slices.
	Alone time.Duration
}

// preempted records that g, whose stack is s, has stopped running without a wait.
func (g *goroutine) preempted(s *stack.Summary) {
	// A stack speaks for the slice before it. A thread that the system held up has longer ones.
	ran := min(g.Running-g.ranAtSpot, 3*TimeSlice)
	g.ranAtSpot = g.Running
	if s.Inner == nil || g.group.Site == nil {
		return
	}
	spot := Spot{Place: *s.Inner}
	for i := slices.Index(s.Frames, *s.Inner) + 1; i < len(s.Frames) && spot.Caller.Line == 0; i++ {
		if s.Owners[i] == stack.User {
			spot.Caller = s.Frames[i]
		}
	}
	if g.sawClose {
		if i := slices.IndexFunc(s.Frames, func(f stack.Place) bool { return f.Function == g.wait.Function }); i >= 0 {
			spot.Closed, spot.Since = g.wait.Place, s.Frames[i]
		}
	}
	if g.group.Runs == nil {
		g.group.Runs = map[Spot]Run{}
	}
	run := g.group.Runs[spot]
	if run.Time += ran; g.Running-g.ranAtContact >= 2*TimeSlice {
		run.Alone += ran
	}
	g.group.Runs[spot] = run
}

// contact records that g has to do with another goroutine, or with the system.
func (g *goroutine) contact(now instant) { g.ranAtContact = g.ran(now) - g.Syscall }
