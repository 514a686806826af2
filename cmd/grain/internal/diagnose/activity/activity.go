// Package activity sums up a Go execution trace, in one pass, as what each
// group of goroutines did and where it waited. It judges nothing.
//
// Its memory follows the goroutines that are alive and the distinct stacks, not
// the length of the trace. Times are counted from the start of the trace.
package activity

import (
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// TracerCost is about what tracing adds to the run time of a goroutine, and
// again each time that it blocks. It is taken off Group.Work and Wait.Work.
const TracerCost = 400 * time.Nanosecond

// ManyReplies is how many replies in turn make a loop. Fewer are the steps of one job.
const ManyReplies = 10

// An Activity is all that is kept of a trace.
type Activity struct {
	Duration time.Duration
	Procs    int           // GOMAXPROCS
	Busy     time.Duration // in use, summed over the procs; a thread in C counts as one
	Heap     uint64        // bytes of objects, at the peak
	Timeline []Moment

	// ProcsGuessed says that the trace does not state GOMAXPROCS, so that Procs is
	// the number that it shows. Up to Go 1.21, it takes a collection to state it.
	ProcsGuessed bool

	Sites  []*Site
	Groups []*Group

	// Survivors are the goroutines that are alive when the trace ends, by their IDs.
	Survivors map[int64]Survivor

	// Incomplete says why reading ended before the trace did, if it did.
	Incomplete error
}

// A Site is a place that starts goroutines. For goroutines whose start the trace
// does not show, it is the outermost line of the user's on their stack.
type Site struct {
	stack.Place
	Census
	Times
}

// A Census counts goroutines.
type Census struct {
	Started int // during the trace
	Old     int // before it
	Ended   int
	Peak    int // alive at once

	alive int
}

// Times says how goroutines spent their lives, summed over them.
type Times struct {
	Running  time.Duration
	Runnable time.Duration
	Syscall  time.Duration
	Blocked  [stack.NumOps]time.Duration
}

// BlockedTotal returns the time blocked, on anything.
func (t *Times) BlockedTotal() (sum time.Duration) {
	for _, d := range t.Blocked {
		sum += d
	}
	return sum
}

// Alive returns the whole of the goroutines' lives.
func (t *Times) Alive() time.Duration { return t.Running + t.Runnable + t.Syscall + t.BlockedTotal() }

// A Group is the goroutines of one site that start in the same function. A call
// into a library can start several kinds, which must not be judged as one.
type Group struct {
	Site       *Site // nil if the trace shows no line of the user's for them
	stack.Call       // what starts them
	Census
	Times

	First, Last time.Duration // when the first began and the last was seen
	FileReaders int           // how many read a file
	Serving     int           // how many belong to one connection or request of a server
	InBubble    bool          // some run under package synctest, whose clock skips all waiting

	// Work has the run time of each goroutine that ended, and that never made a
	// system call or waited for the network, a timer or a signal to start or go on.
	Work Histogram

	Readied      int           // how often one was started or woken
	LongestDelay time.Duration // between being runnable and running
	Queue        Histogram     // how many were runnable, weighted by time

	// Caller is the replies of the one goroutine that waited longest for them, and
	// Handlers those of all HTTP handlers that waited for ManyReplies in one request.
	Caller, Handlers Tally

	Waits []*Wait
	Runs  map[Spot]Run

	waits    map[waitKey]*Wait
	sole     *goroutine // the latest, if none of the others was alive when it came
	runnable int
	queuedAt time.Duration // when runnable last changed
}

// A Wait is the times that the goroutines of one group blocked at one place.
type Wait struct {
	Group       *Group
	stack.Place // the zero Place if no line of the user's is on the stack
	stack.Call
	Op    stack.Op
	Pool  Pool           // whose slots they wait for, if the stack shows it
	Stack *stack.Summary // of most of them, if most have the same

	Tally                   // those that ended
	Longest time.Duration   // of those
	Peak    int             // waiting at once
	Ends    [numEnds]Tally  // the same, by what ended them
	Wakers  map[Waker]Tally // the same, by the goroutine that did

	// Work has an entry for each handoff over a channel but a goroutine's first:
	// the run time since the one before, on the side that did more.
	Work Histogram

	// Occupied is the stretches in which at least one goroutine was waiting, and
	// Stall the longest part of one in which none got through.
	Occupied Tally
	Stall    time.Duration

	// Waking is how long goroutines that were woken here then waited to run, while
	// a proc was idle.
	Waking time.Duration

	// Holds says who had the lock meanwhile, if the wait is for one.
	Holds map[Holder]*Hold
	// Slots is the times from when a goroutine got through here until it let another
	// through, as it does when it gives back a slot of a pool.
	Slots Tally

	waiting int
	votes   int     // for Stack
	moved   instant // when waiting last left zero or fell
}

// A Survivor is a goroutine that is alive when the trace ends.
type Survivor struct {
	Group   *Group
	Old     bool           // it is older than the trace
	Born    time.Duration  // if it is not
	Created *stack.Summary // the stack of its go statement, or nil
	Wakes   int            // how often it has blocked and resumed

	// The rest is set if it is blocked.
	Wait  *Wait
	Stack *stack.Summary
	Since time.Duration // 0 if it was blocked when the trace began
}

// A Waker is where a wait was ended from.
type Waker struct {
	Group *Group
	Place *stack.Place // nil if no line of the user's is on the stack
}

// A Tally sums up some spans of time.
type Tally struct {
	Count int
	Time  time.Duration
	Idle  time.Duration // that procs went unused meanwhile, summed over the procs
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally { return Tally{t.Count + u.Count, t.Time + u.Time, t.Idle + u.Idle} }

// An End is what ends a wait.
type End uint8

// The ends.
const (
	Peer   End = iota // another goroutine sent, received or unlocked
	Signal            // a channel was closed, or input came that was not asked for
	Timer
	Reply // the answer to a request
	numEnds
)

func (c *Census) enter(old bool) {
	c.alive++
	if old {
		c.Old++
		c.Peak++ // it was alive at any earlier peak too
	} else {
		c.Started++
	}
	c.Peak = max(c.Peak, c.alive)
}

func (c *Census) exit() {
	c.alive--
	c.Ended++
}

func (t *Times) add(u *Times) {
	t.Running += u.Running
	t.Runnable += u.Runnable
	t.Syscall += u.Syscall
	for op, d := range u.Blocked {
		t.Blocked[op] += d
	}
}
