package idiom

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Spin is a loop that can go round without blocking or doing any work.
type Spin struct {
	stack.Place // of its select or its receive, or else of the loop
	Cause       Cause
	What        string // the channel, or the condition that it tests
	Code        string // to write
	Counts      bool   // it does count its rounds
	UsesValue   bool   // it receives items, and not only signals

	loop *ast.ForStmt
	line *Line
}

// A Cause is why a loop does not block.
type Cause uint8

// The causes.
const (
	BareDefault Cause = iota + 1 // its select has a default that does nothing
	BusyWait                     // it only tests a condition
	Closed                       // it receives from a channel, and goes on if that is closed
)

// Has reports whether a line of the same file is in the loop.
func (s Spin) Has(at stack.Place) bool {
	return at.File == s.File && s.line.lineOf(s.loop.Pos()) <= at.Line && at.Line <= s.line.lineOf(s.loop.End())
}

// Receives reports whether a line is the loop's receive, its select, or a case of that.
func (s Spin) Receives(at stack.Place) bool {
	for clause := range all[*ast.CommClause](s.loop) {
		if s.Has(at) && s.line.lineOf(clause.Pos()) == at.Line {
			return true
		}
	}
	return at.WithoutFunction() == s.WithoutFunction()
}

// Spin says how the loop around the line could spin. If the line calls a function
// that the program was seen in, callee is the line there, and otherwise nil.
func (l *Line) Spin(callee *Line) (_ Spin, ok bool) {
	if l == nil || len(l.loops()) == 0 {
		return Spin{}, false
	}
	loop, ok := l.loops()[0].(*ast.ForStmt)
	if !ok || l.bound(loop) != nil {
		return Spin{}, false
	}
	s := Spin{Place: l.placeOf(loop), loop: loop, line: l}
	round := &round{Line: l, callee: callee}
	idle := round.idleExpr(loop.Cond) && round.idle(loop.Post) && round.idle(loop.Body)
	switch s.Counts = round.counts; {
	case idle && round.poll != nil:
		s.Place, s.Cause, s.Code = l.placeOf(round.poll), BareDefault, l.withoutDefault(round.poll)
	case idle && (round.shared || !round.clock && !round.counts): // one that only waits for the clock burns time on purpose
		s.Cause = BusyWait
		if test := round.test(loop); test != nil {
			s.What = l.text(test)
		}
	default:
		return s, s.receivesOn()
	}
	return s, true
}

// Idle reports whether the line's function only looks at something, and changes nothing.
func (l *Line) Idle() bool {
	return l != nil && bodyOf(l.function()) != nil && (&round{Line: l, called: true}).idle(bodyOf(l.function()))
}

// A round is one pass through a loop in which nothing has happened: every select
// takes its default, and no branch is taken that would leave the loop.
type round struct {
	*Line
	callee *Line
	called bool // it is one call of a function, which the loop makes again if it returns

	poll   *ast.SelectStmt
	counts bool // it adds one to a variable
	clock  bool // it reads the clock
	shared bool // it looks at what another goroutine changes
}

func (r *round) idle(stmt ast.Stmt) bool {
	switch s := stmt.(type) {
	case nil, *ast.EmptyStmt, *ast.BranchStmt:
		return true
	case *ast.BlockStmt:
		return !slices.ContainsFunc(s.List, func(s ast.Stmt) bool { return !r.idle(s) })
	case *ast.LabeledStmt:
		return r.idle(s.Stmt)
	case *ast.ExprStmt:
		return r.idleExpr(s.X)
	case *ast.DeferStmt:
		return r.idleExpr(s.Call)
	case *ast.ReturnStmt:
		return r.idleExpr(s.Results...)
	case *ast.IncDecStmt:
		r.counts = true
		return is[*ast.Ident](s.X)
	case *ast.AssignStmt:
		return s.Tok == token.DEFINE && r.idleExpr(s.Rhs...)
	case *ast.IfStmt:
		return r.idle(s.Init) && r.idleExpr(s.Cond) && (leaves(s.Body.List, true) || r.idle(s.Body)) && r.idle(s.Else)
	case *ast.SelectStmt:
		for _, clause := range s.Body.List {
			if c := clause.(*ast.CommClause); c.Comm == nil {
				r.poll = s
				return (r.called || !leaves(c.Body, false)) && r.idle(&ast.BlockStmt{List: c.Body})
			}
		}
	}
	return false
}

// looks has the functions that change nothing, by how their names start.
var looks = []string{
	"runtime.Gosched", "sync/atomic.Load", "(context.Context).Err", "(context.Context).Done",
	"(*sync.Mutex).", "(*sync.RWMutex).", "(sync.Locker).", "(*sync.Map).Load",
}

func (r *round) idleExpr(list ...ast.Expr) bool {
	for _, e := range list {
		for node := range all[ast.Node](e) {
			if receive, ok := node.(*ast.UnaryExpr); ok && receive.Op == token.ARROW {
				return false
			}
			if call, ok := node.(*ast.CallExpr); ok && !r.idleCall(call) {
				return false
			}
		}
	}
	return true
}

func (r *round) idleCall(call *ast.CallExpr) bool {
	name := r.Line.callee(call)
	_, last := method(call)
	switch {
	case r.info.Types[call.Fun].IsType():
	case name == "len" || name == "cap":
		r.shared = r.shared || r.channelType(call.Args[0]) != nil
	case strings.Contains(name, "sync/atomic.") && strings.HasPrefix(last, "CompareAndSwap"):
		r.shared = true
		return r.info.Types[call.Args[len(call.Args)-1]].Value != nil // it takes a lock, and computes no new value
	case name == "time.Now" || name == "time.Since" || name == "time.Until" || strings.HasPrefix(name, "(time.Time).") || strings.HasPrefix(name, "(time.Duration)."):
		r.clock = true
	case slices.ContainsFunc(looks, func(prefix string) bool { return strings.HasPrefix(name, prefix) }),
		strings.HasPrefix(name, "(*sync/atomic.") && last == "Load",
		r.callee.Idle() && r.callee.declares(typeutil.Callee(r.info, call)):
		r.shared = r.shared || name != "runtime.Gosched"
	default:
		return false
	}
	return true
}

func (l *Line) declares(fn interface{ Pos() token.Pos }) bool {
	decl, ok := l.function().(*ast.FuncDecl)
	return ok && fn != nil && decl.Name.Pos() == fn.Pos()
}

// test returns the condition that ends a loop, or nil.
func (r *round) test(loop *ast.ForStmt) ast.Expr {
	if loop.Cond != nil {
		return loop.Cond
	}
	for s := range all[*ast.IfStmt](loop.Body) {
		return s.Cond
	}
	return nil
}

// leaves reports whether some statements end by leaving their loop. In a select, a
// bare break does not.
func leaves(list []ast.Stmt, bareBreak bool) bool {
	if len(list) == 0 {
		return false
	}
	switch s := list[len(list)-1].(type) {
	case *ast.ReturnStmt:
		return true
	case *ast.BranchStmt:
		return s.Tok == token.GOTO || s.Tok == token.BREAK && (bareBreak || s.Label != nil)
	case *ast.ExprStmt:
		call, ok := s.X.(*ast.CallExpr)
		return ok && is[*ast.Ident](call.Fun) && call.Fun.(*ast.Ident).Name == "panic"
	}
	return false
}

func (l *Line) withoutDefault(s *ast.SelectStmt) string {
	lines := []string{"select {"}
	for _, clause := range s.Body.List {
		if c := clause.(*ast.CommClause); c.Comm != nil {
			lines = append(lines, "case "+l.text(c.Comm)+":", l.brief(c.Body...))
		}
	}
	return code(append(lines, "}")...)
}

// receivesOn finds a receive after which the loop goes on even if its channel is
// closed, and reports whether there is one.
func (s *Spin) receivesOn() bool {
	l := s.line
	var names []string
	note := func(at, receive ast.Stmt, then []ast.Stmt) {
		channel, value := receiveOf(receive)
		if channel == nil || l.channelType(channel) == nil || l.channelType(channel).Elem().String() == "time.Time" || l.guarded(channel, receive, then) {
			return
		}
		s.Place, s.Cause, names = l.placeOf(at), Closed, append(names, l.text(channel))
		s.UsesValue = s.UsesValue || value != ""
		switch inSelect := at != receive; {
		case !inSelect && value != "":
			s.Code = code("for "+value+" := range "+l.text(channel)+" {", l.brief(then...), "}")
		case value != "":
			s.Code = code("select {", "case "+value+", ok := <-"+l.text(channel)+":", "if !ok {", "return // or set "+l.text(channel)+" to nil, to go on without it", "}", l.brief(then...), "}")
		case inSelect:
			s.Code = code("select {", "case <-"+l.text(channel)+":", "return // a break would leave only the select", "}")
		}
	}
	for i, stmt := range s.loop.Body.List {
		if labeled, ok := stmt.(*ast.LabeledStmt); ok {
			stmt = labeled.Stmt
		}
		if choice, ok := stmt.(*ast.SelectStmt); ok {
			for _, clause := range choice.Body.List {
				note(choice, clause.(*ast.CommClause).Comm, clause.(*ast.CommClause).Body)
			}
		} else {
			note(stmt, stmt, s.loop.Body.List[i+1:])
		}
	}
	s.What = strings.Join(names, " or ")
	return len(names) > 0
}

// receiveOf returns the channel of a statement that only receives, and the name of its value.
func receiveOf(stmt ast.Stmt) (channel ast.Expr, value string) {
	var e ast.Expr
	switch s := stmt.(type) {
	case *ast.ExprStmt:
		e = s.X
	case *ast.AssignStmt:
		if id, ok := s.Lhs[0].(*ast.Ident); ok && id.Name != "_" {
			value = id.Name
		}
		e = s.Rhs[0]
	}
	if receive, ok := e.(*ast.UnaryExpr); ok && receive.Op == token.ARROW {
		return receive.X, value
	}
	return nil, ""
}

// guarded reports whether the statements after a receive deal with a closed
// channel: they leave the loop, or replace the channel, at least if it is closed.
func (l *Line) guarded(channel ast.Expr, receive ast.Stmt, then []ast.Stmt) bool {
	inSelect := len(then) == 0 || !slices.Contains(bodyOf(l.loops()[0]).List, then[0])
	assign, _ := receive.(*ast.AssignStmt)
	for node := range ast.Preorder(&ast.BlockStmt{List: then}) {
		switch n := node.(type) {
		case *ast.AssignStmt:
			if slices.ContainsFunc(n.Lhs, func(e ast.Expr) bool { return l.text(e) == l.text(channel) }) {
				return true
			}
		case *ast.BlockStmt:
			if assign != nil && len(assign.Lhs) == 2 && leaves(n.List, !inSelect) {
				return true
			}
		}
	}
	return leaves(then, !inSelect)
}
