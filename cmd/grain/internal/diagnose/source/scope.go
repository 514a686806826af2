package source

import (
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
)

// A Scope says how long the program keeps what a goroutine waits on. When main
// returns, nothing can wake an idle worker either, and only this tells it from a leak.
type Scope uint8

// The scopes.
const (
	Dropped Scope = iota // the program ran on without it
	Stored               // it is one of many that main or a global may keep in a container
	Lasting              // main or a global has it to the end
)

// Witness is what the evidence adds to the question of a Scope.
type Witness struct {
	Main     *Goroutine // or nil
	ByMain   bool       // the main goroutine started those that wait
	Several  bool       // more than one waits
	NoGlobal bool       // the runtime has found that no global leads to it
}

// Scope returns the longest scope of the wait's cases.
func (w *Wait) Scope(seen Witness) (scope Scope) {
	var kept, globals []ssa.Value
	for _, fn := range w.world.Functions {
		lasts := w.world.lasts(fn, seen, 0)
		for instr := range flow.Instructions(fn) {
			if v, ok := instr.(ssa.Value); ok && lasts {
				kept = append(kept, v)
			}
			if store, ok := instr.(*ssa.Store); ok && !seen.NoGlobal {
				if global, ok := routeOf(store.Addr).root.(*ssa.Global); ok {
					globals = append(globals, global)
				}
			}
		}
	}
	byMain, byGlobal := w.world.Grips(kept), w.world.Grips(globals)
	for _, c := range w.Cases {
		for _, o := range c.set {
			many := seen.Several && (o.At == nil || w.world.repeated(o.At, seen, map[*ssa.Function]bool{}))
			switch {
			case o.Kind == flow.Context:
				o = o.CancelOf()
			case o.Kind == flow.Unknown && len(w.Cases) == 1:
				return Stored // for all that is known
			case o.Kind != flow.Channel && o.Kind != flow.Cell:
				continue
			}
			switch grip := max(byMain[o], byGlobal[o]); {
			case many && (grip == flow.Many || o.Escapes):
				scope = max(scope, Stored)
			case byGlobal[o] != flow.None, grip != flow.None && (!many || o.At == nil):
				scope = Lasting
			}
		}
	}
	return scope
}

// lasts reports whether the program ends when a function returns, or before.
func (w *world) lasts(fn *ssa.Function, seen Witness, depth int) bool {
	const deepest = 6
	if isMain(fn) || seen.Main != nil && seen.Main.in(fn) || seen.ByMain && w.IsEntry(fn) && len(w.Callers(fn)) == 0 {
		return true
	}
	return depth < deepest && slices.ContainsFunc(w.Callers(fn), func(call ssa.CallInstruction) bool {
		return !w.Spawns(call) && w.lasts(call.Parent(), seen, depth+1) && !flow.Walk(flow.After(call), nil, func(instr ssa.Instruction) flow.Step {
			next, ok := instr.(*ssa.Call)
			if len(usesOf(instr)) > 0 || ok && (len(w.Callees(next)) > 0 || pauses(flow.Name(next))) {
				return flow.Halt
			}
			return flow.Next
		})
	})
}

func pauses(function string) bool {
	return function == "time.Sleep" || strings.HasSuffix(function, ".Wait") || strings.Contains(function, "Serve")
}

// repeated reports whether an instruction can run any number of times.
func (w *world) repeated(instr ssa.Instruction, seen Witness, visited map[*ssa.Function]bool) bool {
	fn := instr.Parent()
	if flow.Repeats(instr) || w.IsEntry(fn) && !seen.ByMain {
		return true
	}
	if visited[fn] {
		return false
	}
	visited[fn] = true
	return slices.ContainsFunc(w.Callers(fn), func(call ssa.CallInstruction) bool {
		return flow.Name(call) != onceDo && w.repeated(call, seen, visited)
	})
}

// FedByMain reports whether main or a test could end the wait itself, with no
// other goroutine between.
func (w *Wait) FedByMain() bool {
	var peers []ssa.Instruction
	for _, c := range w.Cases {
		for _, p := range c.Peers {
			peers = append(peers, p.instr)
		}
	}
	search := w.world.Search(peers, nil, false)
	return slices.ContainsFunc(w.world.Functions, func(fn *ssa.Function) bool {
		return search.Within(fn) && (isMain(fn) || w.world.isTestFunc(fn) || w.world.IsEntry(fn))
	})
}

// MadeByMain reports whether the body of main or of a test makes a channel of the wait.
func (w *Wait) MadeByMain() bool {
	return w.any(func(c *Case) bool {
		return slices.ContainsFunc(c.set, func(o *flow.Origin) bool {
			return o.At != nil && (isMain(o.At.Parent()) || w.world.isTestFunc(o.At.Parent()))
		})
	})
}

func (w *world) isTestFunc(fn *ssa.Function) bool {
	return fn.Parent() == nil && token.IsExported(fn.Name()) && fn.Signature.Recv() == nil && len(w.Callers(fn)) == 0 && isTest(w.lineAt(fn.Pos()).File)
}
