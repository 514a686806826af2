package waitfor

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Knot is one fault: stuck goroutines that wait for no others, or only for each
// other, and all that wait for those.
type Knot struct {
	Root   *Node
	Cycle  []Edge  // from the root and back to it, if there is such a way
	Beside []*Node // others at the root: of its cycles, or with the same wait
	Behind []*Node
}

// Nodes returns them all, the root first.
func (k *Knot) Nodes() []*Node { return slices.Concat([]*Node{k.Root}, k.Beside, k.Behind) }

// Count returns how many goroutines are stuck.
func (k *Knot) Count() (count int) {
	for _, n := range k.Nodes() {
		count += n.Count
	}
	return count
}

// Has reports whether one of the nodes is as asked.
func (k *Knot) Has(is func(*Node) bool) bool { return slices.ContainsFunc(k.Nodes(), is) }

// Proof returns the weakest proof on the cycle, or the root's.
func (k *Knot) Proof() Proof {
	proof := k.Root.Proof
	for _, e := range k.Cycle {
		if proof < Proven {
			proof = min(proof, e.To.Proof)
		}
	}
	return proof
}

// tie sorts the stuck nodes into knots.
func (g *Graph) tie() {
	for _, group := range g.sinks() {
		root := slices.MinFunc(group, func(a, b *Node) int {
			return cmp.Or(cmp.Compare(rank(a, group), rank(b, group)), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Top().Line, b.Top().Line))
		})
		k := &Knot{Root: root, Cycle: cycle(root), Beside: slices.DeleteFunc(group, func(n *Node) bool { return n == root })}
		if i := slices.IndexFunc(g.Knots, func(o *Knot) bool { return g.oneFault(o, k) }); i < 0 {
			g.Knots = append(g.Knots, k)
		} else if old := g.Knots[i]; k.Cycle == nil && old.Cycle == nil &&
			cmp.Or(cmp.Compare(old.Root.Proof, k.Root.Proof), cmp.Compare(rank(k.Root, nil), rank(old.Root, nil))) < 0 {
			k.Beside, g.Knots[i] = append(k.Beside, old.Nodes()...), k
		} else {
			old.Beside = append(old.Beside, k.Nodes()...)
		}
	}
	for _, k := range g.Knots {
		in := map[*Node]bool{}
		for _, n := range k.Nodes() {
			in[n] = true
		}
		for more := true; more; {
			more = false
			for _, n := range g.Nodes {
				if !in[n] && slices.ContainsFunc(n.For, func(e Edge) bool { return in[e.To] }) {
					in[n], more, k.Behind = true, true, append(k.Behind, n)
				}
			}
		}
	}
}

// sinks returns the strongly connected components that no edge leaves, in the order of the nodes.
func (g *Graph) sinks() (sinks [][]*Node) {
	index, edges := map[*Node]simple.Node{}, simple.NewDirectedGraph()
	for i, n := range g.Nodes {
		if n.Proof != Live {
			index[n] = simple.Node(i)
			edges.AddNode(index[n])
		}
	}
	for n, i := range index {
		for _, e := range n.For {
			if e.To != n {
				edges.SetEdge(edges.NewEdge(i, index[e.To]))
			}
		}
	}
	inOrder := func(a, b *Node) int { return cmp.Compare(index[a], index[b]) }
	for _, component := range topo.TarjanSCC(edges) {
		var group []*Node
		for _, i := range component {
			group = append(group, g.Nodes[i.ID()])
		}
		leaves := func(n *Node) bool {
			return slices.ContainsFunc(n.For, func(e Edge) bool { return !slices.Contains(group, e.To) })
		}
		// A cycle of locks is a fault whoever else may hold one of them.
		if !slices.ContainsFunc(group, leaves) || slices.ContainsFunc(group, func(n *Node) bool { return n.Code.Relocks() != nil }) {
			slices.SortFunc(group, inOrder)
			sinks = append(sinks, group)
		}
	}
	slices.SortFunc(sinks, func(a, b []*Node) int { return inOrder(a[0], b[0]) })
	return sinks
}

// oneFault reports whether two knots have the same cause. Where the source does
// not say why a whole program is stuck, that is taken for one.
func (g *Graph) oneFault(a, b *Knot) bool {
	x, y := a.Root, b.Root
	switch {
	case x.Stack.Inner != nil && y.Stack.Inner != nil && x.Stack.Inner.WithoutFunction() == y.Stack.Inner.WithoutFunction() && x.Top().Line == y.Top().Line:
		return true
	case x.Wait() == nil || y.Wait() == nil:
		return g.Asleep || x.Wait() == y.Wait() && x.Leaked && y.Leaked && (a.Has((*Node).Essential) || b.Has((*Node).Essential))
	}
	return len(x.Wait().Cases) == len(y.Wait().Cases) && x.Wait().Shares(y.Wait())
}

// rank orders the nodes of a group by how near they are to its cause.
func rank(n *Node, group []*Node) int {
	holds := slices.ContainsFunc(group, func(m *Node) bool {
		return slices.ContainsFunc(m.For, func(e Edge) bool { return e.To == n && e.Hold != nil })
	})
	return slices.Index([]bool{
		n.Code.Relocks() != nil,
		holds && n.Op != stack.Lock,
		holds,
		n.Stack.Inner != nil && n.In("sync.(*RWMutex).RLock"),
		n.Stack.Inner != nil && n.Op == stack.Lock,
		n.Stack.Inner != nil && n.Op == stack.Send,
		n.Stack.Inner != nil && n.Op != stack.WaitGroup && !n.Essential(),
		n.Stack.Inner != nil && !n.AwaitsTests(),
		true,
	}, true)
}

// cycle returns the shortest way from a node back to it. A way through another
// node comes first: those at one line rarely wait for each other.
func cycle(root *Node) []Edge {
	ways := map[*Node][]Edge{root: nil}
	var own []Edge
	for queue := []*Node{root}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		for _, e := range n.For {
			switch _, seen := ways[e.To]; {
			case e.To == root && n == root:
				own = []Edge{e}
			case e.To == root && (own == nil || own[0].Hold == nil || root.Code.Relocks() == nil && e.Hold != nil && ways[n][0].Hold != nil):
				return append(ways[n], e)
			case !seen:
				ways[e.To], queue = append(slices.Clone(ways[n]), e), append(queue, e.To)
			}
		}
	}
	return own
}
