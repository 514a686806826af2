package source

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// Lapses returns the paths on which those who were to end a case do not: they drop
// a cancel function, keep a slot, or return before they send, receive or call Done.
func (c *Case) Lapses() (lapses []Lapse) {
	w := c.wait.world
	if c.OnContext() {
		return w.lapses(func(cl *claim) bool {
			return cl.resource == Cancel && slices.ContainsFunc(c.set, func(o *flow.Origin) bool { return slices.Contains(cl.set, o.CancelOf()) })
		})
	}
	if c.Semaphore() {
		if lapses = w.lapses(func(cl *claim) bool {
			return cl.resource == Slot && cl.set.Meets(c.set) && len(cl.releases)+len(cl.defers) > 0
		}); len(lapses) > 0 {
			return lapses
		}
	}
	peers := c.Peers
	if c.wait.Ranges() {
		peers = slices.DeleteFunc(slices.Clone(peers), func(p Peer) bool { return p.Verb != Closes })
	}
	var done []*ssa.Function
	for _, p := range peers {
		if fn := p.instr.Parent(); !slices.Contains(done, fn) {
			done = append(done, fn)
			if l := c.skipping(p, peers); len(l.Exits) > 0 {
				lapses = append(lapses, l)
			}
		}
	}
	return lapses
}

// skipping returns the ways out of a peer's function that pass none of the peers.
func (c *Case) skipping(p Peer, peers []Peer) Lapse {
	w, fn := c.wait.world, p.instr.Parent()
	l := Lapse{At: p.At, Name: p.Name, Missing: p.statement()}
	if c.Semaphore() {
		l.Missing = "<-" + p.Name
	}
	start := flow.Entry(fn)
	for instr := range flow.Instructions(fn) { // nothing is owed before the waiter exists
		if call, ok := instr.(ssa.CallInstruction); ok && w.Spawns(call) && slices.Contains(w.Callees(call), c.wait.instr.Parent()) {
			start = flow.After(call)
		} else if !start.Begun && slices.ContainsFunc(c.set, func(o *flow.Origin) bool { return o.At == instr }) {
			start = flow.After(instr)
		}
	}
	for _, add := range w.callsOn(c.set, groupAdd) { // nor before it is counted
		if add.Parent() == fn && add != p.instr && flow.Precedes(add, p.instr) {
			start = flow.After(add)
		}
	}
	if waits := c.wait.instr; waits.Parent() == fn && !c.wait.Loops && flow.Precedes(waits, p.instr) {
		start = flow.After(waits) // it takes a token, and is to put it back
	}
	var own []ssa.Instruction
	for _, other := range peers {
		if other.instr.Parent() == fn {
			own = append(own, other.instr)
		}
	}
	var exits []*ssa.Return
	flow.Walk(start, nil, func(instr ssa.Instruction) flow.Step {
		if slices.Contains(own, instr) {
			return flow.Turn
		}
		// A loop that has no rounds skips its body too, and is no fault.
		if ret, ok := instr.(*ssa.Return); ok && (!flow.Repeats(p.instr) || ret.Pos().IsValid() && ret.Pos() < p.instr.Pos()) {
			exits = append(exits, ret)
		}
		return flow.Next
	})
	if slices.ContainsFunc(own, func(instr ssa.Instruction) bool {
		_, ok := instr.(*ssa.Defer)
		return ok && flow.Precedes(instr, start.Instruction)
	}) {
		return l
	}
	for _, ret := range exits {
		l.Exits = append(l.Exits, w.place(ret))
	}
	if p.Verb == Receives || p.Verb == Finishes || p.Verb == Sends {
		l.Exits = append(l.Exits, w.breaks(p)...)
	}
	slices.SortFunc(l.Exits, func(a, b stack.Place) int { return a.Line - b.Line })
	l.Exits = slices.Compact(l.Exits)
	if len(exits) > 0 && !start.Begun && (p.Verb == Finishes || p.Verb == Closes || c.Semaphore()) {
		l.Fix = w.deferFix(own, nil, l.Missing)
	}
	return l
}

// breaks returns the statements by which a receiver leaves its loop early, or a
// loop skips its send or its Done.
func (w *world) breaks(p Peer) (places []stack.Place) {
	body := loopBody(w.enclosing(p.instr.Pos()))
	if body == nil {
		return nil
	}
	ast.PreorderStack(body, nil, func(n ast.Node, outer []ast.Node) bool {
		early := false
		switch n := n.(type) {
		case *ast.FuncLit:
			return false
		case *ast.ReturnStmt:
			early = p.Verb == Receives || n.Pos() < p.instr.Pos()
		case *ast.BranchStmt:
			early = leaves(n, outer) && (p.Verb == Receives && n.Tok != token.CONTINUE || p.Verb != Receives && n.Pos() < p.instr.Pos())
		}
		if early {
			places = append(places, w.placeAt(n.Pos(), p.instr.Parent()))
		}
		return true
	})
	return places
}

func (p Peer) statement() string {
	switch p.Verb {
	case Sends:
		return "sending on " + p.Name
	case Receives:
		return "receiving from " + p.Name
	case Closes:
		return "close(" + p.Name + ")"
	case Finishes:
		return p.Name + ".Done()"
	case Signals:
		return "signalling " + p.Name
	}
	return p.Name + "()"
}

// Bare reports whether a panic in a call before the operation would skip it.
func (p Peer) Bare() bool {
	_, deferred := p.instr.(*ssa.Defer)
	return !deferred && flow.Walk(flow.Entry(p.instr.Parent()), nil, func(instr ssa.Instruction) flow.Step {
		if call, ok := instr.(*ssa.Call); ok && flow.Name(call) == "" && flow.Precedes(call, p.instr) {
			return flow.Halt // a function value may be anyone's
		}
		return flow.Next
	})
}

// Breaks returns the break statements that end a case of a select in a loop. They do nothing.
func (w *Wait) Breaks() (places []stack.Place) {
	choice, ok := innermost[*ast.SelectStmt](w.world.enclosing(w.instr.Pos()))
	if _, selects := w.instr.(*ssa.Select); !ok || !selects || !w.Loops {
		return nil
	}
	for _, clause := range choice.Body.List {
		if body := clause.(*ast.CommClause).Body; len(body) > 0 {
			if jump, ok := body[len(body)-1].(*ast.BranchStmt); ok && jump.Tok == token.BREAK && jump.Label == nil {
				places = append(places, w.world.placeAt(jump.Pos(), w.instr.Parent()))
			}
		}
	}
	return places
}

// Stops returns the calls of Stop on the timer or ticker of a case: on the same
// field, or else in the same function.
func (c *Case) Stops() (places []stack.Place) {
	w, owner := c.wait.world, fieldOf(c.operand)
	if owner == nil {
		return nil
	}
	for _, call := range w.callsOf("(*time.Ticker).Stop", "(*time.Timer).Stop") {
		timer := flow.Args(call)[0]
		a, b := fieldOf(timer), fieldOf(owner.X)
		if a != nil && b != nil && a.Field == b.Field && types.Identical(a.X.Type(), b.X.Type()) ||
			a == nil && b == nil && types.Identical(timer.Type(), owner.X.Type()) && outermost(call.Parent()) == outermost(owner.Parent()) {
			places = append(places, w.place(call))
		}
	}
	return places
}

// fieldOf returns the field that a value is loaded from, or nil.
func fieldOf(v ssa.Value) (field *ssa.FieldAddr) {
	if load, ok := v.(*ssa.UnOp); ok {
		field, _ = load.X.(*ssa.FieldAddr)
	}
	return field
}

func outermost(fn *ssa.Function) *ssa.Function {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	return fn
}
