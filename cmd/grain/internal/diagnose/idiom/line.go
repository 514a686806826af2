// Package idiom recognizes, in typed source, the ways of writing that tell one
// cause of slowness from another, and writes remedies in the program's own names.
package idiom

import (
	"go/ast"
	"go/format"
	"go/printer"
	"go/token"
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Line is a line of source. Its methods accept a nil Line, which is one whose
// source is not at hand, and then know nothing.
type Line struct {
	place stack.Place
	info  *types.Info
	files *token.FileSet
	nodes []ast.Node // that start on it, the outer ones first
	calls []*ast.CallExpr
	path  []ast.Node // from the statement that has it, out to the file
}

// At returns the line of a place, or nil.
func At(p *source.Program, place stack.Place) *Line {
	file, info, files := p.Tree(place)
	if file == nil {
		return nil
	}
	l := &Line{place: place, info: info, files: files}
	found := false
	ast.PreorderStack(file, nil, func(n ast.Node, outer []ast.Node) bool {
		first := l.lineOf(n.Pos())
		if first > place.Line || l.lineOf(n.End()) < place.Line {
			return false
		}
		if first == place.Line {
			l.nodes = append(l.nodes, n)
		}
		if call, ok := n.(*ast.CallExpr); ok && l.lineOf(call.Lparen) == place.Line {
			l.calls = append(l.calls, call)
		}
		// Of several functions on one line, the outermost stands for all.
		if _, isStmt := n.(ast.Stmt); !found && (isStmt || l.path == nil) {
			l.path, found = append(slices.Clone(outer), n), isStmt && first == place.Line && !is[*ast.BlockStmt](n)
		}
		return true
	})
	if l.path == nil { // it is before the package clause
		return nil
	}
	slices.Reverse(l.path)
	return l
}

func (l *Line) lineOf(pos token.Pos) int { return l.files.PositionFor(pos, false).Line }

// placeOf returns the place of a node in the line's own function.
func (l *Line) placeOf(n ast.Node) stack.Place {
	return stack.Place{File: l.place.File, Line: l.lineOf(n.Pos()), Function: l.place.Function}
}

func is[N ast.Node](n ast.Node) bool {
	_, ok := n.(N)
	return ok
}

func isFunc(n ast.Node) bool { return is[*ast.FuncDecl](n) || is[*ast.FuncLit](n) }
func isLoop(n ast.Node) bool { return is[*ast.ForStmt](n) || is[*ast.RangeStmt](n) }

func within(inner, outer ast.Node) bool {
	return outer.Pos() <= inner.Pos() && inner.End() <= outer.End()
}

// first returns the first of some nodes that has the type N.
func first[N ast.Node](nodes []ast.Node) (n N, ok bool) {
	if i := slices.IndexFunc(nodes, is[N]); i >= 0 {
		n, ok = nodes[i].(N)
	}
	return n, ok
}

// all returns the nodes of the type N in a tree, which may be nil.
func all[N ast.Node](root ast.Node) iter.Seq[N] {
	return func(yield func(N) bool) {
		if root == nil {
			return
		}
		for node := range ast.Preorder(root) {
			if n, ok := node.(N); ok && !yield(n) {
				return
			}
		}
	}
}

// function returns the innermost function that has the line, or else its file.
func (l *Line) function() ast.Node {
	if i := slices.IndexFunc(l.path, isFunc); i >= 0 {
		return l.path[i]
	}
	return l.path[len(l.path)-1]
}

// declaration returns the top-level declaration that has the line, or else its file.
func (l *Line) declaration() ast.Node { return l.path[max(0, len(l.path)-2)] }

// loops returns the loops around the line within its function, the innermost first.
func (l *Line) loops() (loops []ast.Node) {
	for _, n := range l.path {
		if isFunc(n) {
			break
		}
		if isLoop(n) {
			loops = append(loops, n)
		}
	}
	return loops
}

func bodyOf(n ast.Node) *ast.BlockStmt {
	switch n := n.(type) {
	case *ast.ForStmt:
		return n.Body
	case *ast.RangeStmt:
		return n.Body
	case *ast.FuncLit:
		return n.Body
	case *ast.FuncDecl:
		return n.Body
	}
	return nil
}

// callee returns the full name of what a call names, such as "(*sync.Mutex).Lock" or "len".
func (l *Line) callee(call *ast.CallExpr) string {
	switch fn := typeutil.Callee(l.info, call).(type) {
	case *types.Func:
		return fn.FullName()
	case *types.Builtin:
		return fn.Name()
	}
	return ""
}

// method splits a call of the form x.Name().
func method(call *ast.CallExpr) (x ast.Expr, name string) {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		return selector.X, selector.Sel.Name
	}
	return nil, ""
}

// object returns the variable or field that an expression names, or nil.
func (l *Line) object(e ast.Expr) types.Object {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return l.info.ObjectOf(e)
	case *ast.SelectorExpr:
		return l.info.ObjectOf(e.Sel)
	}
	return nil
}

// origin returns what the line's file first gives to a variable or a field, or else e itself.
func (l *Line) origin(e ast.Expr) ast.Expr {
	v := l.object(e)
	if v == nil {
		return e
	}
	for node := range ast.Preorder(l.path[len(l.path)-1]) {
		var names, values []ast.Expr
		switch n := node.(type) {
		case *ast.AssignStmt:
			names, values = n.Lhs, n.Rhs
		case *ast.KeyValueExpr:
			names, values = []ast.Expr{n.Key}, []ast.Expr{n.Value}
		case *ast.ValueSpec:
			for _, name := range n.Names {
				names, values = append(names, name), n.Values
			}
		}
		if i := slices.IndexFunc(names, func(name ast.Expr) bool { return l.object(name) == v }); i >= 0 && len(values) > 0 {
			return values[min(i, len(values)-1)]
		}
	}
	return e
}

// text returns the source of a node.
func (l *Line) text(n ast.Node) string {
	var text strings.Builder
	_ = printer.Fprint(&text, l.files, n) // it fails only for what is not syntax
	return text.String()
}

// typeText writes a type as its package would.
func (l *Line) typeText(t types.Type) string {
	file, _ := first[*ast.File](l.path)
	return types.TypeString(t, func(p *types.Package) string {
		if p.Name() == file.Name.Name {
			return ""
		}
		return p.Name()
	})
}

// code formats some statements, or returns "" if they are not Go.
func code(lines ...string) string {
	text, _ := format.Source([]byte(strings.Join(slices.DeleteFunc(lines, func(s string) bool { return s == "" }), "\n")))
	return string(text)
}

// brief returns the source of some statements, or a comment for them if they are many.
func (l *Line) brief(list ...ast.Stmt) string {
	const most = 6 // lines
	var lines []string
	for _, s := range list {
		lines = append(lines, l.text(s))
	}
	if text := strings.Join(lines, "\n"); strings.Count(text, "\n") < most {
		return text
	}
	return "// as before: " + l.placeOf(list[0]).String() + " and the lines after it"
}

// header returns the first line of a loop.
func (l *Line) header(loop ast.Node) string {
	empty := &ast.BlockStmt{Lbrace: bodyOf(loop).Lbrace, Rbrace: bodyOf(loop).Lbrace}
	switch n := loop.(type) {
	case *ast.ForStmt:
		bare := *n
		bare.Body, loop = empty, &bare
	case *ast.RangeStmt:
		bare := *n
		bare.Body, loop = empty, &bare
	}
	return strings.TrimSpace(strings.TrimSuffix(l.text(loop), "}"))
}

// unused returns the first of some names that the line's declaration does not use.
func (l *Line) unused(names ...string) string {
	for id := range all[*ast.Ident](l.declaration()) {
		if len(names) > 1 && id.Name == names[0] {
			return l.unused(names[1:]...)
		}
	}
	return names[0]
}
