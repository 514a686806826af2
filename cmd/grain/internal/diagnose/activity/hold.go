package activity

import (
	"slices"
	"strings"
	"time"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Holder is the goroutines that release a lock at one line.
type Holder struct {
	Place  stack.Place
	Inside string // the library function that the line calls, if that has the lock
}

// HolderOf returns who releases the lock on a stack, which has a line of the user's.
func HolderOf(s *stack.Summary) Holder {
	if i := slices.Index(s.Frames, *s.Inner); i > 0 && strings.HasPrefix(s.Frames[i-1].Function, "sync.(*Map).") {
		return Holder{*s.Inner, s.Frames[i-1].Function}
	}
	return Holder{*s.Inner, s.Call.Inside}
}

// A Hold is the time for which a Holder had a lock that others were waiting for.
type Hold struct {
	Count int
	Time  time.Duration
	// Stalls is how much of that it was blocked or in a system call, by the line.
	Stalls map[Stall]Stalled
}

// Add adds another hold to h.
func (h *Hold) Add(other *Hold) {
	h.Count += other.Count
	h.Time += other.Time
	for at, s := range other.Stalls {
		h.stall(at, s)
	}
}

func (h *Hold) stall(at Stall, s Stalled) {
	if h.Stalls == nil {
		h.Stalls = map[Stall]Stalled{}
	}
	h.Stalls[at] = Stalled{h.Stalls[at].Time + s.Time, s.Stack}
}

// LongestStall returns the stall that takes the most time, or zero values.
func (h *Hold) LongestStall() (at Stall, longest Stalled) {
	for stall, s := range h.Stalls {
		if s.Time > longest.Time {
			at, longest = stall, s
		}
	}
	return at, longest
}

// Stalled is the time spent in a Stall, and one of the stacks that it had.
type Stalled struct {
	Time  time.Duration
	Stack *stack.Summary
}

// A Stall is a wait or a system call at a line of the user's.
type Stall struct {
	Place stack.Place
	Op    stack.Op // Other for a system call
}

// A stall is one of those, in one goroutine.
type stall struct {
	stack    *stack.Summary
	op       stack.Op
	from, to time.Duration
}

// noteStall keeps the stall that would best explain a hold that ended now: the
// latest, unless a much longer one came just before it.
func (g *goroutine) noteStall(s stall) {
	if kept := g.stall.to - g.stall.from; s.stack.Inner != nil && (4*(s.to-s.from) >= kept || s.to-g.stall.to > kept) {
		g.stall = s
	}
}

// unlock records that waker, whose stack is s, has let g have a lock, at which
// nobody had got through for the time still.
//
// A trace does not show when a lock is taken. But if waker was itself waiting
// for part of that time, that part is the fault of whoever it waited behind.
func (r *Recorder) unlock(g, waker *goroutine, s *stack.Summary, still time.Duration) {
	g.behind, g.lockedAt = Holder{}, r.now.time
	if s.Inner == nil {
		return
	}
	start := r.now.time - still
	from := max(start, waker.lockedAt)
	own, inherited := r.now.time-from, from-start

	g.behind = HolderOf(s)
	hold := g.wait.hold(g.behind)
	hold.Count++
	hold.Time += own
	if overlap := waker.stall.to - max(waker.stall.from, from); overlap > 0 {
		hold.stall(Stall{*waker.stall.stack.Inner, waker.stall.op}, Stalled{overlap, waker.stall.stack})
	}
	if waker.behind == (Holder{}) {
		return
	}
	if inherited > 0 {
		g.wait.hold(waker.behind).Time += inherited
	}
	if waker.lockedAt-g.since.time > r.now.time-waker.lockedAt {
		g.behind = waker.behind
	}
}

func (w *Wait) hold(by Holder) *Hold {
	if w.Holds == nil {
		w.Holds = map[Holder]*Hold{}
	}
	if w.Holds[by] == nil {
		w.Holds[by] = new(Hold)
	}
	return w.Holds[by]
}

// A Pool is a kind of pool in the standard library, for whose slots callers wait.
type Pool uint8

// The pools.
const (
	NoPool   Pool = iota
	SQLPool       // the connections of a sql.DB
	HTTPPool      // those of an http.Transport, under MaxConnsPerHost
)

// PoolOf returns the pool that a blocked stack waits for. For an HTTPPool, it may
// also wait for a connection that is being made for it.
func PoolOf(s *stack.Summary) Pool {
	if s.Call.By != stack.Std {
		return NoPool
	}
	for _, f := range s.Frames[:min(len(s.Frames), 3)] { // the others are the runtime's
		switch f.Function {
		case "database/sql.(*DB).conn":
			return SQLPool
		case "net/http.(*Transport).getConn":
			return HTTPPool
		}
	}
	return NoPool
}

// passSlot records that waker has let g through a channel. If waker got through
// there itself before, the channel has the slots of a pool, and it has given one back.
func (r *Recorder) passSlot(g, waker *goroutine) {
	w := g.wait
	if w.By == stack.Std && w.Pool == NoPool {
		return
	}
	if had := waker.slot; had != nil && had.Pool == w.Pool && (w.Pool != NoPool || had.Place == w.Place) {
		had.Slots = had.Slots.Plus(r.now.since(waker.slotAt))
		waker.slot = nil
	}
	g.slot, g.slotAt = w, r.now
}
