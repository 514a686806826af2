package check

import (
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// suspect judges goroutines that are not known to be stuck.
func (j *judge) suspect(n *waitfor.Node) {
	if j.place(n).Line == 0 || n.AwaitsTests() || n.Stack.Has(stack.Pacing) {
		return
	}
	switch {
	case j.graph.Unstoppable(n) && n.Count > 1:
		j.unstoppable(n)
	case locks(n):
		j.lockQueue(n)
	case n.Essential() && n.Op != stack.Other && j.cutOff(n):
		f := j.sighting(kindDeadlock, n, lookAgain)
		f.say("It was here when its time ran out.")
		if e := j.graph.Waker(n, func(*waitfor.Node) bool { return true }); e != nil {
			f.cite(j.place(e.To), "%s here, and could end the wait.", capital(state(e.To)))
		}
		f.Doubt = "Something may still wake it. Run the test alone with a longer limit, to see whether it is stuck or slow."
		j.add(f, n)
	case j.expected(n), j.standoff(n):
	case n.Piled || j.gathered(n):
		j.pile(n)
	}
}

// standoff reports two groups that would be in a deadlock but for some that still run.
// The source cannot tell one connection's channels from another's, so those may be no help.
func (j *judge) standoff(n *waitfor.Node) bool {
	held := func(m *waitfor.Node) bool {
		return m.Parked() && m.Wait() != nil && !m.Wait().Timed() && !m.Wait().Open() && !m.Listens() && (m.Minutes > 0 || m.Count >= waitfor.Crowd)
	}
	outnumbers := func(m, peer *waitfor.Node) bool {
		return m.Minutes > 0 || j.graph.Waker(m, func(o *waitfor.Node) bool { return o != peer && 4*o.Count > m.Count }) == nil
	}
	if !held(n) || !n.Wait().Does(source.Sends) { // two that only receive may be waiting for a shutdown
		return false
	}
	there := j.graph.Waker(n, func(m *waitfor.Node) bool {
		return held(m) && !j.explained[m] && outnumbers(n, m) && outnumbers(m, n) && j.graph.Waker(m, func(o *waitfor.Node) bool { return o == n }) != nil
	})
	if there == nil {
		return false
	}
	f := j.sighting(kindDeadlock, n, "Other goroutines that still run may use the same channels. "+lookAgain)
	f.say("%s at %s, and each group could end the other's wait.", capital(state(there.To)), j.place(there.To))
	f.cite(j.place(there.To), "%s here.", capital(state(there.To)))
	f.advise("", "Each waits for the other to go first. Change the order of the two steps on one side.")
	j.add(f, n, there.To)
	return true
}

// cutOff reports whether the goroutine is a test that has been ended for taking too long.
func (j *judge) cutOff(n *waitfor.Node) bool {
	return n.Test() && !j.stopped() && (j.graph.Cause == snapshot.Timeout || j.Ending == Stopped && n.Long && n.Parked())
}

// sighting returns a suspect that says only where goroutines are.
func (j *judge) sighting(kind string, n *waitfor.Node, doubt string) Finding {
	f := Finding{Kind: kind, Place: j.place(n), Doubt: doubt}
	f.say("%s here%s.", capital(state(n)), waited(n))
	if n.Wait() == nil {
		j.unseen(&f, n)
	}
	return f
}

// lockQueue judges goroutines that wait for a lock whose holder is live, or not known.
func (j *judge) lockQueue(n *waitfor.Node) {
	if n.Lock == nil || j.graph.Partial {
		if n.Long || n.Sample == nil && n.Stack.Call.By == stack.User {
			f := j.sighting(kindDeadlock, n, "A lock that is merely busy looks the same. "+lookAgain)
			if n.In("sync.(*RWMutex).RLock") && len(j.nodes(func(m *waitfor.Node) bool { return m.In("sync.(*RWMutex).Lock") })) > 0 {
				f.say("A writer is waiting too. If a caller holds a read lock already, that is a deadlock.")
			}
			j.add(f, n)
		}
		return
	}
	e := j.graph.Waker(n, func(m *waitfor.Node) bool { return m.Long && m.Code.Holding(n.Lock) != nil })
	if !n.Long || e == nil || j.explained[e.To] {
		return
	}
	waiters := j.nodes(func(m *waitfor.Node) bool { return n.Lock.Same(m.Lock) })
	f := j.sighting(kindDeadlock, e.To, "This wait may yet end. "+lookAgain)
	f.say("It has held %s since %s, and %s for that.", e.Hold.Name, e.Hold.At, goroutines(total(waiters))+agree(total(waiters), " is waiting", " are waiting"))
	f.cite(e.Hold.At, "%s is locked here, and is still held.", e.Hold.Name)
	for _, m := range waiters {
		f.cite(j.place(m), "%s here.", capital(state(m)))
	}
	f.Advice = ""
	adviseUnlock(&f, e.Hold)
	j.add(f, append(waiters, e.To)...)
}

// streams are the functions in which a goroutine waits for more of an open stream.
var streams = []string{"google.golang.org/grpc/internal/transport.", "google.golang.org/grpc.", "net/http.(*http2pipe).", "net/http/internal/http2.(*pipe).", "golang.org/x/net/http2."}

// expected reports whether a healthy program may have any number of goroutines
// here: each has a deadline, or an open connection or stream.
func (j *judge) expected(n *waitfor.Node) bool {
	w := n.Wait()
	onNetwork := func(m *waitfor.Node) bool {
		return (m.Op == stack.Network || m.Stack.Has(stack.OnConn)) && !m.Stack.Has(stack.Requesting) || m.Op == stack.File
	}
	switch {
	case n.Op == stack.Other, onNetwork(n), n.Stack.Call.By == stack.Grain, n.Stack.Call.By == stack.Pool && n.Stack.Inner == nil:
		return true
	case n.Op == stack.Sleep:
		return !n.Code.Endless()
	case n.Stack.Has(stack.Requesting):
		return n.Stack.Has(stack.Preparing) && !n.In("net/http.(*Transport).getConn")
	case n.Stack.Inner == nil && n.Stack.Call.By == stack.Std && !n.In("database/sql.") && !n.In("context."):
		return true
	case slices.ContainsFunc(streams, n.In) && n.Op != stack.Send:
		return true
	case n.Op != stack.Send && n.Creator.Line > 0 && slices.ContainsFunc(j.graph.Nodes, func(m *waitfor.Node) bool {
		return onNetwork(m) && 2*m.Count >= n.Count && (m.Creator.Function == n.Creator.Function || m.In(n.Creator.Function))
	}): // a writer beside each connection's reader
		return true
	case w == nil:
		return false
	}
	serves := n.Stack.Has(stack.Serving) || n.Sample != nil && 2*n.Sample.Group.Serving > n.Sample.Group.Started
	return w.Timed() || serves && slices.ContainsFunc(w.Cases, func(c *source.Case) bool { return c.Open }) ||
		j.graph.Waker(n, func(m *waitfor.Node) bool { return onNetwork(m) && 2*m.Count >= n.Count }) != nil
}

// gathered reports whether one dump alone makes goroutines worth a look.
func (j *judge) gathered(n *waitfor.Node) bool {
	const many = 5 * waitfor.Crowd
	switch blind := n.Wait() == nil && n.Code.Blind; {
	case n.Essential() || n.Sample != nil && !n.Sample.Old:
		return false
	case n.Op == stack.Send:
		return n.Minutes > 0 || n.Long && n.Count >= waitfor.Crowd || blind && (n.Count > 1 || j.graph.Cause != snapshot.Asked)
	case blind && n.Parked():
		return n.Count >= waitfor.Crowd || j.graph.Cause == snapshot.Timeout
	}
	return n.Count >= many && n.Long && !n.Listens() || n.Count >= 10*many
}

func (j *judge) pile(n *waitfor.Node) {
	f := j.sighting(kindLeak, n, watchGrowth)
	if n.Piled {
		f.say("%s of them came while grain looked, and they stay.", count(min(n.Grown, n.Count)))
	}
	if n.Creator.Line > 0 && j.Source.Users(n.Creator) {
		f.cite(n.Creator, "They start here.")
	}
	if w := n.Wait(); w != nil {
		for _, c := range w.Cases {
			relatePeers(&f, c)
		}
	}
	// Senders that came one after another, of which none gets through, have no receiver.
	if s := n.Sample; n.Piled && n.Op == stack.Send && n.Stalled && s != nil && s.Wait != nil && 10*s.Wait.Count < n.Count && n.Wait() == nil {
		f.Doubt, f.Advice = "", ""
		f.advise("result := make(chan T, 1) // the send cannot block", "Find who was to receive: it has probably returned early. Give the channel room for every answer, or let the sender give up.")
	}
	f.advise("", "Make sure that something ends each of them.")
	j.add(f, n)
}

// unstoppable judges goroutines that answer to a ticker, and that nothing can stop.
func (j *judge) unstoppable(n *waitfor.Node) {
	w := n.Wait()
	scope := w.Scope(source.Witness{Several: true})
	stoppable := slices.ContainsFunc(w.Cases, func(c *source.Case) bool { return !c.Ticks && !c.Never })
	proven := stoppable && scope == source.Dropped && (n.Piled || n.Count >= waitfor.Crowd || w.Forsaken())
	if !proven && !n.Piled && (n.Count < 5*waitfor.Crowd || n.Sample != nil) {
		return
	}
	f := j.sighting(kindLeak, n, watchGrowth)
	f.say("Only their ticker can wake them, and then they wait again, so they never end.")
	j.deserted(&f, n)
	if n.Creator.Line > 0 {
		f.cite(n.Creator, "They start here.")
	}
	f.advise("select {\ncase <-tick.C:\ncase <-ctx.Done():\n\treturn\n}", "Give the loop a way out, and take it when the work is over.")
	if proven {
		f.Doubt = ""
	}
	j.add(f, n)
}

// unanswered reports requests that piled up until the run ended. The program may
// break their connections as it exits, so that the last dump does not have them.
func (j *judge) unanswered() {
	a := j.Activity
	if a == nil || j.Ending != Exited || len(a.Timeline) == 0 {
		return
	}
	peak := slices.MaxFunc(a.Timeline, func(x, y activity.Moment) int { return x.Alive - y.Alive })
	if ratio(peak.Start, a.Duration) < 0.8 {
		return
	}
	for _, w := range waits(a, func(w *activity.Wait) bool { return w.Line > 0 && w.Stack != nil && w.Stack.Has(stack.Requesting) }) {
		longest := w.Longest
		for _, s := range a.Survivors {
			if s.Wait == w {
				longest = max(longest, a.Duration-s.Since)
			}
		}
		if w.Peak < waitfor.Crowd || 10*w.Peak < 9*w.Group.Started || longest < max(a.Duration/2, waitfor.AWhile) ||
			slices.ContainsFunc(j.found, func(f Finding) bool { return j.same(f.Place, w.Place) }) {
			continue
		}
		f := Finding{Kind: kindLeak, Place: w.Place, Goroutines: w.Peak, Doubt: "If the requests have a deadline, they end at it. " + watchGrowth}
		f.say("By the end of the run, %s were waiting here for a reply, for up to %s.", goroutines(w.Peak), span(longest))
		f.advise("ctx, cancel := context.WithTimeout(ctx, 10*time.Second)\ndefer cancel()", "Give each request a deadline.")
		j.add(f)
	}
}
