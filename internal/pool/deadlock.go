package pool

import (
	"sync"
	"sync/atomic"

	"github.com/grain/grain/internal/list"
	"github.com/grain/grain/internal/notify"
)

// A Submit from failed holds a worker while it waits for room, in its own pool
// or another. These waits make a graph of pools, and one that would close a
// deadlock is refused. graph guards it, and is taken under a pool's mutex.
var graph sync.Mutex

// A node is a pool. While it has edges, the pool keeps it up to date.
type node struct {
	edges    list.List[edge]
	workers  int
	canStart bool // an item will get a further worker
}

// An edge is a worker of one pool that waits for room in a pool.
type edge struct {
	to     *node // nil while not in use; written under that pool's mutex too
	node   list.Node[edge]
	signal notify.Signal
	broken atomic.Bool
}

func (n *node) update(workers int, canStart bool) {
	graph.Lock()
	defer graph.Unlock()
	n.workers, n.canStart = workers, canStart
	n.breakDeadlock()
}

func (e *edge) add(from, to *node, signal notify.Signal) {
	graph.Lock()
	defer graph.Unlock()
	e.to, e.signal = to, signal
	from.edges.PushBack(&e.node, e)
	from.breakDeadlock()
}

func (e *edge) remove() {
	if e == nil || e.to == nil {
		return
	}
	graph.Lock()
	defer graph.Unlock()
	e.to = nil
	e.node.Remove()
}

func (e *edge) refused() bool { return e != nil && e.broken.Load() }

// breakDeadlock refuses n's newest wait if none of them could ever end.
func (n *node) breakDeadlock() {
	if n.stalled() && n.stuck(map[*node]bool{}) {
		e := n.edges.Back()
		e.node.Remove()
		e.broken.Store(true)
		e.signal.Send()
	}
}

func (n *node) stalled() bool { return n.edges.Len() > 0 && n.edges.Len() >= n.workers && !n.canStart }

// stuck reports whether n and every pool that it waits for are stalled.
func (n *node) stuck(seen map[*node]bool) bool {
	if seen[n] {
		return true
	}
	seen[n] = true
	if !n.stalled() {
		return false
	}
	for e := range n.edges.All() {
		if !e.to.stuck(seen) {
			return false
		}
	}
	return true
}
