package source

import (
	"go/token"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
)

// A route is how a function comes by a value: from a root, through fields and
// pointers. The flow of values says which may be the same, and equal routes which are.
type route struct {
	root  ssa.Value
	steps string
}

func routeOf(v ssa.Value) route {
	switch v := v.(type) {
	case *ssa.FieldAddr:
		return routeOf(v.X).then("." + strconv.Itoa(v.Field))
	case *ssa.Field:
		return routeOf(v.X).then("." + strconv.Itoa(v.Field))
	case *ssa.MakeInterface:
		return routeOf(v.X)
	case *ssa.ChangeType:
		return routeOf(v.X)
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return routeOf(v.X).then("*")
		}
	}
	return route{root: v}
}

// then adds steps. A variable that is set only once stands for its value.
func (r route) then(steps string) route {
	r.steps += steps
	variable, ok := r.root.(*ssa.Alloc)
	if rest, loads := strings.CutPrefix(r.steps, "*"); ok && loads {
		var stores []*ssa.Store
		for _, instr := range *variable.Referrers() {
			if store, ok := instr.(*ssa.Store); ok && store.Addr == variable {
				stores = append(stores, store)
			}
		}
		if len(stores) == 1 {
			if _, loaded := stores[0].Val.(*ssa.UnOp); !loaded {
				return routeOf(stores[0].Val).then(rest)
			}
		}
	}
	return r
}

// from returns the route as the function that makes a call has it, or the zero route.
func (r route) from(call ssa.CallInstruction) route {
	switch root := r.root.(type) {
	case *ssa.Global:
		return r
	case *ssa.Parameter:
		args, callee := flow.Args(call), call.Common().StaticCallee()
		if i := slices.Index(root.Parent().Params, root); len(args) == len(root.Parent().Params) && (callee == nil || len(callee.Blocks) > 0) {
			return routeOf(args[i]).then(r.steps)
		}
	case *ssa.FreeVar:
		for instr := range flow.Instructions(call.Parent()) {
			if closure, ok := instr.(*ssa.MakeClosure); ok && closure.Fn == root.Parent() {
				return routeOf(closure.Bindings[slices.Index(root.Parent().FreeVars, root)]).then(r.steps)
			}
		}
	}
	return route{}
}

// lift returns a route of the frame's callee as the frame has it, or the zero
// route if the calls of its line do not agree.
func (f frame) lift(r route) (lifted route) {
	if f.deferred != nil {
		return r.from(f.deferred)
	}
	for i, p := range f.points {
		call, ok := p.Instruction.(ssa.CallInstruction)
		if _, global := r.root.(*ssa.Global); global {
			return r
		} else if !ok || i > 0 && r.from(call) != lifted {
			return route{}
		}
		lifted = r.from(call)
	}
	return lifted
}
