package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

var leak = Check{
	Name:  kindLeak,
	Doc:   "Goroutines can never end, or pile up and never end.",
	Needs: Stacks,
	Run:   func(e *Evidence) []Finding { return e.hangsOf(kindLeak) },
}

// deserted tells who was to end a wait, and why they have not.
func (j *judge) deserted(f *Finding, n *waitfor.Node) {
	w := n.Wait()
	if len(w.Cases) == 0 {
		f.say("An empty select never ends, and no other goroutine can run.")
		f.advise("", "Wait for the work instead, with a sync.WaitGroup or a channel.")
	}
	for _, at := range w.Breaks() {
		f.say("The break at %s leaves only the select, and the loop goes on.", at)
		f.cite(at, "This break does not leave the loop.")
		f.advise("", "Return there, or give the loop a label and break to that.")
	}
	for _, c := range w.Cases {
		if c.Ticks && n.Proof == waitfor.Proven || c.Timed && len(c.Peers) == 0 && !c.OnContext() {
			for _, at := range c.Stops() {
				f.cite(at, "This stops it, and leaves %s open.", c.Name)
			}
		}
		switch {
		case c.Ticks && n.Proof == waitfor.Proven:
			f.say("Its ticker has been stopped, and Stop does not close %s.", c.Name)
			f.advise("select {\ncase <-"+c.Name+":\ncase <-done:\n\treturn\n}", "Select on a second channel too, and close that where the ticker is stopped.")
		case c.Ticks:
		case c.Never:
			f.say("%s is that of a context which can never end, such as context.Background.", c.Name)
			f.advise("ctx, cancel := context.WithCancel(ctx)\ndefer cancel()", "Pass a context that is cancelled when the work is over.")
		case n.Op == stack.Forever:
			f.say("%s is nil, and a nil channel blocks for ever.", c.Name)
			f.advise("", "Make %s before it is used, or do not wait on it while it is nil.", c.Name)
		case c.Timed && len(c.Peers) == 0 && !c.OnContext():
			f.say("Its timer has been stopped, or its one value has been received already.")
			f.advise("", "Do not wait for %s after Stop. Since Go 1.23 a timer needs no draining.", c.Name)
		case c.Verb == source.Joins:
			j.undone(f, n, c)
		case c.OnContext():
			j.uncancelled(f, c)
		default:
			j.unmatched(f, n, c)
		}
	}
	j.formerWakers(f, n)
}

// lapses returns the paths that may have left goroutines waiting. Where code is
// shared by several channels or WaitGroups, those of the others are left out.
func lapses(n *waitfor.Node, c *source.Case) []source.Lapse {
	if n.Listens() && len(n.Wait().Cases) > 1 { // nobody owes an event loop a message
		return nil
	}
	if !c.Ambiguous() {
		return c.Lapses()
	}
	frames := append(slices.Clone(n.Stack.Frames), n.Creator)
	if n.Sample != nil && n.Sample.Created != nil {
		frames = append(frames, n.Sample.Created.Frames...)
	}
	outer := func(at stack.Place) string { name, _, _ := strings.Cut(at.Function, ".func"); return name }
	return slices.DeleteFunc(c.Lapses(), func(l source.Lapse) bool {
		return !slices.ContainsFunc(frames, func(at stack.Place) bool { return outer(at) == outer(l.At) })
	})
}

func (j *judge) undone(f *Finding, n *waitfor.Node, c *source.Case) {
	lapses := lapses(n, c)
	for _, l := range lapses {
		f.lapse(l)
		f.advise(remedy(l), "Call %s on every path: defer it, or start the goroutine with %s.Go.", l.Missing, c.Name)
	}
	for _, at := range c.Copies() {
		f.say("The call at %s gets a copy of it, so its Done does not count.", at)
		f.cite(at, "This passes %s by value.", c.Name)
		f.advise("", "Pass &%s.", c.Name)
	}
	switch {
	case f.Advice != "":
	case c.Ambiguous():
		f.say("No goroutine is left that will call Done. Several WaitGroups come to this line, and grain cannot tell which it is.")
		f.advise("", "Find the one whose count does not reach zero.")
		return
	case len(c.Peers) == 0:
		f.say("Nothing calls Done on it.")
	default:
		f.say("Add has counted more than Done has been called, and no goroutine is left that will call it.")
		relatePeers(f, c)
		if i := slices.IndexFunc(c.Peers, source.Peer.Bare); i >= 0 {
			f.say("The Done at %s is not deferred, so a panic that was recovered would skip it.", c.Peers[i].At)
			f.advise("defer "+c.Name+".Done()", "Defer the call of Done, and call it once for each that Add has counted.")
		}
	}
	for _, at := range c.Adds() {
		f.cite(at, "This adds to %s.", c.Name)
	}
	f.advise(c.Name+".Go(work) // adds one, and calls Done on every path", "Add exactly one for each goroutine that starts, and call Done once in each.")
}

func (j *judge) uncancelled(f *Finding, c *source.Case) {
	lapses := c.Lapses()
	for _, l := range lapses {
		if len(l.Exits) > 0 {
			f.lapse(l)
		} else {
			f.say("At %s, %s drops the function that cancels the context.", l.At, function(l.At))
			f.offer(l.Fix)
		}
		f.cite(l.At, "This call returns the cancel function.")
		f.advise(remedy(l), "Keep the cancel function, and call it on every path once the work is over.")
	}
	if len(lapses) == 0 && len(c.Peers) == 0 {
		f.say("Nothing ever cancels that context.")
	} else if len(lapses) == 0 {
		f.say("No goroutine is left that will cancel that context.")
		relatePeers(f, c)
	}
	for _, made := range c.Made() {
		f.cite(made, "The context is made here.")
	}
	f.advise("defer cancel()", "Cancel the context once the work is over.")
}

// unmatched tells of a channel or a sync.Cond whose other side has gone.
func (j *judge) unmatched(f *Finding, n *waitfor.Node, c *source.Case) {
	w, lapses := n.Wait(), lapses(n, c)
	closed := slices.ContainsFunc(c.Peers, func(p source.Peer) bool { return p.Verb == source.Closes })
	selects := slices.IndexFunc(c.Peers, func(p source.Peer) bool { return p.Selects })
	switch {
	case c.Open && len(c.Peers) == 0:
		f.say("The other side of %s is in code that grain has not read.", c.Name)
		return
	case len(c.Peers) == 0:
		f.say("Nothing in the program can %s.", task(c))
	case c.StartsLater():
		f.say("The goroutine that is to %s starts only after this.", task(c))
		f.advise("", "Start that goroutine first.")
		lapses = nil
	case w.Ranges() && !closed:
		f.say("The senders have ended, and nothing ever closes %s.", c.Name)
		f.offer(c.CloseFix())
		f.advise("defer close("+c.Name+") // in the sender", "Close %s when the last item has been sent.", c.Name)
	case c.Semaphore() && len(lapses) > 0:
		f.say("Its slots are all taken, and nobody will give one back.")
	case len(lapses) == 0 && selects >= 0 && !n.Listens():
		f.say("The select at %s was to %s, but it can take another case and leave.", c.Peers[selects].At, task(c))
	case len(lapses) == 0 && c.Verb == source.Sends && !slices.ContainsFunc(c.Peers, source.Peer.Loops):
		f.say("More is sent than is received at %s.", peerPlaces(c))
	case len(lapses) == 0:
		f.say("No goroutine is left that will %s.", task(c))
	}
	for _, l := range lapses {
		f.lapse(l)
	}
	relatePeers(f, c)
	for _, made := range c.Made() {
		f.cite(made, "%s is made here.", c.Name)
	}

	switch room := c.Room(); {
	case c.Semaphore():
		f.advise("defer func() { <-"+c.Name+" }()", "Give the slot back on every path.")
	case room != nil:
		f.offer(room)
		f.advise(room.Code, "Give %s room for every sender, so that none depends on the receiver.", c.Name)
	case c.Verb == source.Sends:
		f.advise("select {\ncase "+c.Name+" <- v:\ncase <-ctx.Done(): // the receiver cancels when it leaves\n}", "Let the sender give up when the receiver has left, or have the receiver drain %s.", c.Name)
	case c.Verb == source.Listens:
		f.advise("closed = true\n"+c.Name+".Broadcast()", "Wait in a loop on a condition, and broadcast on every change of it, the last one too.")
	case len(lapses) > 0:
		f.advise(remedy(lapses[0]), "Send on %s or close it on every path.", c.Name)
	case len(w.Cases) > 1 && (closed || len(c.Peers) == 0) && !slices.ContainsFunc(c.Peers, func(p source.Peer) bool { return p.Verb == source.Sends }):
		f.advise("", "Stop these goroutines when their work is over: close %s%s.", c.Name, by(c))
	case c == w.Cases[len(w.Cases)-1] && closed:
		f.advise("", "Close %s when the work is over%s.", c.Name, by(c))
	case c == w.Cases[len(w.Cases)-1]:
		f.advise("", "Receive no more than is sent, or close %s when no more will come.", c.Name)
	}
}

// by names the function that closes a channel.
func by(c *source.Case) string {
	for _, p := range c.Peers {
		if p.Verb == source.Closes {
			return ", as " + function(p.At) + " does"
		}
	}
	return ""
}

func peerPlaces(c *source.Case) string {
	var places []stack.Place
	for _, p := range c.Peers {
		places = append(places, p.At)
	}
	return list(places, "or")
}

func relatePeers(f *Finding, c *source.Case) {
	const most = 3
	for _, p := range c.Peers[:min(most, len(c.Peers))] {
		f.cite(p.At, "This %s %s.", p.Verb, p.Name)
	}
}

// formerWakers tells who ended the earlier waits at the line, as the trace saw it.
func (j *judge) formerWakers(f *Finding, n *waitfor.Node) {
	if n.Sample == nil || n.Sample.Wait == nil {
		return
	}
	woken := map[stack.Place]int{}
	for waker, tally := range n.Sample.Wait.Wakers {
		if waker.Place != nil {
			woken[*waker.Place] += tally.Count
		}
	}
	const most = 3
	wakers := slices.SortedFunc(maps.Keys(woken), func(a, b stack.Place) int { return cmp.Or(woken[b]-woken[a], a.Line-b.Line) })
	for _, at := range wakers[:min(most, len(wakers))] {
		message := "In the trace, this ended " + count(woken[at]) + agree(woken[at], " earlier wait.", " earlier waits.")
		if i := slices.IndexFunc(f.Related, func(r Related) bool { return j.same(r.Place, at) }); i >= 0 {
			f.Related[i].Message += " " + message
		} else {
			f.cite(at, "%s", message)
		}
	}
}

// libraryWaits has, for goroutines that block in a library, what the caller owes them.
var libraryWaits = []struct{ function, cause, advice, code string }{
	{"io.(*pipe).write", "Nobody reads the pipe any more, or closes its reader.", "Close the reader on every path.", "defer reader.Close()"},
	{"io.(*pipe).read", "Nobody writes to the pipe any more, or closes its writer.", "Close the writer on every path.", "defer writer.Close()"},
	{"database/sql.(*DB).connectionOpener", "Each sql.DB has one until it is closed.", "Open one sql.DB and share it, or close each.", "defer db.Close()"},
	{"database/sql.(*Tx).awaitDone", "Each transaction has one until it is committed or rolled back.", "End the transaction on every path.", "defer tx.Rollback()"},
	{"database/sql.(*Rows).awaitDone", "Rows have one until they are closed.", "Close the rows on every path.", "defer rows.Close()"},
	{"net/http.(*persistConn).roundTrip", "The server has not answered.", "Give the request a deadline.", "client := &http.Client{Timeout: 10 * time.Second}"},
	{"net/http.(*Transport).getConn", "No connection is free.", "Close every response's body, and give the request a deadline.", "defer resp.Body.Close()"},
	{"context.", "Each waits for a context that is never cancelled.", "Call the cancel function on every path.", "defer cancel()"},
	{"os/signal.NotifyContext", "Each waits until its stop function is called.", "Call the stop function on every path.", "defer stop()"},
}

// unseen tells what can be said of a wait that the source does not show.
func (j *judge) unseen(f *Finding, n *waitfor.Node) {
	defer j.formerWakers(f, n)
	if locks(n) && reentered(f, n) {
		return
	}
	if n.In("io.(*pipe).") {
		if made := j.Source.Calls("io.Pipe"); len(made) == 1 {
			f.cite(made[0], "The pipe is made here.")
		}
	}
	for _, known := range libraryWaits {
		if strings.HasPrefix(n.Top().Function, known.function) {
			f.say("%s", known.cause)
			f.advise(known.code, "%s", known.advice)
			return
		}
	}
	if lack := j.Source.Lacks(); lack != "" {
		f.advise("", "Grain cannot tell the cause, since %s.", lack)
	}
}

// reentered tells of goroutines that wait for a lock in a function that they are
// in already. The stack alone shows that, be the lock a library's.
func reentered(f *Finding, n *waitfor.Node) bool {
	frames := n.Stack.Frames
	locker := slices.IndexFunc(frames, func(at stack.Place) bool {
		return !stack.Primitive(at.Function) || strings.HasPrefix(at.Function, "sync.(*Once).")
	})
	found, again := false, false
	for i := locker + 1; locker >= 0 && i < len(frames); i++ {
		if again = again || frames[i].Function == frames[locker].Function; again && n.Stack.Owners[i] == stack.User {
			f.cite(frames[i], "This call has not returned, and may hold the same lock.")
			found, again = true, false
		}
	}
	if found {
		name := stack.ShortName(frames[locker].Function)
		if strings.HasPrefix(name, "sync.(*Once).") {
			name = "a sync.Once"
		}
		f.say("It waits for a lock in %s, which it has entered before and not left. If that is the same lock, it waits for itself.", name)
		f.advise("", "Do not call back into %s from the code that it runs.", name)
	}
	return found
}
