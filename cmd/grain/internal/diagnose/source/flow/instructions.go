package flow

import (
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// The keys of nodes and origins that are no ssa.Value.
type (
	result struct { // of a function
		fn    *ssa.Function
		index int
	}
	part struct { // of a tuple
		tuple ssa.Value
		index int
	}
	made struct { // by a call that makes several things
		call ssa.Instruction
		kind Kind
	}
	condLock struct{ cond *Origin }
	elements string // of every slice, array and map with this type of element
	dynamic  string // type
)

// followed reports whether values of a type can be, or lead to, something that
// goroutines wait for. A struct needs no following, since its fields have cells.
func followed(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Chan, *types.Signature:
		return true
	case *types.Interface:
		return t != errorType
	case *types.Pointer:
		elem := Deref(Deref(u.Elem())) // a closure has a pointer to each variable
		_, deeper := elem.Underlying().(*types.Pointer)
		return isSync(elem) || !deeper && followed(elem)
	}
	return false
}

var errorType = types.Universe.Lookup("error").Type()

func isSync(t types.Type) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == "sync"
}

// Deref returns what a pointer type points to, or else t.
func Deref(t types.Type) types.Type {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return types.Unalias(p.Elem())
	}
	return types.Unalias(t)
}

func (g *Graph) include(fn *ssa.Function) {
	if g.included[fn] || len(fn.Blocks) == 0 {
		return
	}
	g.included[fn], g.Functions = true, append(g.Functions, fn)
	for _, b := range fn.Blocks {
		for _, instr := range b.Instrs {
			for _, operand := range instr.Operands(nil) {
				if global, ok := (*operand).(*ssa.Global); ok {
					g.node(global)
				}
			}
			g.effect(instr)
			if v, ok := instr.(ssa.Value); ok {
				g.define(v)
			}
		}
	}
	for _, inner := range fn.AnonFuncs {
		g.include(inner)
	}
}

// effect records where an instruction puts values.
func (g *Graph) effect(instr ssa.Instruction) {
	switch i := instr.(type) {
	case ssa.CallInstruction:
		g.call(i)
	case *ssa.Store:
		g.store(i.Val, i.Addr)
	case *ssa.Send:
		g.store(i.X, i.Chan)
	case *ssa.MapUpdate:
		for _, v := range []ssa.Value{i.Key, i.Value} {
			g.copy(v, g.elements(v.Type()).content)
		}
	case *ssa.Return:
		for index, v := range i.Results {
			g.copy(v, g.node(result{i.Parent(), index}))
		}
	case *ssa.MakeClosure:
		for index, v := range i.Bindings {
			g.copy(v, g.node(i.Fn.(*ssa.Function).FreeVars[index]))
		}
	case *ssa.Select:
		index := 2 // after the case that was taken, and its ok
		for _, s := range i.States {
			if s.Send != nil {
				g.store(s.Send, s.Chan)
			} else {
				g.load(s.Chan, g.node(part{i, index}))
				index++
			}
		}
	}
}

// define records where a value comes from.
func (g *Graph) define(v ssa.Value) {
	if !followed(valueType(v)) {
		return
	}
	n := g.target(v)
	switch v := v.(type) {
	case *ssa.Alloc:
		g.add(n, g.origin(v, Cell, v))
	case *ssa.MakeChan:
		g.add(n, g.origin(v, Channel, v))
	case *ssa.MakeClosure:
		g.add(n, g.function(v.Fn.(*ssa.Function)))
	case *ssa.Phi:
		for _, from := range v.Edges {
			g.copy(from, n)
		}
	case *ssa.ChangeType:
		g.copy(v.X, n)
	case *ssa.ChangeInterface:
		g.copy(v.X, n)
	case *ssa.TypeAssert:
		g.copy(v.X, n)
	case *ssa.MakeInterface:
		g.copy(v.X, n)
		if t := v.X.Type(); !isSync(Deref(t)) && g.prog.MethodSets.MethodSet(t).Len() > 0 {
			o := g.origin(dynamic(t.String()), Type, nil)
			o.typ = t
			g.add(n, o)
		}
	case *ssa.Extract:
		if next, ok := v.Tuple.(*ssa.Next); ok && !next.IsString {
			g.edge(g.elements(v.Type()).content, n)
		}
		g.edge(g.node(part{v.Tuple, v.Index}), n)
	case *ssa.UnOp:
		if v.Op == token.MUL || v.Op == token.ARROW {
			g.load(v.X, n)
		}
	case *ssa.FieldAddr:
		if t := Deref(v.X.Type()); t.String() == "sync.Cond" {
			g.watch(g.node(v.X), func(cond *Origin) { g.add(n, g.origin(condLock{cond}, Cell, nil)) })
		} else {
			g.add(n, g.field(t, v.Field))
		}
	case *ssa.Field:
		g.edge(g.field(v.X.Type(), v.Field).content, n)
	case *ssa.IndexAddr:
		g.add(n, g.elements(Deref(v.Type())))
	case *ssa.Index, *ssa.Lookup:
		g.edge(g.elements(valueType(v)).content, n)
	case *ssa.Convert, *ssa.MultiConvert:
		g.add(n, g.unknown)
	}
}

// valueType returns the type of v, or of its first part if that comes with an ok.
func valueType(v ssa.Value) types.Type {
	if tuple, ok := v.Type().(*types.Tuple); ok && tuple.Len() > 0 {
		return tuple.At(0).Type()
	}
	if _, ok := v.(*ssa.Range); ok {
		return types.Typ[types.Invalid] // its own type is not one of go/types
	}
	return v.Type()
}

func (g *Graph) target(v ssa.Value) *node {
	if _, ok := v.Type().(*types.Tuple); ok {
		return g.node(part{v, 0})
	}
	return g.node(v)
}

func (g *Graph) copy(v ssa.Value, to *node) {
	if followed(v.Type()) {
		g.edge(g.node(v), to)
	}
}

func (g *Graph) store(v, in ssa.Value) {
	if !followed(v.Type()) {
		return
	}
	g.watch(g.node(in), func(o *Origin) {
		if o.Kind == Unknown {
			g.copy(v, g.outside)
		} else {
			g.copy(v, o.content)
		}
	})
}

func (g *Graph) load(from ssa.Value, to *node) {
	g.watch(g.node(from), func(o *Origin) {
		if o.Kind == Unknown {
			g.add(to, o)
		} else {
			g.edge(o.content, to)
		}
	})
}

func (g *Graph) field(of types.Type, index int) *Origin {
	s, ok := of.Underlying().(*types.Struct)
	if !ok {
		return g.unknown // of a type parameter
	}
	v := s.Field(index).Origin()
	if o := g.origins[v]; o != nil {
		return o
	}
	o := g.origin(v, Cell, nil)
	o.Var, o.typ, o.Shared = v, of, true
	switch name := of.String(); {
	case name == "time.Timer":
		g.add(o.content, g.origin(Timer, Timer, nil))
	case name == "time.Ticker":
		g.add(o.content, g.origin(Ticker, Ticker, nil))
	case !g.hasSource(v.Pkg()):
		g.add(g.outside, o)
	}
	return o
}

func (g *Graph) elements(t types.Type) *Origin {
	o := g.origin(elements(types.Unalias(t).String()), Cell, nil)
	o.Shared = true
	return o
}
