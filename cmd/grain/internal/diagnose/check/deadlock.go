package check

import (
	"fmt"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

var deadlock = Check{
	Name:  kindDeadlock,
	Doc:   "Goroutines wait for each other, for themselves or for a lock that nobody will release, or main or a test is blocked for good.",
	Needs: Stacks,
	Run:   func(e *Evidence) []Finding { return e.hangsOf(kindDeadlock) },
}

// story tells why a knot is stuck.
func (j *judge) story(k *waitfor.Knot) Finding {
	root := k.Root
	f := Finding{Kind: kindOf(k), Place: j.place(root)}
	var here, elsewhere []*waitfor.Node
	for _, n := range k.Nodes() {
		if j.place(n).WithoutFunction() == f.WithoutFunction() && n.Op == root.Op && !slices.Contains(k.Behind, n) {
			here = append(here, n)
		} else if !n.AwaitsTests() {
			elsewhere = append(elsewhere, n)
		}
	}
	if root.Stack.Inner != nil && root.Stack.Inner.WithoutFunction() == f.WithoutFunction() {
		inside := ""
		if root.Wait() != nil && root.Stack.Call.Inside != "" {
			inside = ", inside " + stack.ShortName(root.Stack.Call.Inside)
		}
		f.say("%s here%s%s.", capital(stateOf(here)), inside, waited(root))
	} else {
		f.say("This call has left %s behind, %s%s.", goroutines(total(here)), Doing(root), waited(root))
	}
	if w := root.Wait(); w != nil && !j.same(w.At, f.Place) {
		at := w.At
		if root.Lock != nil {
			at, _ = root.Code.Locker()
		}
		f.cite(at, "It blocks here, in %s.", function(at))
	}

	switch {
	case root.Wait() == nil, locks(root) && root.Lock == nil:
		j.unseen(&f, root)
	case locks(root) && k.Cycle != nil && k.Cycle[0].Hold != nil && !slices.ContainsFunc(atRoot(k), func(n *waitfor.Node) bool { return !slices.Contains(here, n) }), root.Code.Relocks() != nil:
		j.ownLock(&f, k)
	case len(k.Cycle) == 1 && k.Cycle[0].Case != nil && !root.Wait().Loops && len(k.Cycle[0].Case.Lapses()) > 0:
		j.deserted(&f, root) // an earlier call has kept what this one waits for
	case k.Cycle != nil && f.Kind != kindLeak:
		j.cycle(&f, k)
	case locks(root):
		j.keptLock(&f, root)
	default:
		j.underLock(&f, k)
		j.deserted(&f, root)
	}
	j.queue(&f, k, elsewhere)
	if root.Piled && root.Grown > 0 {
		f.say("%s of them came while grain looked, and they hold at least %s.", count(min(root.Grown, total(here))), memory(k.Count()))
	}
	f.advise("", "Grain cannot tell the cause. Look for who was to end this wait.")
	return f
}

func (j *judge) same(a, b stack.Place) bool {
	a, _ = j.Source.Local(a)
	b, _ = j.Source.Local(b)
	return a.WithoutFunction() == b.WithoutFunction()
}

// queue tells of the goroutines that are stuck because of the root.
func (j *judge) queue(f *Finding, k *waitfor.Knot, others []*waitfor.Node) {
	behind := 0
	for _, n := range others {
		if !slices.Contains(atRoot(k), n) {
			behind += n.Count
			f.cite(j.place(n), "%s here.", capital(state(n)))
		}
	}
	if behind == 0 {
		return
	}
	among := ""
	if i := slices.IndexFunc(others, func(n *waitfor.Node) bool { return n.Essential() && !slices.Contains(atRoot(k), n) }); i >= 0 && behind == 1 {
		f.say("%s is stuck behind that, at %s.", capital(Who(others[i])), j.place(others[i]))
		return
	} else if i >= 0 {
		among = ", among them " + Who(others[i])
	}
	f.say("%s more %s stuck behind that%s.", count(behind), agree(behind, "goroutine is", "goroutines are"), among)
}

// ownLock tells of goroutines that wait for a lock of the kind that they hold.
func (j *judge) ownLock(f *Finding, k *waitfor.Knot) {
	root := k.Root
	inner, name := root.Code.Locker()
	hold := root.Code.Relocks()
	sure := hold != nil
	if !sure {
		hold = k.Cycle[0].Hold
	}
	holder := function(hold.At)
	switch lapse := hold.Lapse(root.Code); {
	case root.Lock.Once:
		f.say("The function that %s.Do runs at %s calls Do again, and Do waits for it to return.", hold.Name, hold.At)
		f.cite(hold.At, "The first call of %s.Do is here, and has not returned.", hold.Name)
		f.advise("", "Do not call %s.Do from the function that it runs.", name)
		return
	case hold.Again && hold.Deferred:
		f.say("An earlier round of this loop has locked it, and its deferred unlock runs only when %s returns.", holder)
		f.advise("func() {\n\t"+name+".Lock()\n\tdefer "+name+".Unlock()\n\t// one round\n}()", "Unlock %s at the end of each round, or make the round a function.", name)
	case hold.Again && lapse != nil:
		f.say("An earlier round of this loop has locked it.")
		f.lapse(*lapse)
		f.advise(lapse.Missing, "Unlock %s on every path through the loop.", name)
	case root.Lock.Read || hold.Read && slices.ContainsFunc(k.Beside, func(n *waitfor.Node) bool { return n.Lock != nil && n.Lock.Read }) && !sure:
		if !hold.Read {
			f.say("%s has held the write lock since %s, so it waits for itself.", agree(root.Count, "It", "One"), hold.At)
			f.advise("", "Under the lock, have %s call a variant of %s that does not lock.", holder, function(inner))
			break
		}
		f.say("%s held a read lock on it since %s. A writer has come in between: it waits for the first read lock, and the second waits for the writer.", agree(root.Count, "It has", "They have"), hold.At)
		f.advise("", "Never read-lock %s twice. Have %s call a variant of %s that does not lock, or unlock before the call.", name, holder, function(inner))
	case hold.Read && sure:
		f.say("%s has held a read lock on it since %s, and a read lock cannot be upgraded.", agree(root.Count, "It", "Each"), hold.At)
		f.advise(hold.Name+".RUnlock()\n"+name+".Lock() // and check again what was read", "Release the read lock first, or take the write lock from the start.")
	case sure || root.Count == 1 && len(k.Beside) == 0:
		f.say("%s has held %s since %s, so it waits for itself: Go's locks are not reentrant.", agree(root.Count, "It", "One"), hold.Name, hold.At)
		if lapse != nil && holder == function(inner) {
			f.lapse(*lapse)
		}
		f.advise("", "Unlock %s before this, or have %s call a variant of %s that does not lock.", hold.Name, holder, function(inner))
	default:
		f.say("Each has held %s since %s, which is the lock that another waits for: they take the two in opposite orders.", hold.Name, hold.At)
		f.advise(lockInOrder(hold.Name, name), "Take the two locks in one fixed order, such as that of their owners' IDs.")
	}
	f.cite(hold.At, "%s is locked here, and is still held.", hold.Name)
}

func lockInOrder(first, second string) string {
	return fmt.Sprintf("first, second := &%s, &%s // swap them if the second's owner has the lower ID\nfirst.Lock()\ndefer first.Unlock()\nsecond.Lock()\ndefer second.Unlock()", first, second)
}

// cycle tells of goroutines that wait for each other.
func (j *judge) cycle(f *Finding, k *waitfor.Knot) {
	from := k.Root
	for _, e := range k.Cycle {
		next := fmt.Sprintf("%s%s %s at %s", Who(e.To), agree(e.To.Count, " that is", " that are"), Doing(e.To), j.place(e.To))
		if e.To.Essential() && e.To.Count == 1 {
			next = fmt.Sprintf("%s, which is %s at %s", Who(e.To), Doing(e.To), j.place(e.To))
		}
		if e.To == k.Root {
			next = agree(e.To.Count, "the goroutine that is blocked here", "the goroutines that are blocked here")
		} else {
			f.cite(j.place(e.To), "%s here.", capital(state(e.To)))
		}
		switch {
		case e.Hold != nil:
			f.say("%s has been held since %s by %s.", lockName(from), e.Hold.At, next)
			f.cite(e.Hold.At, "%s is locked here, and is still held.", e.Hold.Name)
		case e.Case != nil:
			j.couldEnd(f, e, next, from == e.To)
		case from.Lock != nil && from.Lock.Read && from.Lock.Same(e.To.Lock):
			f.say("New readers wait behind a writer: %s.", next)
		case from.Lock != nil:
			f.say("It is to be unlocked by %s.", next)
		case from.AwaitsHandlers():
			f.say("Close waits for the server's handlers, and so for %s.", next)
			f.advise("", "Let the handlers return before the server is closed. Deferred calls run in the reverse order.")
		default:
			f.say("That is up to %s.", next)
		}
		from = e.To
	}
	j.breakCycle(f, k)
}

func (j *judge) couldEnd(f *Finding, e waitfor.Edge, next string, itself bool) {
	peer := e.To.Code.Peer(e.Case)
	if itself {
		citeCallers(f, e.To)
	}
	switch {
	case e.Case.Verb == source.Joins && itself:
		f.say("It is itself one of the goroutines that %s.Wait waits for.", e.Case.Name)
		f.advise("", "Do not wait for %s in a goroutine that it counts. Only tell the others to stop there, or wait in a new goroutine.", e.Case.Name)
	case e.Case.Verb == source.Joins:
		f.say("%s.Wait is waiting for %s.", e.Case.Name, next)
	case e.Case.Semaphore():
		f.say("Its slots are held by %s.", next)
		if slot := e.To.Code.Slot(e.Case); slot != nil {
			f.cite(slot.At, "A slot of %s is taken here, and is still held.", slot.Name)
		}
	case itself && peer != nil:
		f.say("Only %s could end that wait, further on at %s.", agree(e.To.Count, "the same goroutine", "the same goroutines"), peer.At)
	default:
		f.say("The only %s that could %s %s.", agree(e.To.Count, "goroutine", "goroutines"), task(e.Case), j.whereabouts(e.To, f))
	}
	if peer != nil {
		f.cite(peer.At, "This %s %s, and is never reached.", peer.Verb, peer.Name)
	}
	if e.Case.Verb == source.Sends {
		for _, made := range e.Case.Made() {
			f.cite(made, "%s is made here.", e.Case.Name)
		}
	}
}

// citeCallers names the calls by which goroutines have come to wait for themselves.
func citeCallers(f *Finding, n *waitfor.Node) {
	const most = 3
	for i, cited := 0, -1; i < len(n.Stack.Frames) && cited < most; i++ {
		if n.Stack.Owners[i] != stack.User {
			continue
		}
		if cited++; cited > 0 {
			f.cite(n.Stack.Frames[i], "It has come here through this call.")
		}
	}
}

func (j *judge) whereabouts(n *waitfor.Node, f *Finding) string {
	if j.same(j.place(n), f.Place) {
		return agree(n.Count, "is the one that is blocked here", "are those that are blocked here")
	}
	return fmt.Sprintf("%s %s at %s", agree(n.Count, "is", "are"), Doing(n), j.place(n))
}

// task says what would end a case, to follow "could".
func task(c *source.Case) string {
	switch {
	case c.Verb == source.Sends:
		return "receive from " + c.Name
	case c.Verb == source.Listens:
		return "signal " + c.Name
	case c.Verb == source.Joins:
		return "call " + c.Name + ".Done"
	case c.OnContext():
		return "cancel that context"
	case len(c.Peers) > 0 && !slices.ContainsFunc(c.Peers, func(p source.Peer) bool { return p.Verb != source.Closes }):
		return "close " + c.Name
	case len(c.Peers) > 0 && !slices.ContainsFunc(c.Peers, func(p source.Peer) bool { return p.Verb != source.Sends }):
		return "send on " + c.Name
	}
	return "send on " + c.Name + " or close it"
}

func (j *judge) breakCycle(f *Finding, k *waitfor.Knot) {
	root, last := k.Root, k.Cycle[len(k.Cycle)-1]
	w := root.Wait()
	switch {
	case locks(root) && last.Hold != nil && last.Hold.Read && slices.ContainsFunc(k.Cycle, func(e waitfor.Edge) bool { return e.Hold == nil }):
		f.advise("", "Never read-lock %s while it is read-locked: a writer that comes in between blocks both.", last.Hold.Name)
	case locks(root) && last.Hold != nil:
		f.advise("", "The locks are taken in %s. Take %s and %s in the same order everywhere, or release one before you take the other.", agree(len(k.Cycle)-1, "opposite orders", "a circle"), last.Hold.Name, lockName(root))
	case last.Hold != nil:
		adviseUnlock(f, last.Hold)
	case f.Kind == kindExhausted:
		f.advise("", "Do not wait for a slot of %s while you hold one. Give the first back before, or let the inner work run in the slot that it has.", w.Cases[0].Name)
	case root.Op == stack.Send && last.Case != nil && last.Case.Verb == source.Joins:
		name := w.Cases[0].Name
		f.offer(w.Cases[0].Room())
		f.advise(fmt.Sprintf("go func() {\n\t%s.Wait()\n\tclose(%s)\n}()\nfor v := range %[2]s {\n\tuse(v)\n}", last.Case.Name, name), "Receive from %s while the senders run, not after they have ended. Or give it room for all that they send.", name)
	case root.Op == stack.Send:
		f.offer(w.Cases[0].Room())
		f.advise("", "One side must not wait. Send from another goroutine, give %s room, or select on the send and the receive together.", w.Cases[0].Name)
	case last.Case != nil && last.Case.Verb == source.Joins:
		f.advise("", "Tell them to stop before the wait for %s, not after it.", last.Case.Name)
	default:
		f.advise("", "Each waits for the other to go first. Change the order of the two steps on one side.")
	}
}

func adviseUnlock(f *Finding, hold *source.Hold) {
	unlock := ".Unlock()"
	if hold.Read {
		unlock = ".RUnlock()"
	}
	f.advise("// Copy what you need, and then:\n"+hold.Name+unlock+" // before the wait", "Do not block while you hold %s. Unlock it first, or make the operation one that cannot block.", hold.Name)
}

// underLock tells of the locks that a root holds while it is stuck on something else.
func (j *judge) underLock(f *Finding, k *waitfor.Knot) {
	var told []*source.Hold
	for _, n := range k.Behind {
		for _, e := range n.For {
			if e.Hold != nil && e.To == k.Root && !slices.Contains(told, e.Hold) {
				told = append(told, e.Hold)
				f.say("%s has held %s since %s.", agree(k.Root.Count, "It", "Each"), e.Hold.Name, e.Hold.At)
				f.cite(e.Hold.At, "%s is locked here, and is still held.", e.Hold.Name)
				adviseUnlock(f, e.Hold)
			}
		}
	}
}

// keptLock tells of a lock that no goroutine holds any more.
func (j *judge) keptLock(f *Finding, root *waitfor.Node) {
	lock := root.Lock
	f.say("No goroutine is left that will unlock it.")
	for _, at := range lock.Deferred() {
		f.say("The call that is deferred at %s locks it as %s returns.", at, function(at))
		f.cite(at, "This defers a call that locks, and not one that unlocks.")
		f.advise("", "Defer the unlock. If the call returns a function that unlocks, defer that one, as in defer lock()().")
	}
	for _, at := range lock.Copies() {
		f.say("At %s it is copied while it is locked, and nothing unlocks the copy.", at)
		f.cite(at, "This copies the lock, with its state.")
		f.advise("", "Copy the other fields one by one, or pass a pointer. go vet finds such copies.")
	}
	for _, l := range lock.Lapses() {
		f.lapse(l)
		if !j.same(l.At, f.Place) {
			f.cite(l.At, "%s is locked here.", l.Name)
		}
		f.advise(remedy(l), "Unlock %s on every path of %s.", l.Name, function(l.At))
	}
	if bare := lock.Bare(); f.Advice == "" && len(bare) > 0 {
		f.say("Every path that returns does unlock it, so grain cannot tell who kept it. A panic that was recovered would, as would a copy that was made while it was locked.")
		for _, at := range bare {
			f.cite(at, "This locks it without a deferred unlock, so a panic leaves it locked.")
		}
		f.advise("defer "+lockName(root)+".Unlock()", "Look for a recovered panic in the log, and defer the unlock.")
	}
}
