package activity

import (
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// perCall is how often a goroutine may block to make one call: to look up, dial and read.
const perCall = 3

type waitKey struct {
	place *stack.Place
	op    stack.Op
	pool  Pool
}

// block records that g, whose stack is s, has begun to wait.
func (r *Recorder) block(g *goroutine, s *stack.Summary, op stack.Op) {
	key := waitKey{s.Inner, op, NoPool}
	if op == stack.Select && !g.dialing {
		key.pool = PoolOf(s)
	}
	w := g.group.waits[key]
	if w == nil {
		w = &Wait{Group: g.group, Call: s.Call, Op: op, Pool: key.pool, Wakers: map[Waker]Tally{}}
		if s.Inner != nil {
			w.Place = *s.Inner
		}
		g.group.waits[key] = w
		g.group.Waits = append(g.group.Waits, w)
	}
	if w.waiting++; w.waiting == 1 {
		w.moved = g.since
	}
	w.Peak = max(w.Peak, w.waiting)
	w.vote(s)
	if op != stack.Other {
		g.contact(r.now)
		g.dialing = g.dialing && op == stack.Lock
	}
	ran := g.ran(r.now)
	g.wait, g.doing, g.place, g.sawClose = w, s.Traits, s.Inner, false
	if g.inHTTP && mayBeCut(s) {
		g.doing |= stack.Serving
	}
	g.stretch, g.ranAtBlock = ran-g.ranAtBlock, ran
	g.blockedAt = s
	g.blocks++
}

// vote keeps the stack that has the majority, by the method of Boyer and Moore.
func (w *Wait) vote(s *stack.Summary) {
	switch {
	case w.votes == 0:
		w.Stack, w.votes = s, 1
	case w.Stack == s:
		w.votes++
	default:
		w.votes--
	}
}

// wake records the end of g's wait. The waker, whose stack is s, is nil if it
// was a timer or the network.
func (r *Recorder) wake(g, waker *goroutine, s *stack.Summary) {
	w, waited := g.wait, r.now.since(g.since)
	w.Tally = w.Plus(waited)
	w.Longest = max(w.Longest, waited.Time)

	still := r.now.since(w.moved)
	w.Occupied, w.Stall = w.Occupied.Plus(still), max(w.Stall, still.Time)
	w.moved = r.now
	w.waiting--
	g.woken = true

	if w.Op == stack.Other {
		return
	}
	if waker != nil && waker.clock && s.Inner == nil {
		waker = nil
	}
	if w.Op != stack.Lock {
		g.noteStall(stall{g.blockedAt, w.Op, g.since.time, r.now.time})
	}
	end := g.endOfWait(waker, s)
	g.sawClose = end == Signal && w.Op.Channel() && w.By == stack.User
	if (g.doing | s.Traits).Has(stack.Preparing) && end != Peer {
		waited.Count = 0 // one request has one reply
	}
	w.Ends[end] = w.Ends[end].Plus(waited)
	g.outside = g.outside || end != Peer
	g.delayed = g.delayed || end == Timer || end == Reply
	if end == Reply {
		g.asked = false
		if !g.serving || g.doing.Has(stack.Serving) { // no other server shows where its requests end
			g.replies = g.replies.Plus(waited)
		}
	}
	if waker == nil || w.Op == stack.Network || w.Op == stack.File || w.Op == stack.Sleep {
		return // a goroutine that polls for these in passing is not their cause
	}

	r.identify(waker, s)
	key := Waker{waker.group, s.Inner}
	w.Wakers[key] = w.Wakers[key].Plus(waited)
	waker.asked = waker.asked || s.Call.By == stack.Dependency
	waker.contact(r.now)
	switch {
	case w.Op == stack.Lock:
		r.unlock(g, waker, s, still.Time)
	case w.Op.Channel() && end == Peer:
		r.passSlot(g, waker)
		r.handOff(g, waker, s)
	case w.Op.Channel() && w.By == stack.Pool: // a semaphore closes a channel for each waiter
		r.passSlot(g, waker)
	}
}

// resume records that g, which has been runnable since it was woken, runs again.
func (r *Recorder) resume(g *goroutine) {
	delay := r.now.since(g.since)
	g.wait.Waking += min(delay.Time, delay.Idle)
	g.woken = false
	if g.wait.Op == stack.Lock {
		g.lockedAt = r.now.time
	}
}

func (r *Recorder) handOff(g, waker *goroutine, s *stack.Summary) {
	ran := waker.ran(r.now)
	if g.blocks > 1 {
		g.wait.Work.add(int64(max(g.stretch, ran-waker.ranAtWake)-TracerCost), 1)
	}
	waker.ranAtWake = ran
	if g.wait.Op == stack.Receive || s.Op == stack.Send {
		waker.sentTo = g
	}

	// Work enters a pool when a line of the user's meets a goroutine of the
	// pool's, whichever of them came first.
	if s.Call.By == stack.Pool && g.wait.By == stack.Pool {
		if g.place == nil && s.Inner != nil {
			g.fedFrom = s.Inner
		} else if g.place != nil && s.Inner == nil {
			waker.fedFrom = g.place
		}
	}
}

func (g *goroutine) endOfWait(waker *goroutine, s *stack.Summary) End {
	w := g.wait
	switch {
	case w.Op == stack.Lock, w.Pool != NoPool && waker != nil:
		return Peer
	case g.doing.Has(stack.Requesting):
		return Reply
	case w.Op == stack.Network && g.doing.Has(stack.OnSocket) && g.asked && g.isClient() && !g.doing.Has(stack.Writing|stack.Accepting):
		return Reply
	case w.Op == stack.Network || w.Op == stack.File:
		return Signal
	case w.Op == stack.Sleep || waker == nil:
		return Timer
	case w.By == stack.Dependency && g.asked && waker.wait != nil && waker.wait.Op == stack.Network:
		return Reply // a client library's reader has passed it on
	case w.By == stack.User && waker.startedFor(g) && waker.delayed && waker.blocks <= perCall:
		return Reply
	case s.Has(stack.Closing), w.Op == stack.WaitGroup && !g.forked: // not its own children, so a gate
		return Signal
	}
	return Peer
}

// startedFor reports whether g was started for one call of caller's: by it, or
// by the one that it sent the request to, and with none of its kind beside it.
func (g *goroutine) startedFor(caller *goroutine) bool {
	return g.parent != nil && (g.parent == caller || g.parent == caller.sentTo) && g.group.sole == g
}

// isClient reports whether g is known not to serve a connection. Both sides
// write and then read, and only the start of a goroutine tells them apart.
func (g *goroutine) isClient() bool { return !g.serving && (!g.old || g.main) }
