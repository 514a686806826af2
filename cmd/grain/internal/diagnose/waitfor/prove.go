package waitfor

import (
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// prove gives each node its Proof.
func (g *Graph) prove() {
	for _, n := range g.Nodes {
		certain := n.Leaked || g.Asleep || g.Cause == snapshot.Bubble && n.Durable || n.Op == stack.Forever || n.Code.Relocks() != nil
		if n.Parked() && certain {
			n.Proof = Proven
		}
	}
	for _, proof := range []Proof{Deduced, Presumed} {
		live := g.live(proof == Presumed)
		for _, n := range g.Nodes {
			if !live[n] {
				n.Proof = max(n.Proof, proof)
			}
		}
	}
}

// live returns the nodes that may run again. If presume is set, those that have
// waited long are not woken by what the snapshot does not show.
func (g *Graph) live(presume bool) map[*Node]bool {
	live := map[*Node]bool{}
	var work, rest []*Node
	blind := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return !n.Code.Blind || n.Proof > Presumed })
	// A trace has no stack for the goroutine that ends it, which is main or a timer's.
	others := slices.ContainsFunc(blind, func(n *Node) bool {
		return !g.FromTrace || n.Stack != stack.None || !n.Main() && (n.Sample.Old || n.Creator.Line > 0)
	})
	for _, n := range g.Nodes {
		switch {
		case n.Proof > Presumed:
		case g.wakesByItself(n), (!presume || !g.overdue(n)) && g.wokenFromOutside(n, g.Partial || others || len(blind) > 0 && !n.Stalled):
			live[n], work = true, append(work, n)
		default:
			rest = append(rest, n)
		}
	}
	for len(work) > 0 {
		m := work[0]
		work = work[1:]
		rest = slices.DeleteFunc(rest, func(n *Node) bool {
			// One that has run since the wait began has another lock of the same kind.
			moved := presume && n.Lock != nil && n.Long && !m.Long
			if _, ok := g.edge(n, m, false); ok && !moved || g.justWoken(n, m) {
				live[n], work = true, append(work, n)
			}
			return live[n]
		})
	}
	return live
}

func (g *Graph) overdue(n *Node) bool {
	return n.Long || n.Piled || g.Cause == snapshot.Timeout || g.Partial && n.Lock != nil
}

func (g *Graph) wakesByItself(n *Node) bool {
	w := n.Wait()
	switch {
	case !n.Parked():
		return true
	case n.AwaitsTests(), n.AwaitsHandlers() && g.overdue(n): // a brief wait may be for another server's
		return !slices.ContainsFunc(g.Nodes, func(m *Node) bool { _, ok := g.edge(n, m, false); return ok })
	case w == nil, n.Op == stack.Lock && n.Lock == nil:
		return true // for all that is known
	}
	return w.Timed() || w.Ticks() || slices.ContainsFunc(g.Nodes, func(m *Node) bool { return g.justWoken(n, m) })
}

// justWoken reports whether m may have just ended the wait of n. A profile does
// not tell a goroutine that has been woken from one that is blocked.
func (g *Graph) justWoken(n, m *Node) bool {
	return g.Profile && n.Wait() != nil && n.Count <= m.Count && m.Code.Meets(n.Wait())
}

func (g *Graph) wokenFromOutside(n *Node, unseen bool) bool {
	switch {
	case n.AwaitsTests(), n.AwaitsHandlers():
		return false
	case n.Lock == nil:
		return n.Wait().Open() || unseen && !n.Wait().Alone()
	}
	// A lock that nobody seems to hold is stuck only if the source shows how.
	held := slices.ContainsFunc(g.Nodes, func(m *Node) bool { _, ok := g.edge(n, m, false); return ok })
	return unseen || n.Lock.Open() || !held && len(n.Lock.Lapses()) == 0
}

// Waker returns live goroutines that could end the wait of n, and that keep accepts.
func (g *Graph) Waker(n *Node, keep func(*Node) bool) *Edge {
	for _, m := range g.Nodes {
		if m == n || m.Proof != Live || !keep(m) {
			continue
		}
		if edge, ok := g.edge(n, m, false); ok {
			return &edge
		}
	}
	return nil
}

// Unstoppable reports whether only its ticker can ever wake a node, and that never ends it.
func (g *Graph) Unstoppable(n *Node) bool {
	w := n.Wait()
	return w != nil && !g.Partial && w.TicksOn() && !w.Timed() && !w.Open() &&
		!slices.ContainsFunc(g.Nodes, func(m *Node) bool { return m.Code.Blind && !g.FromTrace }) &&
		g.Waker(n, func(*Node) bool { return true }) == nil && n.Code.Ends(w, false) == nil
}
