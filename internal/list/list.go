// Package list has a linked list and a priority queue whose members bring their
// own links, so that joining one allocates nothing, and a heap. Their user does the locking.
package list

import "iter"

// A List is empty in its zero value.
type List[T any] struct {
	first, last *Node[T]
	len         int
}

// A Node is one member's links in a list.
type Node[T any] struct {
	member     *T
	in         *List[T] // nil while in no list
	prev, next *Node[T]
}

// Len returns the number of members.
func (l *List[T]) Len() int { return l.len }

// Front returns the first member, or nil.
func (l *List[T]) Front() *T { return l.first.get() }

// Back returns the last member, or nil.
func (l *List[T]) Back() *T { return l.last.get() }

func (n *Node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.member
}

// All yields the members in order. The one in hand may be removed.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.first; n != nil; {
			next := n.next
			if !yield(n.member) {
				return
			}
			n = next
		}
	}
}

// PushBack moves n to the back of l, from wherever it was.
func (l *List[T]) PushBack(n *Node[T], member *T) {
	n.Remove()
	l.link(n, member, l.last, nil)
}

// PushFront moves n to the front of l, from wherever it was.
func (l *List[T]) PushFront(n *Node[T], member *T) {
	n.Remove()
	l.link(n, member, nil, l.first)
}

func (l *List[T]) link(n *Node[T], member *T, prev, next *Node[T]) {
	*n = Node[T]{member: member, in: l, prev: prev, next: next}
	if prev == nil {
		l.first = n
	} else {
		prev.next = n
	}
	if next == nil {
		l.last = n
	} else {
		next.prev = n
	}
	l.len++
}

// Listed reports whether n is in a list.
func (n *Node[T]) Listed() bool { return n.in != nil }

// Remove takes n out of its list, if it is in one.
func (n *Node[T]) Remove() {
	l := n.in
	if l == nil {
		return
	}
	if n.prev == nil {
		l.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	l.len--
	*n = Node[T]{}
}
