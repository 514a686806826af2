package source

import (
	"go/ast"
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Resource is something that a function takes, and must give back.
type Resource uint8

// The resources.
const (
	Lock     Resource = iota
	Slot              // of a channel that serves as a semaphore
	Database          // a connection, which a transaction or rows have
	Body              // of an HTTP response
	Cancel            // the function that ends a context
	Iterator          // the function that stops one of iter.Pull
)

// A claim is one taking of a resource, and the part of its function that has it.
type claim struct {
	resource Resource
	at       ssa.Instruction
	name     string
	release  string // the statement that gives it back

	set   flow.Set // of a lock, a semaphore or a cancel function
	route route
	read  bool // it is a read lock

	region   map[ssa.Instruction]bool // that can run while it is held
	releases []ssa.Instruction        // that end the region
	defers   []*ssa.Defer             // that give it back
	exits    []*ssa.Return            // that keep it
}

// trace finds the region of a claim. It leaves out the paths on which taking it
// has failed, and those for which gone reports true.
func (c *claim) trace(releases func(ssa.Instruction) bool, gone func(from, to *ssa.BasicBlock) bool) *claim {
	for instr := range flow.Instructions(c.at.Parent()) {
		if d, ok := instr.(*ssa.Defer); ok && releases(d) {
			c.defers = append(c.defers, d)
		}
	}
	c.region = map[ssa.Instruction]bool{}
	follow := func(from, to *ssa.BasicBlock) bool {
		return !failed(c.at, from, to) && (gone == nil || !gone(from, to))
	}
	flow.Walk(flow.After(c.at), follow, func(instr ssa.Instruction) flow.Step {
		c.region[instr] = true
		switch instr := instr.(type) {
		case *ssa.Defer:
			return flow.Next
		case *ssa.RunDefers:
			if slices.ContainsFunc(c.defers, func(d *ssa.Defer) bool { return flow.Leads(d, instr, nil) }) {
				return flow.Turn
			}
		}
		if instr != c.at && releases(instr) {
			c.releases = append(c.releases, instr)
			return flow.Turn
		}
		if ret, ok := instr.(*ssa.Return); ok {
			c.exits = append(c.exits, ret)
		}
		return flow.Next
	})
	return c
}

// failed reports whether an edge is taken only when an instruction has not got
// its resource: its error is not nil, TryLock says no, or a select takes another case.
func failed(at ssa.Instruction, from, to *ssa.BasicBlock) bool {
	cond := condition(from)
	if cond == nil {
		return false
	}
	taken := to == from.Succs[0]
	if any(cond) == any(at) {
		return !taken
	}
	test, ok := cond.(*ssa.BinOp)
	if !ok {
		return false
	}
	value, _ := test.Y.(*ssa.Const)
	source := latest(test.X)
	if part, ok := source.(*ssa.Extract); ok {
		source = part.Tuple
	}
	if value == nil || any(source) != any(at) {
		return false
	}
	equal := taken == (test.Op == token.EQL)
	if choice, ok := at.(*ssa.Select); ok {
		return value.Value != nil && equal != (choice.States[min(int(value.Int64()), len(choice.States)-1)].Send != nil)
	}
	return value.IsNil() && equal != (test.X.Type().String() == "error")
}

// latest returns what a load reads, if that was stored earlier in its block.
func latest(v ssa.Value) ssa.Value {
	load, ok := v.(*ssa.UnOp)
	if !ok || load.Op != token.MUL {
		return v
	}
	for _, instr := range load.Block().Instrs {
		if store, ok := instr.(*ssa.Store); ok && store.Addr == load.X {
			v = store.Val
		} else if instr == load {
			break
		}
	}
	return v
}

// covers reports whether a frame may have the resource.
func (c *claim) covers(f frame) bool {
	if f.deferred != nil && slices.ContainsFunc(c.defers, func(d *ssa.Defer) bool { return flow.Leads(f.deferred, d, nil) }) {
		return false // a later defer statement runs earlier
	}
	return slices.ContainsFunc(f.points, func(p flow.Point) bool { return c.region[p.Instruction] })
}

// surely reports whether a frame has the resource on every path to where it is.
func (c *claim) surely(f frame) bool {
	return !slices.ContainsFunc(f.points, func(p flow.Point) bool {
		at := p.Instruction
		return !flow.Precedes(c.at, at) || slices.ContainsFunc(c.releases, func(r ssa.Instruction) bool { return r == at || flow.Leads(r, at, c.at) })
	})
}

// A Lapse is a path that leaves something undone.
type Lapse struct {
	At      stack.Place // what was taken or begun
	Name    string
	Missing string        // the statement that the path lacks, such as "s.mu.Unlock()"
	Exits   []stack.Place // the returns or jumps that skip it; none if no path has it
	Fix     *Fix
}

func (w *world) lapse(c *claim) Lapse {
	l := Lapse{At: w.place(c.at), Name: c.name, Missing: c.release, Fix: w.releaseFix(c)}
	if len(c.releases)+len(c.defers) == 0 {
		return l
	}
	jumps := w.jumps(c)
	for _, ret := range c.exits {
		if len(jumps) == 0 || w.pos(ret) < loopBody(w.enclosing(c.at.Pos())).End() {
			l.Exits = append(l.Exits, w.place(ret))
		}
	}
	for _, jump := range jumps {
		l.Exits = append(l.Exits, w.placeAt(jump.Pos(), c.at.Parent()))
	}
	slices.SortFunc(l.Exits, func(a, b stack.Place) int { return a.Line - b.Line })
	return l
}

// lapses reports whether a path returns, or comes round to take the resource
// again, without having given it back.
func (c *claim) lapses() bool { return len(c.exits) > 0 || c.region[c.at] && len(c.defers) == 0 }

// jumps returns the continue and break statements that leave a claim's loop
// between the claim and its release.
func (w *world) jumps(c *claim) (jumps []*ast.BranchStmt) {
	body := loopBody(w.enclosing(c.at.Pos()))
	if body == nil || !c.lapses() {
		return nil
	}
	var last token.Pos
	for _, r := range c.releases {
		last = max(last, r.Pos())
	}
	ast.PreorderStack(body, nil, func(n ast.Node, outer []ast.Node) bool {
		if jump, ok := n.(*ast.BranchStmt); ok && c.at.Pos() < jump.Pos() && jump.Pos() < last && leaves(jump, outer) {
			block := outer[len(outer)-1]
			if !slices.ContainsFunc(c.releases, func(r ssa.Instruction) bool { return block.Pos() < r.Pos() && r.Pos() < jump.Pos() }) {
				jumps = append(jumps, jump)
			}
		}
		_, closure := n.(*ast.FuncLit)
		return !closure
	})
	return jumps
}

// leaves reports whether a jump goes out of all the statements around it.
func leaves(jump *ast.BranchStmt, outer []ast.Node) bool {
	return jump.Label != nil || !slices.ContainsFunc(outer, func(n ast.Node) bool {
		switch n.(type) {
		case *ast.ForStmt, *ast.RangeStmt:
			return true
		case *ast.SwitchStmt, *ast.TypeSwitchStmt, *ast.SelectStmt:
			return jump.Tok != token.CONTINUE
		}
		return false
	})
}

// loopBody returns the body of the innermost loop of a path, within its function, or nil.
func loopBody(path []ast.Node) *ast.BlockStmt {
	for _, n := range path {
		switch n := n.(type) {
		case *ast.ForStmt:
			return n.Body
		case *ast.RangeStmt:
			return n.Body
		case *ast.FuncLit:
			return nil
		}
	}
	return nil
}

// A Hold is a resource that a goroutine may have.
type Hold struct {
	Name string
	At   stack.Place // where it was taken
	Read bool        // it is a read lock
	// Again says that the goroutine has come round a loop to the same line, and
	// Deferred that only a deferred call gives it back.
	Again, Deferred bool

	claim *claim
	frame int
}

func (g *Goroutine) findHolds() (holds []Hold) {
	w := g.world
	for i, f := range slices.Backward(g.frames) {
		fn := f.points[0].Parent()
		for _, free := range w.locks(fn).frees { // of a caller's lock
			if _, deferred := free.at.(*ssa.Defer); !deferred && len(f.points) == 1 && free.at != f.points[0].Instruction && flow.Precedes(free.at, f.points[0].Instruction) {
				holds = slices.DeleteFunc(holds, func(h Hold) bool { return h.claim.set.Meets(free.set) })
			}
		}
		for _, c := range slices.Concat(w.locks(fn).claims, w.claimsOf(fn)) {
			// One that runs at the line may just have got it.
			if c.covers(f) || i == 0 && g.running && slices.ContainsFunc(f.points, func(p flow.Point) bool { return p.Instruction == c.at }) {
				holds = append(holds, Hold{c.name, w.place(c.at), c.read, c.at == f.points[0].Instruction, len(c.releases) == 0 && len(c.defers) > 0, c, i})
			}
		}
		if call, ok := f.points[0].Instruction.(*ssa.Call); ok && flow.Name(call) == onceDo && (i > 0 || g.Wait == nil) {
			once := call.Call.Args[0]
			c := &claim{at: call, set: w.Of(once), route: routeOf(once)}
			holds = append(holds, Hold{Name: w.operand(call.Pos()), At: w.place(call), claim: c, frame: i})
		}
	}
	if g.Wait != nil && g.Wait.Does(Listens) { // it has given up the lock of the sync.Cond
		locks := w.LockOf(g.Wait.Cases[0].operand)
		for i, h := range slices.Backward(holds) {
			if h.claim.resource == Lock && (h.claim.set.Meets(locks) || !locks.Known() || locks.Has(flow.Type) || !h.claim.set.Known()) {
				return slices.Delete(holds, i, i+1)
			}
		}
	}
	return holds
}

// Has returns the innermost resource of a kind that the goroutine may have, or nil.
func (g *Goroutine) Has(r Resource) *Hold {
	return g.hold(func(h Hold) bool { return h.claim.resource == r })
}

func (g *Goroutine) hold(is func(Hold) bool) *Hold {
	for i, h := range slices.Backward(g.holds) {
		if is(h) {
			return &g.holds[i]
		}
	}
	return nil
}

// Lapse returns the path on which the resource is kept, if its function has one.
func (h *Hold) Lapse(g *Goroutine) *Lapse {
	if !h.claim.lapses() {
		return nil
	}
	l := g.world.lapse(h.claim)
	return &l
}
