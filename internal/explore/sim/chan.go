package sim

import "reflect"

// Channels stay real, so that their types do and the context package can close
// them, but nobody ever blocks in one: an operation runs only once it is ready.

// A Case is one operation of a select.
type Case interface {
	channel() any
	// ready reports whether perform would not block.
	ready() bool
	perform()
	// meets reports whether this and other are the two ends of one unbuffered exchange.
	meets(other Case) bool
	exchange(other Case)
}

type end struct{ id any }

func (e end) channel() any { return e.id }

func endOf[C any](ch C) end { return end{reflect.ValueOf(ch).UnsafePointer()} }

// A Receiver is a case that receives.
type Receiver[T any] struct {
	end
	ch    <-chan T
	Value T
	OK    bool
}

// From returns a case that receives from ch.
func From[T any](ch <-chan T) *Receiver[T] { return &Receiver[T]{end: endOf(ch), ch: ch} }

// Receive stands in for <-ch.
func (c *Receiver[T]) Receive() T {
	Select(false, c)
	return c.Value
}

// ReceiveOK stands in for <-ch where two values are assigned.
func (c *Receiver[T]) ReceiveOK() (T, bool) {
	Select(false, c)
	return c.Value, c.OK
}

func (c *Receiver[T]) ready() bool {
	if len(c.ch) > 0 {
		return true
	}
	select {
	case <-c.ch: // it is empty, and so it is closed
		return true
	default:
		return false
	}
}

func (c *Receiver[T]) perform() {
	if c.Value, c.OK = <-c.ch; c.OK {
		channelOf(c).write()
	} else {
		channelOf(c).read()
		active.contexts.read()
	}
}

func (c *Receiver[T]) meets(other Case) bool {
	s, ok := other.(*Sender[T])
	return ok && s.meets(c)
}

func (c *Receiver[T]) exchange(other Case) { other.exchange(c) }

// A Sender is a case that sends.
type Sender[T any] struct {
	end
	ch    chan<- T
	value T
}

// To returns a case that sends to ch.
func To[T any](ch chan<- T) *Sender[T] { return &Sender[T]{end: endOf(ch), ch: ch} }

// With sets the value to send.
func (c *Sender[T]) With(value T) *Sender[T] {
	c.value = value
	return c
}

// Send stands in for ch <- value.
func (c *Sender[T]) Send(value T) { Select(false, c.With(value)) }

func (c *Sender[T]) ready() bool { return len(c.ch) < cap(c.ch) }

func (c *Sender[T]) perform() {
	c.ch <- c.value
	channelOf(c).publish()
}

func (c *Sender[T]) meets(other Case) bool {
	_, ok := other.(*Receiver[T])
	return ok && c.ch != nil && cap(c.ch) == 0 && c.id == other.channel()
}

func (c *Sender[T]) exchange(other Case) {
	receiver := other.(*Receiver[T])
	receiver.Value, receiver.OK = c.value, true
}

// Close stands in for close.
func Close[T any](ch chan<- T) {
	step("close", nil)
	close(ch)
	if active != nil {
		channelOf(To(ch)).publish()
	}
}

func channelOf(c Case) *object {
	r := active
	o := r.channels[c.channel()]
	if o == nil {
		if r.channels == nil {
			r.channels = map[any]*object{}
		}
		o = &object{run: r}
		r.channels[c.channel()] = o
	}
	return o
}

// Select performs any of the cases that is ready, and returns its index. If
// there is none it waits, or with hasDefault returns -1.
func Select(hasDefault bool, cases ...Case) int {
	g := active.current
	g.partner = -1
	if hasDefault {
		step("select", nil)
	} else {
		g.cases = cases
		step("channel", func() bool { return g.partner >= 0 || len(g.possible(cases)) > 0 })
		g.cases = nil
	}
	if g.partner >= 0 {
		return g.partner
	}
	ways := g.possible(cases)
	if len(ways) == 0 {
		see(0)
		return -1
	}
	way := ways[choice(len(ways), false)]
	see(uint64(way.index) + 1)
	if way.other == nil {
		cases[way.index].perform()
		return way.index
	}
	if hasDefault && choice(2, true) == 1 { // the other has not quite begun to wait
		return -1
	}
	cases[way.index].exchange(way.other.cases[way.otherIndex])
	see(way.other.history)
	way.other.cases, way.other.partner = nil, way.otherIndex
	way.other.history = mix(g.history, uint64(way.otherIndex))
	channelOf(cases[way.index]).publish()
	return way.index
}

// A way is a case that can go ahead: alone, or with a case of another goroutine.
type way struct {
	index      int
	other      *goroutine
	otherIndex int
}

func (g *goroutine) possible(cases []Case) []way {
	ways := g.ways[:0]
	for i, c := range cases {
		if c.ready() {
			ways = append(ways, way{index: i})
			continue
		}
		for _, other := range active.live {
			for j, theirs := range other.cases {
				if other != g && c.meets(theirs) {
					ways = append(ways, way{i, other, j})
				}
			}
		}
	}
	g.ways = ways
	return ways
}
