package idiom

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Loop is one that makes a call in each round.
type Loop struct {
	stack.Place
	Call string // the function that it calls, as in "client.Get"
	Over string // what it ranges over, if it does

	// Carried is what one round passes from its reply to the next round, as in
	// "cursor". It is empty if the rounds do not need each other's replies.
	Carried string
	// Items says that the loop has a list or a number of things to do. One without
	// may poll, or try again.
	Items bool

	line *Line
	loop ast.Node
	call ast.Node
}

// Loops returns the loops of the line's function that are around it, the innermost first.
func (l *Line) Loops() (loops []Loop) {
	if l == nil {
		return nil
	}
	call, name := l.call()
	for _, node := range l.loops() {
		loop := Loop{Place: l.placeOf(node), Call: name, line: l, loop: node, call: call}
		switch n := node.(type) {
		case *ast.RangeStmt:
			if within(call, n.X) {
				continue
			}
			loop.Over, loop.Items = l.text(n.X), true
		case *ast.ForStmt:
			loop.Items = l.bound(n) != nil || n.Cond != nil && !within(call, n.Cond) && loop.variesApart()
		}
		loop.Carried = loop.carried()
		loops = append(loops, loop)
	}
	return loops
}

// call returns the line's call and its function, or else its statement.
func (l *Line) call() (_ ast.Node, name string) {
	if i := slices.IndexFunc(l.calls, func(c *ast.CallExpr) bool { return !l.info.Types[c.Fun].IsBuiltin() }); i >= 0 {
		return l.calls[i], l.text(l.calls[i].Fun)
	}
	return l.path[0], "the call"
}

// Remembers returns what the line's function keeps from the reply to the line's call,
// and uses for that call when it next runs, as an iterator does its cursor. Or it is empty.
func (l *Line) Remembers() string {
	if l == nil || bodyOf(l.function()) == nil {
		return ""
	}
	call, _ := l.call()
	return Loop{Items: true, line: l, loop: l.function(), call: call}.carried()
}

// variesApart reports whether the loop's condition steps through something other
// than what the call is made on, as rows.Next does for a query for each row.
func (p Loop) variesApart() bool {
	call, ok := p.call.(*ast.CallExpr)
	if !ok {
		return false
	}
	stepped := p.line.reads(p.loop.(*ast.ForStmt).Cond)
	if x, _ := method(call); x != nil && slices.ContainsFunc(stepped, func(v variable) bool { return v.path == p.line.text(x) }) {
		return false
	}
	for _, s := range bodyOf(p.loop).List {
		if s.Pos() < call.End() && slices.ContainsFunc(p.line.reads(s), func(v variable) bool { return slices.ContainsFunc(stepped, v.overlaps) }) {
			return true
		}
	}
	return false
}

// A variable is one, or a field of one, such as "page.Next".
type variable struct {
	root types.Object
	path string
}

func (v variable) within(w variable) bool {
	return v.root == w.root && strings.HasPrefix(v.path+".", w.path+".")
}

func (v variable) overlaps(w variable) bool { return v.within(w) || w.within(v) }

// variable returns the variable that an expression is, or is an element of. Errors
// do not count, since any loop stops for one.
func (l *Line) variable(e ast.Expr) (v variable, ok bool) {
	switch e := e.(type) {
	case *ast.Ident:
		root, ok := l.info.ObjectOf(e).(*types.Var)
		return variable{root, e.Name}, ok && !root.IsField() && root.Type().String() != "error"
	case *ast.SelectorExpr:
		if selection := l.info.Selections[e]; selection != nil {
			if v, ok = l.variable(e.X); selection.Kind() == types.FieldVal {
				v.path += "." + e.Sel.Name
			}
		}
		return v, ok
	}
	if parent(e) == nil {
		return v, false
	}
	return l.variable(parent(e))
}

// reads returns the variables whose values a tree uses.
func (l *Line) reads(root ast.Node) (found []variable) {
	if root == nil {
		return nil
	}
	ast.Inspect(root, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.AssignStmt:
			for _, value := range n.Rhs {
				found = append(found, l.reads(value)...)
			}
			return false
		case *ast.CallExpr:
			name := l.callee(n)
			return !strings.HasPrefix(name, "fmt.Print") && !strings.HasPrefix(name, "log.") && !strings.HasPrefix(name, "log/slog.")
		case *ast.IndexExpr:
			return true
		case ast.Expr:
			v, ok := l.variable(n)
			if ok {
				found = append(found, v)
			}
			return !ok
		}
		return true
	})
	return found
}

// replies returns the variables that get something from the reply to the call.
func (p Loop) replies() (from []variable) {
	l := p.line
	uses := func(n ast.Node) bool {
		return within(p.call, n) || slices.ContainsFunc(l.reads(n), func(v variable) bool { return slices.ContainsFunc(from, v.within) })
	}
	add := func(targets ...ast.Expr) {
		for _, target := range targets {
			// Each round has its own element of a list or a map.
			if v, ok := l.variable(target); ok && !is[*ast.IndexExpr](target) && !slices.Contains(from, v) {
				from = append(from, v)
			}
		}
	}
	for known := -1; known < len(from); {
		known = len(from)
		for node := range ast.Preorder(p.loop) {
			switch n := node.(type) {
			case *ast.AssignStmt:
				if n == p.call || slices.ContainsFunc(n.Rhs, func(e ast.Expr) bool { return uses(e) }) {
					add(n.Lhs...)
				}
			case *ast.RangeStmt:
				if n != p.loop && uses(n.X) {
					add(n.Key, n.Value)
				}
			case *ast.CallExpr: // such as Decode(&page), or query.Set("after", next)
				for _, arg := range n.Args {
					if address, ok := arg.(*ast.UnaryExpr); ok && address.Op == token.AND && uses(n) {
						add(address.X)
					}
				}
				if x, name := method(n); x != nil && strings.HasPrefix(name, "Set") && uses(n) {
					add(x)
				}
			}
		}
	}
	return from
}

// carried returns a variable that has a reply from an earlier round when the loop
// prepares its call, or decides whether to go on.
func (p Loop) carried() string {
	l, body := p.line, bodyOf(p.loop)
	inputs := l.reads(p.call)
	for s := range all[ast.Stmt](body) {
		if s.End() <= p.call.Pos() {
			inputs = append(inputs, l.reads(s)...)
		}
	}
	if loop, ok := p.loop.(*ast.ForStmt); ok {
		inputs = append(inputs, l.reads(loop.Cond)...)
	}
	for _, reply := range p.replies() {
		outlives := reply.root.Pos() < body.Pos() || reply.root.Pos() > body.End()
		if isFunc(p.loop) && reply.root.Pos() > p.loop.Pos() && reply.root.Pos() < body.Pos() { // a parameter
			outlives = reply.path != reply.root.Name()
		}
		if outlives && !p.isItem(reply) && slices.ContainsFunc(inputs, func(input variable) bool { return input.within(reply) || !p.Items && reply.within(input) }) {
			return reply.path
		}
	}
	return ""
}

// isItem reports whether a variable is what a range loop is over, or its item.
// Each round has its own part of that.
func (p Loop) isItem(v variable) bool {
	loop, ok := p.loop.(*ast.RangeStmt)
	return ok && (v.root.Pos() > loop.Pos() && v.root.Pos() < loop.Body.Pos() || slices.ContainsFunc(p.line.reads(loop.X), v.within))
}

// Together returns the code that runs up to n rounds of the loop at once.
func (p Loop) Together(n int) string {
	l := p.line
	slots, wg := l.unused("slots", "running", "inFlight"), l.unused("wg", "calls", "pending")
	body := l.brief(bodyOf(p.loop).List...)
	for node := range ast.Preorder(bodyOf(p.loop)) {
		if _, ranges := p.loop.(*ast.RangeStmt); !ranges && l.bound(p.loop) == nil || p.shares(node) {
			body = "// each round needs its own place for its result and its error\n" + l.text(p.call)
		}
	}
	return code("var "+wg+" sync.WaitGroup", fmt.Sprintf("%s := make(chan struct{}, %d)", slots, n), l.header(p.loop),
		slots+" <- struct{}{}", wg+".Go(func() {", "defer func() { <-"+slots+" }()", body, "})", "}", wg+".Wait()")
}

// shares reports whether a statement of the loop could not run as it is, beside those of other rounds.
func (p Loop) shares(node ast.Node) bool {
	var targets []ast.Expr
	switch n := node.(type) {
	case *ast.ReturnStmt, *ast.BranchStmt:
		return true
	case *ast.IncDecStmt:
		targets = []ast.Expr{n.X}
	case *ast.AssignStmt:
		targets = n.Lhs
	}
	return slices.ContainsFunc(targets, func(e ast.Expr) bool {
		v := p.line.object(root(e))
		return v != nil && (v.Pos() < p.loop.Pos() || v.Pos() > p.loop.End())
	})
}
