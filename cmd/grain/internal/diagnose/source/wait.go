package source

import (
	"go/constant"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// The functions of package sync, by flow.Name.
const (
	condWait  = "(*sync.Cond).Wait"
	onceDo    = "(*sync.Once).Do"
	groupWait = "(*sync.WaitGroup).Wait"
	groupAdd  = "(*sync.WaitGroup).Add"
	groupDone = "(*sync.WaitGroup).Done"
	groupGo   = "(*sync.WaitGroup).Go"
)

// A Verb is what an operation does.
type Verb string

// The verbs.
const (
	Sends    Verb = "sends on"
	Receives Verb = "receives from"
	Closes   Verb = "closes"
	Cancels  Verb = "cancels"
	Signals  Verb = "signals"
	Finishes Verb = "calls Done on"
	Joins    Verb = "waits for"          // a WaitGroup
	Listens  Verb = "waits for a signal" // of a sync.Cond
	Locks    Verb = "locks"
)

// A use is a send, a receive or a close of a channel.
type use struct {
	instr   ssa.Instruction
	channel ssa.Value
	verb    Verb
	pos     token.Pos
}

func usesOf(instr ssa.Instruction) (uses []use) {
	switch i := instr.(type) {
	case *ssa.Send:
		return []use{{i, i.Chan, Sends, i.Pos()}}
	case *ssa.UnOp:
		if i.Op == token.ARROW {
			return []use{{i, i.X, Receives, i.Pos()}}
		}
	case *ssa.Select:
		for _, s := range i.States {
			u := use{i, s.Chan, Receives, s.Pos}
			if s.Send != nil {
				u.verb = Sends
			}
			uses = append(uses, u)
		}
	case ssa.CallInstruction:
		if flow.Name(i) == "close" {
			return []use{{i, i.Common().Args[0], Closes, i.Pos()}}
		}
	}
	return uses
}

// A Wait is an operation that can block.
type Wait struct {
	At    stack.Place
	Cases []*Case // one, unless it is a select
	Loops bool    // its function comes back to it

	world *world
	instr ssa.Instruction
	lock  *LockWait
}

// A Case is one way in which a Wait can end.
type Case struct {
	Verb Verb
	Name string // of its operand, as the source has it

	Timed bool // a timer or a deadline may end it
	Ticks bool // a ticker may
	Never bool // it is the Done of a context that cannot end
	Open  bool // code without source may end it

	Peers []Peer // the operations that can end it

	wait    *Wait
	operand ssa.Value
	set     flow.Set
	search  *flow.Search // for the peers, and for operations that may be peers
	direct  *flow.Search // the same, but not by way of a new goroutine
}

// A Peer is an operation that can end a wait.
type Peer struct {
	At   stack.Place
	Verb Verb
	Name string
	// Selects says that it is one case of a select, which may take another.
	Selects bool

	instr ssa.Instruction
}

// Loops reports whether its function can come back to the operation.
func (p Peer) Loops() bool { return flow.Repeats(p.instr) }

// Within reports whether the operation belongs to a round of the loop that a wait is in.
func (p Peer) Within(w *Wait) bool {
	return w.world.Search([]ssa.Instruction{p.instr}, nil, true).Recurs(w.instr)
}

// Chains reports whether the wait is that of a stage, which has the two ends of
// different channels of one kind.
func (w *Wait) Chains() bool {
	return w.any(func(c *Case) bool {
		return slices.ContainsFunc(c.Peers, func(p Peer) bool {
			return p.instr.Parent() == w.instr.Parent() && p.instr != w.instr && len(usesOf(p.instr)) > 0 &&
				!slices.ContainsFunc(usesOf(p.instr), func(u use) bool { return routeOf(u.channel) == routeOf(c.operand) })
		})
	})
}

func (w *world) wait(instr ssa.Instruction) *Wait {
	wait := w.waits[instr]
	if wait != nil {
		return wait
	}
	wait = &Wait{At: w.place(instr), Loops: flow.Repeats(instr), world: w, instr: instr}
	w.waits[instr] = wait
	for _, u := range usesOf(instr) {
		wait.add(u.verb, u.channel, u.pos).findChannelPeers()
	}
	if call, ok := instr.(ssa.CallInstruction); ok {
		switch operand := flow.Args(call)[0]; flow.Name(call) {
		case groupWait:
			wait.add(Joins, operand, call.Pos()).findDones()
		case condWait:
			c := wait.add(Listens, operand, call.Pos())
			c.addPeers(Signals, w.callsOn(c.set, "(*sync.Cond).Signal", "(*sync.Cond).Broadcast"))
			c.look(nil, nil)
		default:
			wait.add(Locks, operand, call.Pos())
		}
	}
	return wait
}

func (w *Wait) add(verb Verb, operand ssa.Value, pos token.Pos) *Case {
	set := w.world.Of(operand)
	c := &Case{
		Verb: verb, Name: w.world.operand(pos), wait: w, operand: operand, set: set,
		Timed: set.Has(flow.Timer), Ticks: set.Has(flow.Ticker), Open: set.Open(),
		Never: len(set) == 1 && set.Has(flow.Never),
	}
	w.Cases = append(w.Cases, c)
	return c
}

func (c *Case) addPeer(verb Verb, instr ssa.Instruction, pos token.Pos) {
	w := c.wait.world
	_, selects := instr.(*ssa.Select)
	c.Peers = append(c.Peers, Peer{w.placeAt(pos, instr.Parent()), verb, w.operand(pos), selects, instr})
}

func (c *Case) addPeers(verb Verb, instrs []ssa.Instruction) {
	for _, instr := range instrs {
		c.addPeer(verb, instr, instr.Pos())
	}
}

func (c *Case) findChannelPeers() {
	w, shared := c.wait.world, slices.ContainsFunc(c.set, func(o *flow.Origin) bool { return o.Shared })
	var vague []ssa.Instruction
	for _, u := range w.uses {
		if (u.verb == Receives) == (c.Verb == Receives) || u.verb == Closes && c.Verb == Sends {
			continue
		}
		if set := w.Of(u.channel); set.Meets(c.set) {
			c.addPeer(u.verb, u.instr, u.pos)
		} else if shared && !set.Known() && alike(u.channel.Type(), c.operand.Type()) && (u.verb != Receives || !isDone(u.channel)) {
			vague = append(vague, u.instr)
		}
	}
	for _, o := range c.set {
		if o.Kind != flow.Context {
			continue
		}
		for _, call := range w.callsOf("") {
			if slices.Contains(w.Of(call.Common().Value), o.CancelOf()) {
				c.addPeer(Cancels, call, call.Pos())
			}
		}
	}
	if !c.set.Has(flow.Channel) {
		vague = nil
	}
	var takes []ssa.Instruction // of a slot: what is received after one only undoes it
	for _, u := range w.uses {
		if _, plain := u.instr.(*ssa.Send); plain && w.Of(u.channel).Meets(c.set) && c.Semaphore() {
			takes = append(takes, u.instr)
		}
	}
	c.look(vague, w.Always(takes))
}

func isDone(v ssa.Value) bool {
	call, ok := v.(*ssa.Call)
	return ok && flow.Name(call) == "(context.Context).Done"
}

// alike reports whether two channel types may be those of one channel.
func alike(a, b types.Type) bool {
	x, ok := a.Underlying().(*types.Chan)
	y, also := b.Underlying().(*types.Chan)
	return !ok || !also || types.Identical(x.Elem(), y.Elem()) || generic(x.Elem()) || generic(y.Elem())
}

func generic(t types.Type) bool {
	named, ok := flow.Deref(t).(*types.Named)
	_, isParam := flow.Deref(t).(*types.TypeParam)
	return isParam || ok && named.TypeArgs().Len() > 0
}

func (c *Case) findDones() {
	w := c.wait.world
	c.addPeers(Finishes, w.callsOn(c.set, groupDone))
	var adds []ssa.Instruction // a Done that comes after one of these only undoes it
	for _, call := range w.callsOn(c.set, groupAdd) {
		switch n := call.(ssa.CallInstruction).Common().Args[1].(type) {
		case *ssa.Const:
			if constant.Sign(n.Value) < 0 {
				c.addPeer(Finishes, call, call.Pos())
			} else {
				adds = append(adds, call)
			}
		case *ssa.UnOp:
			if n.Op == token.SUB {
				c.addPeer(Finishes, call, call.Pos())
			}
		}
	}
	c.look(nil, adds)
}

// look prepares the search for the peers. A path that makes a new channel or
// context goes on to use that one, so it is no way to the old one. If the value
// is shared, that holds only for a receiver, who by custom owns its channel.
func (c *Case) look(vague, cuts []ssa.Instruction) {
	for _, p := range c.Peers {
		vague = append(vague, p.instr)
	}
	var makers []ssa.Instruction
	for _, o := range c.set {
		if o.At != nil && (!o.Shared || c.Verb == Sends) {
			makers = append(makers, o.At)
		}
	}
	if len(makers) > 1 { // but a function that makes two may go on to the first
		makers = slices.DeleteFunc(makers, c.madeBesideAnother)
	}
	cuts = append(cuts, c.wait.world.Always(makers)...)
	c.search, c.direct = c.wait.world.Search(vague, cuts, true), c.wait.world.Search(vague, cuts, false)
}

func (c *Case) madeBesideAnother(maker ssa.Instruction) bool {
	return slices.ContainsFunc(c.set, func(o *flow.Origin) bool { return o.At != maker && o.At != nil && o.At.Parent() == maker.Parent() })
}

// Timed reports whether a timer or a deadline may end the wait.
func (w *Wait) Timed() bool { return w.any(func(c *Case) bool { return c.Timed }) }

// Ticks reports whether a ticker may end the wait.
func (w *Wait) Ticks() bool { return w.any(func(c *Case) bool { return c.Ticks }) }

// Does reports whether the wait has a case with the verb.
func (w *Wait) Does(verb Verb) bool { return w.any(func(c *Case) bool { return c.Verb == verb }) }

// Alone reports whether nothing in the program could ever end the wait.
func (w *Wait) Alone() bool {
	return !w.any(func(c *Case) bool { return len(c.Peers) > 0 || c.Open || c.Timed || c.Ticks || len(c.starts()) > 0 })
}

// Forsaken reports whether nothing but a ticker could ever end the wait.
func (w *Wait) Forsaken() bool {
	return !w.any(func(c *Case) bool { return len(c.Peers) > 0 || c.Open || c.Timed })
}

// Open reports whether code without source may end the wait, itself or by a call.
func (w *Wait) Open() bool {
	return w.any(func(c *Case) bool { return c.Open || c.search != nil && c.search.FromOutside() })
}

// Private reports whether only the frames of goroutines can have what the wait is on.
func (w *Wait) Private() bool {
	return !w.any(func(c *Case) bool { return slices.ContainsFunc(c.set, func(o *flow.Origin) bool { return o.Shared }) })
}

// Shares reports whether two waits may be for the same channel, lock or WaitGroup.
func (w *Wait) Shares(other *Wait) bool {
	return w.any(func(c *Case) bool {
		return other.any(func(d *Case) bool { return c.Verb == d.Verb && !c.Timed && !c.Ticks && c.set.Meets(d.set) })
	})
}

func (w *Wait) any(f func(*Case) bool) bool { return slices.ContainsFunc(w.Cases, f) }

// starts returns the calls of WaitGroup.Go that the case may wait for.
func (c *Case) starts() []ssa.Instruction {
	if c.Verb != Joins {
		return nil
	}
	return c.wait.world.callsOn(c.set, groupGo)
}

// Meets reports whether the goroutine is blocked on an operation that could end the wait.
func (g *Goroutine) Meets(w *Wait) bool { return g.Wait != nil && w.any(g.meets) }

func (g *Goroutine) meets(c *Case) bool {
	return g.Wait != nil && slices.ContainsFunc(c.Peers, func(p Peer) bool { return p.instr == g.Wait.instr })
}

// Ends returns the case of a wait that the goroutine could end if it ran on, or nil.
// If itself is set, what the goroutines that it would start could do does not count.
func (g *Goroutine) Ends(w *Wait, itself bool) *Case {
	for _, c := range w.Cases {
		// Two that are blocked on the ends of a channel have different channels. One
		// that keeps to its own never comes to the other's.
		skip := 0
		if g.meets(c) && g.Wait.keepsChannel(c) || c.Semaphore() && g.Wait != nil && g.Wait.Shares(w) {
			skip = 1
		}
		search := c.search
		if itself {
			search = c.direct
		}
		if search != nil && g.reaches(search, skip) || g.inGroup && g.startedBy(c.starts()) {
			return c
		}
	}
	return nil
}

// StartsLater reports whether the waiting function starts the other side only after the wait.
func (c *Case) StartsLater() bool {
	after := flow.After(c.wait.instr)
	return !c.wait.Loops && c.search != nil && c.direct != nil && c.search.From(after) && !c.direct.From(after)
}

// Peer returns the peer of a case that the goroutine could come to first, or nil.
func (g *Goroutine) Peer(c *Case) *Peer {
	for i, p := range c.Peers {
		if g.reaches(g.world.Search([]ssa.Instruction{p.instr}, nil, true), 0) {
			return &c.Peers[i]
		}
	}
	return nil
}

func (g *Goroutine) startedBy(calls []ssa.Instruction) bool {
	return slices.ContainsFunc(calls, func(call ssa.Instruction) bool {
		callees := g.world.Callees(call.(ssa.CallInstruction))
		return len(callees) == 0 || len(g.frames) == 0 || slices.ContainsFunc(g.frames[len(g.frames)-1].points, func(p flow.Point) bool {
			return slices.ContainsFunc(callees, func(fn *ssa.Function) bool { return fn == p.Parent() || fn.Synthetic != "" })
		})
	})
}

// keepsChannel reports whether the wait is its function's only operation on the
// channels of the other case, and has the same one each time.
func (w *Wait) keepsChannel(other *Case) bool {
	return !slices.ContainsFunc(other.Peers, func(p Peer) bool { return p.instr != w.instr && p.instr.Parent() == w.instr.Parent() }) &&
		!w.any(func(c *Case) bool {
			made, ok := routeOf(c.operand).root.(ssa.Instruction)
			return c.set.Meets(other.set) && ok && flow.Repeats(made)
		})
}

// TicksOn reports whether the wait, once only its tickers are left, never lets its function return.
func (w *Wait) TicksOn() bool {
	follow := func(from, to *ssa.BasicBlock) bool {
		test, _ := condition(from).(*ssa.BinOp)
		if test == nil || to != from.Succs[0] {
			return true
		}
		index, _ := test.X.(*ssa.Extract)
		n, _ := test.Y.(*ssa.Const)
		return index == nil || n == nil || index.Index != 0 || any(index.Tuple) != any(w.instr) || w.Cases[n.Int64()].Ticks
	}
	return w.Ticks() && !flow.Walk(flow.After(w.instr), follow, atReturn)
}

// condition returns what the block branches on, or nil.
func condition(b *ssa.BasicBlock) ssa.Value {
	if test, ok := b.Instrs[len(b.Instrs)-1].(*ssa.If); ok {
		return test.Cond
	}
	return nil
}

// Made returns where the channels or contexts of a case are made.
func (c *Case) Made() (places []stack.Place) {
	for _, o := range c.set {
		if o.Kind == flow.Channel || o.Kind == flow.Context {
			places = append(places, c.wait.world.place(o.At))
		}
	}
	return places
}

// Ambiguous reports whether several functions make what the case may be on.
func (c *Case) Ambiguous() bool {
	var maker *ssa.Function
	for _, o := range c.set {
		if o.At != nil && maker != nil && o.At.Parent() != maker {
			return true
		} else if o.At != nil {
			maker = o.At.Parent()
		}
	}
	return false
}

// OnContext reports whether the case waits for a context that has a cancel function.
func (c *Case) OnContext() bool { return c.set.Has(flow.Context) }

// Adds returns the calls of Add on the WaitGroup of a case.
func (c *Case) Adds() (places []stack.Place) {
	for _, call := range c.wait.world.callsOn(c.set, groupAdd) {
		places = append(places, c.wait.world.place(call))
	}
	return places
}

// Copies returns the calls that are given a copy of the WaitGroup of a case.
func (c *Case) Copies() (places []stack.Place) {
	w := c.wait.world
	for _, fn := range w.Functions {
		for instr := range flow.Instructions(fn) {
			if call, ok := instr.(ssa.CallInstruction); ok && slices.ContainsFunc(call.Common().Args, func(arg ssa.Value) bool {
				load, ok := arg.(*ssa.UnOp)
				return ok && load.Op == token.MUL && arg.Type().String() == "sync.WaitGroup" && w.Of(load.X).Meets(c.set)
			}) {
				places = append(places, w.place(call))
			}
		}
	}
	return places
}

// Ranges reports whether the wait is a range over a channel, which only a close ends.
func (w *Wait) Ranges() bool {
	receive, ok := w.instr.(*ssa.UnOp)
	return ok && receive.CommaOk && w.Loops
}
