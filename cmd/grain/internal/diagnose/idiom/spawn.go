package idiom

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"
	"strings"
)

// A Spawn is a statement that starts a goroutine, or gives a function to a group or a pool.
type Spawn struct {
	Task string // what each runs, as in "render"; empty for a closure that does several things
	Over string // what its loop ranges over, if it does

	line *Line
	stmt ast.Stmt
	call *ast.CallExpr
	fn   ast.Expr // the function that runs
	loop ast.Node // or nil
}

// Spawn returns the line's statement that starts goroutines. It is the zero Spawn,
// which writes no code, if there is none.
func (l *Line) Spawn() Spawn {
	if l == nil {
		return Spawn{}
	}
	s := Spawn{line: l}
	if stmt, ok := first[*ast.GoStmt](l.nodes); ok {
		s.stmt, s.call, s.fn = stmt, stmt.Call, stmt.Call.Fun
	} else if stmt, ok := first[*ast.ExprStmt](l.nodes); ok && len(l.calls) > 0 && len(l.calls[0].Args) == 1 {
		s.stmt, s.call, s.fn = stmt, l.calls[0], l.calls[0].Args[0]
	}
	if s.stmt == nil || !strings.HasPrefix(fmt.Sprint(l.info.TypeOf(s.fn)), "func(") {
		return Spawn{}
	}
	if loops := l.loops(); len(loops) > 0 {
		s.loop = loops[0]
		if loop, ok := s.loop.(*ast.RangeStmt); ok {
			s.Over = l.text(loop.X)
		}
	}
	if !is[*ast.FuncLit](s.fn) {
		s.Task = l.text(s.fn)
	}
	return s
}

// work returns what one goroutine does, as statements of the caller's.
func (s Spawn) work() string {
	l, isGo := s.line, is[*ast.GoStmt](s.stmt)
	closure, ok := s.fn.(*ast.FuncLit)
	switch {
	case !ok && isGo:
		return l.text(s.call)
	case !ok:
		return s.Task + "()"
	}
	var lines []string
	if signature, ok := l.info.TypeOf(closure).(*types.Signature); ok && isGo && !signature.Variadic() {
		for i, arg := range s.call.Args[:min(len(s.call.Args), signature.Params().Len())] {
			if name := signature.Params().At(i).Name(); name != l.text(arg) {
				lines = append(lines, name+" := "+l.text(arg))
			}
		}
	}
	body := slices.DeleteFunc(slices.Clone(closure.Body.List), func(stmt ast.Stmt) bool {
		return s.calls(stmt, "(*sync.WaitGroup).Done") || strings.HasPrefix(l.text(stmt), "return nil")
	})
	for _, stmt := range body {
		for node := range ast.Preorder(stmt) {
			if is[*ast.DeferStmt](node) || is[*ast.ReturnStmt](node) { // these need a function of their own
				return strings.Join(append(lines, "// the body of the closure, as a call"), "\n")
			}
		}
	}
	return strings.Join(append(lines, l.brief(body...)), "\n")
}

// calls reports whether a statement is a call of one function, deferred or not.
func (s Spawn) calls(stmt ast.Stmt, name string) bool {
	for call := range all[*ast.CallExpr](stmt) {
		return (is[*ast.DeferStmt](stmt) || is[*ast.ExprStmt](stmt)) && s.line.callee(call) == name
	}
	return false
}

// inLoop returns code for the statement's loop, if it has one, with another body.
func (s Spawn) inLoop(before string, body ...string) string {
	if s.loop == nil {
		return code(append([]string{before}, body...)...)
	}
	return code(slices.Concat([]string{before, s.line.header(s.loop)}, body, []string{"}"})...)
}

// others returns the statements of the loop that come before the spawn.
func (s Spawn) others(keep func(ast.Stmt) bool) string {
	if s.loop == nil {
		return ""
	}
	return s.line.brief(slices.DeleteFunc(slices.Clone(bodyOf(s.loop).List), func(stmt ast.Stmt) bool {
		return stmt.End() > s.stmt.Pos() || !keep(stmt)
	})...)
}

// Plain returns the code that does the work without a goroutine.
func (s Spawn) Plain() string {
	if s.stmt == nil {
		return ""
	}
	return s.inLoop("", s.others(func(stmt ast.Stmt) bool { return !s.calls(stmt, "(*sync.WaitGroup).Add") }), s.work())
}

// errgroup returns the name of the errgroup.Group that is given the function, or "".
func (s Spawn) errgroup() string {
	if x, _ := method(s.call); x != nil && strings.HasSuffix(s.line.callee(s.call), "errgroup.Group).Go") {
		return s.line.text(x)
	}
	return ""
}

// Bounded returns the code that has at most limit goroutines alive at once.
func (s Spawn) Bounded(limit string) string {
	if s.stmt == nil {
		return ""
	}
	if group := s.errgroup(); group != "" {
		return code(fmt.Sprintf("%s.SetLimit(%s) // before the first %s.Go", group, limit, group))
	}
	l := s.line
	slots := l.unused("slots", "running", "inFlight")
	head, body, tail := "func() {", s.work(), ""
	closure, ok := s.fn.(*ast.FuncLit)
	if ok {
		head, body = l.text(closure.Type)+" {", l.brief(closure.Body.List...)
	}
	switch {
	case !is[*ast.GoStmt](s.stmt):
		head, tail = l.text(s.call.Fun)+"("+head, ")"
	case ok:
		head, tail = "go "+head, strings.TrimPrefix(l.text(&ast.CallExpr{Fun: ast.NewIdent("f"), Args: s.call.Args}), "f")
	default:
		head, tail = "go "+head, "()"
	}
	return s.inLoop(fmt.Sprintf("%s := make(chan struct{}, %s)", slots, limit),
		s.others(func(ast.Stmt) bool { return true }), slots+" <- struct{}{}", head, "defer func() { <-"+slots+" }()", body, "}"+tail)
}

// Workers returns what sets the number of workers that the statement starts, and
// code that starts n.
func (s Spawn) Workers(n int) (count, more string) {
	if s.stmt == nil {
		return "", ""
	}
	if group := s.errgroup(); group != "" {
		for call := range all[*ast.CallExpr](s.line.declaration()) {
			if s.line.text(call.Fun) == group+".SetLimit" {
				return s.line.text(call.Args[0]), s.Bounded(fmt.Sprint(n))
			}
		}
	}
	bound := s.line.bound(s.loop)
	if bound == nil {
		return "", ""
	}
	count, header := s.line.text(bound), s.line.header(s.loop)
	at := strings.LastIndex(header, count)
	return count, code(header[:at]+fmt.Sprint(n)+header[at+len(count):], s.line.brief(bodyOf(s.loop).List...), "}")
}

// bound returns the number up to which a loop counts, or nil.
func (l *Line) bound(loop ast.Node) ast.Expr {
	switch loop := loop.(type) {
	case *ast.RangeStmt:
		if t := l.info.TypeOf(loop.X); t != nil && types.ConvertibleTo(t, types.Typ[types.Float64]) {
			return loop.X
		}
	case *ast.ForStmt:
		if test, ok := loop.Cond.(*ast.BinaryExpr); ok && is[*ast.IncDecStmt](loop.Post) && is[*ast.Ident](test.X) {
			return test.Y
		}
	}
	return nil
}
