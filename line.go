package grain

// A line is a first-in, first-out list that can be left from the middle. Its
// members bring their own links, so joining it allocates nothing.
type line[T any] struct {
	first, last *place[T]
	len         int
}

// A place is one member's links in a line.
type place[T any] struct {
	member     *T
	in         *line[T] // nil while in no line
	prev, next *place[T]
}

// front returns the member that has been in line longest, or nil.
func (l *line[T]) front() *T {
	if l.first == nil {
		return nil
	}
	return l.first.member
}

// join moves p to the back of l, from wherever it was.
func (l *line[T]) join(p *place[T], member *T) {
	p.leave()
	*p = place[T]{member: member, in: l, prev: l.last}
	if l.last == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
	l.len++
}

// leave takes p out of its line, if it is in one.
func (p *place[T]) leave() {
	l := p.in
	if l == nil {
		return
	}
	if p.prev == nil {
		l.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		l.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	l.len--
	*p = place[T]{}
}

// popLast removes and returns the top of a stack, or nil.
func popLast[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	if last < 0 {
		return nil
	}
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}
