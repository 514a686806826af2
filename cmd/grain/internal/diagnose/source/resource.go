package source

import (
	"go/ast"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
)

// A closer is a type whose values must be closed.
type closer struct {
	resource Resource
	methods  []string // that close it
	release  string   // after its name
}

var closers = map[string]closer{
	"*database/sql.Tx":        {Database, []string{"Commit", "Rollback"}, ".Rollback()"},
	"*database/sql.Rows":      {Database, []string{"Close"}, ".Close()"},
	"*database/sql.Conn":      {Database, []string{"Close"}, ".Close()"},
	"*database/sql.Row":       {Database, []string{"Scan"}, ".Scan(…)"},
	"*net/http.Response":      {Body, []string{"Close"}, ".Body.Close()"},
	"context.CancelFunc":      {Cancel, nil, "()"},
	"context.CancelCauseFunc": {Cancel, nil, "(nil)"},
}

// claimsOf returns the resources but locks that a function takes.
func (w *world) claimsOf(fn *ssa.Function) []*claim {
	claims, ok := w.claims[fn]
	if ok {
		return claims
	}
	w.claims[fn] = nil // for a recursion
	for instr := range flow.Instructions(fn) {
		for _, u := range usesOf(instr) {
			if u.verb == Sends && w.isSemaphore(u.channel) {
				claims = append(claims, w.slot(u))
			}
		}
		call, ok := instr.(*ssa.Call)
		if !ok || strings.HasPrefix(flow.Name(call), "(*database/sql.Tx).") || strings.HasPrefix(flow.Name(call), "(*database/sql.Conn).") {
			continue // those have their connection already
		}
		if strings.HasPrefix(flow.Name(call), "iter.Pull") {
			claims = append(claims, w.closing(call, 1, closer{Iterator, nil, "()"}))
		}
		results := call.Call.Signature().Results()
		for i := range results.Len() {
			if kind, ok := closers[results.At(i).Type().String()]; ok && w.makes(call, kind.resource) {
				claims = append(claims, w.closing(call, i, kind))
			}
		}
	}
	w.claims[fn] = claims
	return claims
}

// makes reports whether a call returns a new resource, not one that is kept elsewhere.
func (w *world) makes(call *ssa.Call, r Resource) bool {
	if callee := call.Call.StaticCallee(); callee != nil && len(callee.Blocks) == 0 {
		return !strings.HasPrefix(flow.Name(call), "(*net/http/httptest.")
	}
	return len(w.Callees(call)) == 0 || slices.ContainsFunc(w.Callees(call), func(fn *ssa.Function) bool {
		return slices.ContainsFunc(w.claimsOf(fn), func(c *claim) bool { return c.resource == r })
	})
}

func (w *world) closing(call *ssa.Call, index int, kind closer) *claim {
	var value ssa.Value = call
	if call.Call.Signature().Results().Len() > 1 {
		value = nil // unless it is used
		for _, instr := range *call.Referrers() {
			if part, ok := instr.(*ssa.Extract); ok && part.Index == index {
				value = part
			}
		}
	}
	c := &claim{resource: kind.resource, at: call, name: w.resultName(call, index), set: w.Result(call, index)}
	c.release = c.name + kind.release
	if c.name == "" {
		c.release = [...]string{Database: "rows", Body: "resp", Cancel: "cancel", Iterator: "stop"}[kind.resource] + kind.release
	}
	t := &tracker{world: w, kind: kind, seen: map[ssa.Value]bool{}, ends: map[ssa.Instruction]bool{}}
	t.follow(value)
	return c.trace(func(instr ssa.Instruction) bool { return t.ends[instr] }, func(from, to *ssa.BasicBlock) bool {
		next, ok := condition(from).(*ssa.Call) // rows close themselves after the last
		return ok && flow.Name(next) == "(*database/sql.Rows).Next" && t.seen[next.Call.Args[0]] && to == from.Succs[1]
	})
}

// resultName returns the variable that gets a result of a call, or "".
func (w *world) resultName(call *ssa.Call, index int) string {
	if assign := w.assignment(call); assign != nil && index < len(assign.Lhs) && types.ExprString(assign.Lhs[index]) != "_" {
		return types.ExprString(assign.Lhs[index])
	}
	return ""
}

// assignment returns the statement whose whole right side is the call, or nil.
func (w *world) assignment(call ssa.Instruction) *ast.AssignStmt {
	assign, ok := innermost[*ast.AssignStmt](w.enclosing(call.Pos()))
	if !ok || len(assign.Rhs) != 1 {
		return nil
	}
	if right, ok := assign.Rhs[0].(*ast.CallExpr); !ok || right.Lparen != call.Pos() {
		return nil
	}
	return assign
}

// A tracker finds the instructions that close a value, or that hand it to
// someone who may.
type tracker struct {
	*world
	kind closer
	seen map[ssa.Value]bool
	ends map[ssa.Instruction]bool
}

// follow reports whether anything closes the value or hands it on.
func (t *tracker) follow(v ssa.Value) (ended bool) {
	if v == nil || t.seen[v] || v.Referrers() == nil {
		return false
	}
	t.seen[v] = true
	for _, instr := range *v.Referrers() {
		if t.ending(v, instr) {
			t.ends[instr] = true
			ended = true
		} else if next, ok := t.carrier(v, instr); ok {
			ended = t.follow(next) || ended
		}
	}
	return ended
}

// carrier returns the value in which an instruction passes v on within its function.
func (t *tracker) carrier(v ssa.Value, instr ssa.Instruction) (ssa.Value, bool) {
	switch i := instr.(type) {
	case *ssa.Phi, *ssa.MakeInterface, *ssa.ChangeInterface, *ssa.ChangeType, *ssa.TypeAssert:
		return i.(ssa.Value), true
	case *ssa.UnOp:
		return i, i.Op == token.MUL
	case *ssa.FieldAddr:
		return i, i.Type().String() == "*io.ReadCloser"
	case *ssa.Store:
		return i.Addr, i.Val == v
	}
	return nil, false
}

func (t *tracker) ending(v ssa.Value, instr ssa.Instruction) bool {
	switch i := instr.(type) {
	case *ssa.Return, *ssa.Send, *ssa.Select, *ssa.MapUpdate:
		return true
	case *ssa.Store:
		_, local := i.Addr.(*ssa.Alloc)
		return i.Val == v && !local
	case *ssa.MakeClosure:
		fn := i.Fn.(*ssa.Function)
		return t.follow(fn.FreeVars[slices.Index(i.Bindings, v)])
	case ssa.CallInstruction:
		name, at := flow.Name(i), slices.Index(flow.Args(i), v)
		callee := i.Common().StaticCallee()
		switch {
		case at < 0:
			return true // it is what is called
		case callee != nil && len(callee.Blocks) > 0:
			return t.seen[callee.Params[at]] || t.follow(callee.Params[at])
		case at == 0 && strings.HasPrefix(name, "("):
			return slices.Contains(t.kind.methods, strings.TrimPrefix(path.Ext(name), "."))
		}
		// A body that is read to its end frees its connection. These may stop short of that.
		return !slices.ContainsFunc([]string{"encoding/", "bufio.", "io.LimitReader", "io.ReadFull", "io.CopyN"}, func(p string) bool { return strings.HasPrefix(name, p) })
	}
	return false
}

// Lapses returns the paths of the user's code that keep a resource other than a lock.
func (p *Program) Lapses(r Resource) []Lapse {
	return p.typed().lapses(func(c *claim) bool { return c.resource == r })
}

func (w *world) lapses(keep func(*claim) bool) (lapses []Lapse) {
	if w == nil {
		return nil
	}
	for _, fn := range w.Functions {
		if f := w.files[w.lineAt(fn.Pos()).File]; f == nil || !f.users {
			continue
		}
		for _, c := range w.claimsOf(fn) {
			if keep(c) && c.lapses() && (!isMain(fn) || c.region[c.at] || c.resource == Cancel) {
				lapses = append(lapses, w.lapse(c))
			}
		}
	}
	return lapses
}

// isSemaphore reports whether a channel has a buffer and only counts: nobody uses
// what is received, and a function that sends also has it received.
func (w *world) isSemaphore(channel ssa.Value) bool {
	set := w.Of(channel)
	if len(set) != 1 || set[0].Kind != flow.Channel {
		return false
	}
	known, ok := w.semaphores[set[0]]
	if ok {
		return known
	}
	size, fixed := set[0].At.(*ssa.MakeChan).Size.(*ssa.Const)
	var sends, receives []ssa.Instruction
	counts := !fixed || size.Int64() > 0
	for _, u := range w.uses {
		if !w.Of(u.channel).Meets(set) {
			continue
		}
		if receive, ok := u.instr.(*ssa.UnOp); u.verb == Receives {
			receives = append(receives, u.instr)
			choice, selects := u.instr.(*ssa.Select) // to give a slot back is no wait
			counts = counts && (!selects || !choice.Blocking) && (!ok || !slices.ContainsFunc(*receive.Referrers(), func(i ssa.Instruction) bool { _, debug := i.(*ssa.DebugRef); return !debug }))
		} else if u.verb == Sends {
			sends = append(sends, u.instr)
		}
	}
	back := w.Search(receives, nil, true)
	w.semaphores[set[0]] = counts && slices.ContainsFunc(w.Always(sends), func(send ssa.Instruction) bool { return back.From(flow.After(send)) })
	return w.semaphores[set[0]]
}

func (w *world) slot(u use) *claim {
	c := &claim{resource: Slot, at: u.instr, name: w.operand(u.pos), set: w.Of(u.channel)}
	c.release = "<-" + c.name
	var receives []ssa.Instruction
	for _, other := range w.uses {
		if other.verb == Receives && w.Of(other.channel).Meets(c.set) {
			receives = append(receives, other.instr)
		}
	}
	return c.trace(w.Search(receives, nil, true).Hits, nil)
}

// Semaphore reports whether the case waits for a slot of a channel that serves as a semaphore.
func (c *Case) Semaphore() bool { return c.Verb == Sends && c.wait.world.isSemaphore(c.operand) }

// Slot returns the goroutine's hold on a slot of the case's semaphore, or nil.
func (g *Goroutine) Slot(c *Case) *Hold {
	return g.hold(func(h Hold) bool { return h.claim.resource == Slot && h.claim.set.Meets(c.set) && !h.Again })
}
