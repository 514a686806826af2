package list

import "iter"

// A Queue is a priority queue that its members can leave. It hands them out by
// rank, lowest first, and equals in the order pushed. Members that arrive in
// that order, as nearly all do, go into a list, and only the others into a heap.
type Queue[T any] struct {
	inOrder List[Place[T]]
	heap    []*Place[T]
	pushed  uint64
}

// A Place is one member's links in a Queue.
type Place[T any] struct {
	member *T
	in     *Queue[T] // nil while in no queue
	rank   int64
	serial uint64
	node   Node[Place[T]]
	index  int // in the heap, unless node is listed
}

// Rank turns a priority, of which the highest goes first, into a rank.
func Rank(priority int) int64 { return ^int64(priority) }

// Len returns the number of members.
func (q *Queue[T]) Len() int { return q.inOrder.Len() + len(q.heap) }

// Front returns the first member, or nil.
func (q *Queue[T]) Front() *T {
	first := q.inOrder.Front()
	if len(q.heap) > 0 && (first == nil || q.heap[0].before(first)) {
		first = q.heap[0]
	}
	if first == nil {
		return nil
	}
	return first.member
}

// All yields the members in no particular order. None may be removed meanwhile.
func (q *Queue[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for p := range q.inOrder.All() {
			if !yield(p.member) {
				return
			}
		}
		for _, p := range q.heap {
			if !yield(p.member) {
				return
			}
		}
	}
}

// Push moves p into q, behind its equals.
func (q *Queue[T]) Push(p *Place[T], member *T, rank int64) {
	q.pushed++
	q.push(p, member, rank, q.pushed)
}

// PushAhead moves p into q, ahead of its equals.
func (q *Queue[T]) PushAhead(p *Place[T], member *T, rank int64) {
	q.pushed++
	q.push(p, member, rank, -q.pushed)
}

func (q *Queue[T]) push(p *Place[T], member *T, rank int64, serial uint64) {
	p.Remove()
	p.member, p.in, p.rank, p.serial = member, q, rank, serial
	if last := q.inOrder.Back(); last == nil || last.before(p) {
		q.inOrder.PushBack(&p.node, p)
		return
	}
	q.heap = append(q.heap, nil)
	q.sift(len(q.heap)-1, p)
}

// Queued reports whether p is in a queue.
func (p *Place[T]) Queued() bool { return p.in != nil }

// Remove takes p out of its queue, if it is in one.
func (p *Place[T]) Remove() {
	q := p.in
	if q == nil {
		return
	}
	if p.in, p.member = nil, nil; p.node.Listed() {
		p.node.Remove()
		return
	}
	last := len(q.heap) - 1
	moved := q.heap[last]
	q.heap[last] = nil
	if q.heap = shrunk(q.heap[:last]); moved != p {
		q.sift(p.index, moved)
	}
}

func (p *Place[T]) before(other *Place[T]) bool {
	return p.rank < other.rank || p.rank == other.rank && int64(p.serial) < int64(other.serial)
}

// sift fills the hole at i with p, and moves that up or down to where it belongs.
func (q *Queue[T]) sift(i int, p *Place[T]) {
	move := func(from int) {
		q.heap[i] = q.heap[from]
		q.heap[i].index, i = i, from
	}
	for i > 0 && p.before(q.heap[(i-1)/2]) {
		move((i - 1) / 2)
	}
	for child := 2*i + 1; child < len(q.heap); child = 2*i + 1 {
		if child+1 < len(q.heap) && q.heap[child+1].before(q.heap[child]) {
			child++
		}
		if !q.heap[child].before(p) {
			break
		}
		move(child)
	}
	q.heap[i], p.index = p, i
}
