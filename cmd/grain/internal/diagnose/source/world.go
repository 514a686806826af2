package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
	"golang.org/x/tools/go/ssa"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source/flow"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A world is the code whose functions are analysed: the user's module, and the
// dependencies that are on a stack.
type world struct {
	*flow.Graph
	program   *Program
	positions *token.FileSet
	files     map[string]*typedFile // by path
	lines     map[stack.Place][]ssa.Instruction
	calls     map[string][]ssa.CallInstruction // by flow.Name
	uses      []use                            // of channels

	waits   map[ssa.Instruction]*Wait
	locking map[*ssa.Function]*locking
	claims  map[*ssa.Function][]*claim // of all but locks

	semaphores map[*flow.Origin]bool
}

type typedFile struct {
	*ast.File
	info  *types.Info
	users bool
}

func newWorld(p *Program, positions *token.FileSet, units []*unit) (w *world, err error) {
	defer func() { // package ssa expects code that compiles
		if fault := recover(); fault != nil {
			w, err = nil, fmt.Errorf("it does not compile (%.80v)", fault)
		}
	}()
	w = &world{
		program: p, positions: positions, files: map[string]*typedFile{}, lines: map[stack.Place][]ssa.Instruction{},
		calls: map[string][]ssa.CallInstruction{}, waits: map[ssa.Instruction]*Wait{},
		locking: map[*ssa.Function]*locking{}, claims: map[*ssa.Function][]*claim{}, semaphores: map[*flow.Origin]bool{},
	}
	prog := ssa.NewProgram(positions, ssa.GlobalDebug|ssa.BareInits)
	var functions []*ssa.Function
	for _, u := range units {
		pkg := prog.CreatePackage(u.Types, u.Syntax, u.TypesInfo, true)
		if !u.bodies {
			continue
		}
		pkg.Build()
		functions = append(functions, pkg.Func("init"))
		for _, f := range u.Syntax {
			w.files[positions.File(f.FileStart).Name()] = &typedFile{f, u.TypesInfo, u.Module == nil || u.Module.Main}
			for _, decl := range f.Decls {
				if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body != nil && fn.Name.Name != "_" {
					functions = append(functions, prog.FuncValue(u.TypesInfo.Defs[fn.Name].(*types.Func)))
				}
			}
		}
	}
	w.Graph = flow.New(prog, functions, w.entries(units))
	for _, fn := range w.Functions {
		w.index(fn)
	}
	return w, nil
}

// entries tells which functions code without source can call by name. Where the
// whole program is at hand, there are none.
func (w *world) entries(units []*unit) func(*ssa.Function) bool {
	whole, open, broken := false, map[*types.Package]bool{}, map[*types.Package]bool{}
	for _, u := range units {
		whole = whole || u.bodies && (u.Name == "main" || u.ForTest != "")
		broken[u.Types] = u.broken
		for _, imported := range u.Types.Imports() {
			open[imported] = open[imported] || !u.bodies || u.broken
		}
	}
	for _, f := range w.program.files {
		whole = whole && (!f.users || len(f.sightings) == 0 || !f.misfit && w.files[f.path] != nil)
	}
	return func(fn *ssa.Function) bool {
		isTest := isTest(w.positions.Position(fn.Pos()).Filename)
		return fn.Object() != nil && (broken[fn.Pkg.Pkg] || fn.Object().Exported() && !isTest && (!whole || open[fn.Pkg.Pkg]))
	}
}

func (w *world) index(fn *ssa.Function) {
	note := func(pos token.Pos, instr ssa.Instruction) {
		if line := w.lineAt(pos); pos.IsValid() {
			w.lines[line] = append(w.lines[line], instr)
		}
	}
	for _, b := range fn.Blocks {
		for _, instr := range b.Instrs {
			note(w.pos(instr), instr)
			w.uses = append(w.uses, usesOf(instr)...)
			if call, ok := instr.(ssa.CallInstruction); ok {
				name := flow.Name(call)
				w.calls[name] = append(w.calls[name], call)
			}
		}
	}
	if fn.Syntax() != nil {
		note(fn.Syntax().Pos(), fn.Blocks[0].Instrs[0])
	}
}

// pos returns where an instruction is. The end of a function has no position of its own.
func (w *world) pos(instr ssa.Instruction) token.Pos {
	last := instr.Block().Instrs[len(instr.Block().Instrs)-1]
	switch instr.(type) {
	case *ssa.Return, *ssa.RunDefers:
		if syntax := instr.Parent().Syntax(); !last.Pos().IsValid() && syntax != nil && instr.Block() != instr.Parent().Recover {
			return syntax.End() - 1
		}
		return last.Pos()
	}
	return instr.Pos()
}

func (w *world) lineAt(pos token.Pos) stack.Place {
	at := w.positions.PositionFor(pos, false)
	return stack.Place{File: at.Filename, Line: at.Line}
}

// placeAt returns a position in a function, which it names as a stack would.
func (w *world) placeAt(pos token.Pos, fn *ssa.Function) stack.Place {
	at := w.lineAt(pos)
	name := strings.Replace(fn.Name(), "$", ".func", 1)
	fn = outermost(fn)
	if receiver := fn.Signature.Recv(); receiver != nil {
		typ := types.TypeString(receiver.Type(), func(*types.Package) string { return "" })
		if typ, _, _ = strings.Cut(typ, "["); strings.HasPrefix(typ, "*") {
			typ = "(" + typ + ")"
		}
		name = typ + "." + name
	}
	at.Function = strings.ReplaceAll(name, "$", ".")
	switch {
	case fn.Pkg == nil:
	case fn.Pkg.Pkg.Name() == "main":
		at.Function = "main." + at.Function
	default:
		at.Function = fn.Pkg.Pkg.Path() + "." + at.Function
	}
	return at
}

func (w *world) place(instr ssa.Instruction) stack.Place {
	return w.placeAt(w.pos(instr), instr.Parent())
}

// enclosing returns the syntax around a position, from the innermost node out.
func (w *world) enclosing(pos token.Pos) []ast.Node {
	f := w.files[w.lineAt(pos).File]
	if f == nil {
		return nil
	}
	path, _ := astutil.PathEnclosingInterval(f.File, pos, pos+1)
	return path
}

// innermost returns the first node of a path that has the type N.
func innermost[N ast.Node](path []ast.Node) (n N, ok bool) {
	for _, node := range path {
		if n, ok = node.(N); ok {
			break
		}
	}
	return n, ok
}

// operand returns what the operation at a position works on, as the source has
// it: the channel, the receiver of the method, or the function that is called.
func (w *world) operand(pos token.Pos) string {
	for _, node := range w.enclosing(pos) {
		switch n := node.(type) {
		case *ast.SendStmt:
			return types.ExprString(n.Chan)
		case *ast.RangeStmt:
			return types.ExprString(n.X)
		case *ast.UnaryExpr:
			return types.ExprString(n.X)
		case *ast.DeferStmt:
			return receiverOf(n.Call)
		case *ast.GoStmt:
			return receiverOf(n.Call)
		case *ast.CallExpr:
			return receiverOf(n)
		case ast.Stmt:
			return ""
		}
	}
	return ""
}

func receiverOf(call *ast.CallExpr) string {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		return types.ExprString(selector.X)
	}
	if name := types.ExprString(call.Fun); name != "close" {
		return name
	}
	return types.ExprString(call.Args[0])
}

// callsOf returns the calls of any of the named functions.
func (w *world) callsOf(names ...string) (calls []ssa.CallInstruction) {
	for _, name := range names {
		calls = append(calls, w.calls[name]...)
	}
	return calls
}

// callsOn returns the calls of the named methods whose receiver may be one of the set.
func (w *world) callsOn(set flow.Set, names ...string) (calls []ssa.Instruction) {
	for _, call := range w.callsOf(names...) {
		if w.Of(flow.Args(call)[0]).Meets(set) {
			calls = append(calls, call)
		}
	}
	return calls
}

// instructions returns the instructions of a line of a stack.
func (p *Program) instructions(at stack.Place) (*world, []ssa.Instruction) {
	p.fitting(at) // names its file, if that is new
	w := p.typed()
	if local, ok := p.Local(at); ok && w != nil {
		return w, slices.Clone(w.lines[local.WithoutFunction()])
	}
	return w, nil
}

// Calls returns the user's calls of a function, which has its full name.
func (p *Program) Calls(function string) (places []stack.Place) {
	if w := p.typed(); w != nil {
		for _, call := range w.callsOf(function) {
			if at := w.place(call); p.Users(at) {
				places = append(places, at)
			}
		}
	}
	return places
}
