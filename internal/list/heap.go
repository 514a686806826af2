package list

// A Heap hands out its members by rank, lowest first, and equals in the order
// pushed. container/heap would box each of them.
type Heap[T any] struct {
	entries []ranked[T]
	pushed  uint64
}

type ranked[T any] struct {
	rank   int64
	serial uint64
	member T
}

// Len returns the number of members.
func (h *Heap[T]) Len() int { return len(h.entries) }

// Lowest returns the rank of the member that Pop would return. There must be one.
func (h *Heap[T]) Lowest() int64 { return h.entries[0].rank }

// Push adds a member.
func (h *Heap[T]) Push(rank int64, member T) {
	h.entries = append(h.entries, ranked[T]{rank, h.pushed, member})
	h.pushed++
	for i := len(h.entries) - 1; i > 0 && h.lift(i); {
		i = (i - 1) / 2
	}
}

// Pop removes the first member. There must be one.
func (h *Heap[T]) Pop() T {
	first, last := h.entries[0].member, len(h.entries)-1
	h.entries[0] = h.entries[last]
	h.entries[last] = ranked[T]{}
	h.entries = shrunk(h.entries[:last])
	for child := 1; child < last; child = 2*child + 1 {
		if child+1 < last && h.before(child+1, child) {
			child++
		}
		if !h.lift(child) {
			break
		}
	}
	return first
}

// lift swaps entry i with its parent if they are out of order.
func (h *Heap[T]) lift(i int) bool {
	parent := (i - 1) / 2
	if !h.before(i, parent) {
		return false
	}
	h.entries[i], h.entries[parent] = h.entries[parent], h.entries[i]
	return true
}

func (h *Heap[T]) before(i, j int) bool {
	a, b := &h.entries[i], &h.entries[j]
	return a.rank < b.rank || a.rank == b.rank && a.serial < b.serial
}

// keptRoom is the capacity that is not worth giving back.
const keptRoom = 256

// shrunk gives back the memory of a burst, in steps that cost no more than its growth did.
func shrunk[T any](s []T) []T {
	if cap(s) > keptRoom && len(s) < cap(s)/8 {
		return append(make([]T, 0, cap(s)/4), s...)
	}
	return s
}
