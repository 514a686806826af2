package check

import (
	"cmp"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
	"github.com/grain/grain/cmd/grain/internal/diagnose/waitfor"
)

// What would decide a suspect.
const (
	lookAgain    = "Take another dump a minute later, and give grain both. If the same goroutines are still here, they are stuck."
	watchGrowth  = "Run it for longer, or compare two dumps. If the count keeps growing, it is a leak."
	leftAtTheEnd = "If the program is meant to end here, this does no harm. If this code is ever run more than once, it leaks."
	runItInstead = "Code that is not running now could still wake them. Let grain run the package or its tests, where Go's leak profile can prove it."
	needsStates  = "A profile does not say which goroutines are blocked. A dump does: use debug=2."
	needsAll     = "The dump lacks some goroutines or frames, and one of those may wake them. Take a whole one."
)

// doubt says what would decide whether a knot is a fault, or "" if it is one. It
// reports idle if there is nothing to say.
func (j *judge) doubt(k *waitfor.Knot) (doubt string, idle bool) {
	if parksOnPurpose(k.Root) && !j.graph.Asleep && !k.Has(locks) && !k.Root.Test() && !k.Root.Piled || parksOnPurpose(k.Root) && k.Root.Main() && !k.Has(locks) {
		return "", true
	}
	if k.Proof() == waitfor.Presumed {
		return j.presumed(k)
	}
	if !k.Has((*waitfor.Node).Essential) {
		for _, n := range atRoot(k) {
			if locks(n) {
				continue
			}
			// A cycle is a fault, unless main was about to break it.
			interrupted := k.Cycle != nil && j.ending() && !n.Stalled && n.Wait() != nil && n.Wait().FedByMain() && n.Wait().MadeByMain()
			if k.Cycle != nil && kindOf(k) != kindLeak && !interrupted {
				continue
			}
			why, idle := j.abandoned(n, k)
			if doubt = cmp.Or(doubt, why); idle {
				return "", true
			}
		}
		if doubt != "" {
			return doubt, false
		}
	}
	onlyLocks := k.Cycle != nil && !slices.ContainsFunc(atRoot(k), func(n *waitfor.Node) bool { return !locks(n) })
	if j.graph.Profile && k.Proof() < waitfor.Proven && !onlyLocks && !k.Root.Piled && k.Count() < waitfor.Crowd/2 {
		return needsStates, false
	}
	return "", false
}

// atRoot returns the root, and the rest of its cycle.
func atRoot(k *waitfor.Knot) []*waitfor.Node {
	nodes := []*waitfor.Node{k.Root}
	for _, e := range k.Cycle {
		if e.To != k.Root {
			nodes = append(nodes, e.To)
		}
	}
	return nodes
}

// parksOnPurpose reports whether goroutines are in an empty select, or are main
// on a channel or WaitGroup that nothing uses, as programs are that run until killed.
func parksOnPurpose(n *waitfor.Node) bool {
	w := n.Wait()
	if w == nil {
		return n.InEmptySelect()
	}
	return len(w.Cases) == 0 || n.Main() && w.Alone() && (n.Op == stack.Receive || n.Op == stack.Forever || n.Op == stack.WaitGroup && len(w.Cases[0].Copies()) == 0)
}

// ending reports whether the snapshot may be of a program on its way out. A trace
// that someone has saved does not say.
func (j *judge) ending() bool { return j.Ending == Exited || j.graph.FromTrace && j.Ending == Unknown }

// presumed judges a knot that has waited long, and that the source cannot prove stuck.
func (j *judge) presumed(k *waitfor.Knot) (doubt string, idle bool) {
	root, w := k.Root, k.Root.Wait()
	queued := slices.ContainsFunc(k.Behind, func(n *waitfor.Node) bool { return locks(n) && n.Long })
	timedOut := j.graph.Cause == snapshot.Timeout && k.Has((*waitfor.Node).Test)
	switch {
	case w == nil:
		return "", true
	case j.graph.Partial:
		return needsAll, k.Cycle == nil && !queued && !timedOut
	case k.Cycle != nil && k.Has(locks) && root.Waited > 0, root.Op == stack.Send && (queued && root.Waited > 0 || root.Piled && !j.graph.Profile):
		return "", false
	case locks(root) && k.Cycle == nil:
		holder := j.graph.Waker(root, func(*waitfor.Node) bool { return true })
		if holder != nil || root.Lock.Open() || root.Waited == 0 || slices.ContainsFunc(j.graph.Nodes, func(n *waitfor.Node) bool { return n.Code.Blind && !j.graph.FromTrace }) {
			return lookAgain, holder != nil && len(root.Lock.Lapses()) == 0
		}
		return "", false
	case root.Piled && !w.Open():
		return j.abandoned(root, k)
	}
	if doubt = runItInstead; j.Ending != Unknown {
		doubt = lookAgain
	}
	return doubt, !queued && !timedOut && (k.Cycle == nil || !k.Has(locks))
}

// abandoned judges goroutines that nothing can wake, and that nothing essential
// waits for. Idle workers are such, once main has returned.
func (j *judge) abandoned(n *waitfor.Node, k *waitfor.Knot) (doubt string, idle bool) {
	w, queued := n.Wait(), slices.ContainsFunc(k.Behind, locks)
	if w == nil {
		return j.abandonedUnseen(n)
	}
	seen := source.Witness{Several: n.Count > 1 && !w.Chains(), NoGlobal: n.Leaked, ByMain: len(n.Members) > 0 && (n.Members[0].Parent == 1 || j.graph.FromTrace && !n.Piled)}
	if main := j.graph.Main(); main != nil && j.ending() {
		seen.Main = main.Code
	}
	scope := w.Scope(seen)
	sends := w.Does(source.Sends) && !w.Does(source.Receives) || w.Does(source.Sends) && !w.Loops
	switch {
	case n.Op == stack.Forever && len(w.Cases) == 1 && w.Cases[0].Never: // as with context.Background
		if n.Piled || queued {
			return "", false
		}
		return watchGrowth, n.Count < waitfor.Crowd
	case sends && scope == source.Lasting && !queued && n.Code.Endless() && w.FedByMain() && len(w.Cases[0].Lapses()) == 0:
		return "", true // a generator that main draws on
	case n.Op == stack.Forever, queued && n.Stalled, sends && (n.Stalled || n.Piled), w.Alone() && (scope != source.Lasting || sends || !w.Loops):
		return "", false
	case scope == source.Dropped && n.Listens() && w.MadeByMain() && w.FedByMain() && !n.Piled: // a test's own workers
		return leftAtTheEnd, false
	case scope == source.Dropped && j.LeakProfile && !n.Leaked && !n.Piled && !w.Private() && !sends:
		// Something still has the channel. Of a sender that is not known: the value that it sends may lead to it.
		return watchGrowth, n.Count < waitfor.Crowd
	case scope == source.Dropped, scope == source.Stored && !j.ending():
		return "", false
	case scope == source.Stored:
		return watchGrowth, n.Count < waitfor.Crowd && !sends
	case sends && !w.Loops && (n.Count > 1 && !w.MadeByMain() || !j.ending()):
		return "", false
	case sends:
		return leftAtTheEnd, w.Loops && j.ending()
	case w.FedByMain():
		return watchGrowth, !n.Piled
	case !w.Loops && slices.ContainsFunc(w.Cases, func(c *source.Case) bool { return len(c.Lapses()) > 0 }) && n.Stalled:
		return "", false
	}
	return leftAtTheEnd, !n.Stalled
}

// abandonedUnseen judges goroutines that the runtime says nothing can wake, in
// code whose source is not at hand.
func (j *judge) abandonedUnseen(n *waitfor.Node) (doubt string, idle bool) {
	writes := n.Op == stack.Send || n.In("io.(*pipe).write")
	switch {
	case n.Piled, writes && (n.Stalled || n.Count > 1) && n.Stack.Call.By != stack.Grain, n.Op == stack.Forever && n.Count > 1:
		return "", false
	case n.Stack.Inner == nil:
		return watchGrowth, n.Count < waitfor.Crowd || n.Stack.Call.By != stack.Std
	case !j.ending() && !j.graph.Asleep && n.Op != stack.Forever, n.In("io.(*pipe).") && n.Stalled:
		return "", false
	}
	return leftAtTheEnd, false
}
