// Package waitfor works out which goroutines of a snapshot can never run again,
// and who waits for whom among them.
//
// A goroutine is live if it is not blocked, or if a timer, the outside world or a
// live goroutine can wake it. The source says which operations can end each wait,
// and which goroutines can still come to one. Those that are left over are stuck.
package waitfor

import (
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/activity"
	"github.com/grain/grain/cmd/grain/internal/diagnose/snapshot"
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Graph has a node for each bucket of a snapshot.
type Graph struct {
	*snapshot.Snapshot
	Nodes []*Node
	Knots []*Knot

	// Asleep says that no goroutine of the process could run any more.
	Asleep bool
	// FromTrace says that the snapshot is the end of a trace.
	FromTrace bool
}

// A Node is goroutines that have the same stack.
type Node struct {
	*snapshot.Bucket
	History
	Code  *source.Goroutine
	Lock  *source.LockWait // if the source shows that they wait for one
	Proof Proof
	For   []Edge // the stuck goroutines that could have ended their wait
}

// A Proof says how it is known that goroutines are stuck.
type Proof uint8

// The proofs, from the weakest.
const (
	Live     Proof = iota
	Presumed       // they have waited long, and only a goroutine that does not exist yet could wake them
	Deduced        // the source shows that nothing can wake them
	Proven         // the runtime says so, or they wait for themselves
)

// An Edge leads to goroutines that are waited for.
type Edge struct {
	To   *Node
	Hold *source.Hold // their hold on the lock, if that is why
	Case *source.Case // that they could end, if that is
}

// New builds the graph of the last dump, or of the end of the trace if there is
// no dump. Either may be missing. Hung says that the program was ended because it could not end.
func New(dumps []*snapshot.Snapshot, trace *activity.Activity, program *source.Program, hung bool) *Graph {
	g := &Graph{FromTrace: len(dumps) == 0}
	if g.FromTrace {
		g.Snapshot = endOf(trace)
	} else {
		g.Snapshot = dumps[len(dumps)-1]
	}
	// Tests are ended as soon as one of them is stuck, whatever else still runs.
	g.Asleep = g.Cause == snapshot.Asleep || hung && !slices.ContainsFunc(g.Buckets, func(b *snapshot.Bucket) bool { return b.Leaked && b.Test() })

	for _, b := range g.Buckets {
		g.Nodes = append(g.Nodes, &Node{Bucket: b, Code: &source.Goroutine{Blind: true}})
	}
	look := g.Asleep || slices.ContainsFunc(g.Nodes, (*Node).worthALook)
	for _, n := range g.Nodes {
		if look || !g.FromTrace {
			program.Expect(n.Stack, n.Op != stack.Other)
		}
	}
	g.recall(dumps, trace)
	for _, n := range g.Nodes { // the code that started them may be on no stack any more
		program.Local(n.Creator)
		if s := n.Sample; s != nil && s.Created != nil {
			for _, frame := range s.Created.Frames {
				program.Local(frame)
			}
		}
		if s := n.Sample; s != nil && s.Group.Site != nil {
			program.Local(s.Group.Site.Place)
		}
	}
	if !look {
		return g // and no source is loaded
	}
	for _, n := range g.Nodes {
		n.Code = program.Goroutine(n.Stack, n.Creator, n.Op)
		n.Code.Blind = n.Code.Blind || g.FromTrace && n.Stack == stack.None
		if n.Op == stack.Lock && n.Code.Wait != nil {
			n.Lock = n.Code.Wait.Lock()
		}
	}
	g.prove()
	g.link()
	g.tie()
	return g
}

// Parked reports whether it takes another goroutine, or a timer's channel, to wake them.
func (n *Node) Parked() bool {
	return n.Op != stack.Other && n.Op != stack.Sleep && n.Op != stack.Network && n.Op != stack.File
}

func (n *Node) worthALook() bool {
	return n.Op == stack.Sleep && n.Count >= Crowd || n.Pulled() || n.Parked() && !n.InEmptySelect() && (n.Stack.Inner != nil && !n.AwaitsTests() || n.Leaked || n.In("database/sql.(*Tx).") || n.In("net/http.(*persistConn).readLoop"))
}

// InEmptySelect reports whether they are in a select without cases.
func (n *Node) InEmptySelect() bool {
	return n.Op == stack.Forever && !n.Stack.Op.Channel() && !strings.Contains(n.State, "nil chan")
}

// AwaitsTests reports whether package testing has them wait for other tests.
func (n *Node) AwaitsTests() bool {
	return n.Parked() && strings.HasPrefix(n.Top().Function, "testing.")
}

// AwaitsHandlers reports whether they are closing a test's server, which waits for its requests.
func (n *Node) AwaitsHandlers() bool {
	return n.Op == stack.WaitGroup && n.Top().Function == "net/http/httptest.(*Server).Close"
}

// Pulled reports whether they are iterators of iter.Pull, which wait for the next call of next or stop.
func (n *Node) Pulled() bool {
	return n.State == "coroutine" && strings.HasPrefix(n.Stack.Root, "iter.Pull")
}

// Essential reports whether the program cannot end without them.
func (n *Node) Essential() bool { return n.Main() || n.Test() }

// Wait returns what they are blocked on, or nil if the source does not show it.
func (n *Node) Wait() *source.Wait { return n.Code.Wait }

// Main returns the node of the main goroutine, or nil.
func (g *Graph) Main() *Node {
	if i := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.Main() }); i >= 0 {
		return g.Nodes[i]
	}
	return nil
}

// link gives each stuck node its edges.
func (g *Graph) link() {
	stuck := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return n.Proof == Live })
	for _, n := range stuck {
		// What others could do through goroutines that they have yet to start is the last resort.
		for _, itself := range []bool{true, false} {
			for _, m := range stuck {
				if edge, ok := g.edge(n, m, itself); ok && (m != n || itself && n.waitsForItself()) {
					n.For = append(n.For, edge)
				}
			}
			if len(n.For) > 0 {
				break
			}
		}
	}
	// A server that is idle has had the request. Its wait is not the cause, but the
	// reply that it has left out.
	for _, n := range stuck {
		n.For = slices.DeleteFunc(slices.Clone(n.For), func(e Edge) bool {
			if e.Case == nil || e.To == n || !e.To.Listens() || e.To.Wait().Does(source.Sends) || e.Case.Verb == source.Sends || n.Listens() && !n.Essential() || n.Wait().Ranges() {
				return false
			}
			peer := e.To.Code.Peer(e.Case)
			return peer != nil && peer.Verb != source.Closes && peer.Within(e.To.Wait()) && !slices.ContainsFunc(e.To.For, func(back Edge) bool { return back.To != n })
		})
	}
}

// Listens reports whether they wait for work in a loop, as idle goroutines do.
func (n *Node) Listens() bool {
	w := n.Wait()
	return w != nil && w.Loops && (w.Does(source.Receives) || n.Op == stack.Cond)
}

// waitsForItself reports whether it is a fault that they could end their own wait.
// Idle workers that can make more work are none.
func (n *Node) waitsForItself() bool {
	return n.Lock != nil || n.Wait() != nil && !n.Wait().Chains() && (n.Op == stack.Send || n.Op == stack.WaitGroup || !n.Wait().Loops)
}

// edge reports whether m could end the wait of n, if it ran on.
func (g *Graph) edge(n, m *Node, itself bool) (Edge, bool) {
	switch {
	case n.AwaitsTests():
		return Edge{To: m}, m.Stack.Has(stack.ATest) && !m.AwaitsTests()
	case n.AwaitsHandlers():
		return Edge{To: m}, m.Stack.Has(stack.Serving) && m.Stack.Inner != nil
	case n.Lock != nil:
		hold := m.Code.Holding(n.Lock)
		// A writer that waits keeps new readers out.
		return Edge{To: m, Hold: hold}, hold != nil || m.Code.Unlocks(n.Lock) || n.Lock.Read && n.Lock.Same(m.Lock) && !m.Lock.Read
	case n.Wait() != nil && n.Op != stack.Lock:
		c := m.Code.Ends(n.Wait(), itself)
		return Edge{To: m, Case: c}, c != nil
	}
	return Edge{}, false
}
