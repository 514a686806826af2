package idiom

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// A Lock is a call that takes one.
type Lock struct {
	stack.Place
	Name string // as in "s.mu"

	line *Line
	call *ast.CallExpr
}

// lockCall returns the lock of a call of one of some methods of package sync, or nil.
func (l *Line) lockCall(call *ast.CallExpr, names ...string) ast.Expr {
	if x, name := method(call); slices.Contains(names, name) && strings.Contains(l.callee(call), "sync.") {
		return x
	}
	return nil
}

// Lock returns the call that takes the lock which the line takes or releases. The
// line may be a return, or the end of a function, at which a deferred call runs.
func (l *Line) Lock() (found Lock, ok bool) {
	if l == nil {
		return Lock{}, false
	}
	name := ""
	for _, call := range l.calls {
		if x := l.lockCall(call, "Lock", "RLock", "Unlock", "RUnlock"); x != nil {
			name = l.text(x)
		}
	}
	for _, scope := range []ast.Node{l.function(), l.declaration()} { // the first may be a deferred closure
		for call := range all[*ast.CallExpr](scope) {
			x := l.lockCall(call, "Lock", "RLock", "TryLock", "TryRLock")
			if x != nil && l.lineOf(call.Pos()) <= l.place.Line && (l.text(x) == name || name == "" && l.defersUnlock(scope, x)) {
				found, ok = Lock{l.placeOf(call), l.text(x), l, call}, true
			}
		}
		if ok {
			break
		}
	}
	return found, ok
}

func (l *Line) defersUnlock(function ast.Node, lock ast.Expr) bool {
	for deferred := range all[*ast.DeferStmt](function) {
		if x := l.lockCall(deferred.Call, "Unlock", "RUnlock"); x != nil && l.text(x) == l.text(lock) {
			return true
		}
	}
	return false
}

// Same reports whether two calls take the same variable or field.
func (k Lock) Same(other Lock) bool {
	if k.call == nil || other.call == nil {
		return false
	}
	a, _ := method(k.call)
	b, _ := method(other.call)
	return k.line.object(a) != nil && k.line.object(a) == other.line.object(b)
}

// Sharded reports whether the lock is one of several: it is reached through an
// index, or belongs to a struct that its package keeps in an array, a slice or a
// map. A trace does not say which lock a goroutine waits for.
func (k Lock) Sharded() bool {
	if k.call == nil {
		return false
	}
	l := k.line
	x, _ := method(k.call)
	for _, e := range []ast.Expr{x, l.origin(root(x))} {
		if address, ok := e.(*ast.UnaryExpr); ok {
			e = address.X
		}
		for ; e != nil; e = parent(e) {
			if is[*ast.IndexExpr](e) || l.keptInNumbers(l.info.TypeOf(e)) {
				return true
			}
		}
	}
	return false
}

// parent returns what an expression selects from or indexes, or nil.
func parent(e ast.Expr) ast.Expr {
	switch e := e.(type) {
	case *ast.SelectorExpr:
		return e.X
	case *ast.IndexExpr:
		return e.X
	case *ast.StarExpr:
		return e.X
	case *ast.ParenExpr:
		return e.X
	}
	return nil
}

func root(e ast.Expr) ast.Expr {
	for parent(e) != nil {
		e = parent(e)
	}
	return e
}

// named returns the declared type of t, or of what it points to, or nil.
func named(t types.Type) *types.TypeName {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if n, ok := types.Unalias(t).(*types.Named); ok {
		return n.Obj()
	}
	return nil
}

func (l *Line) keptInNumbers(t types.Type) bool {
	owner := named(t)
	if owner == nil || owner.Pkg() == nil || owner.Pkg().Path() == "sync" {
		return false
	}
	for _, declared := range l.info.Defs {
		if declared == nil {
			continue
		}
		switch container := declared.Type().Underlying().(type) {
		case *types.Pointer, *types.Chan:
		case interface{ Elem() types.Type }:
			if named(container.Elem()) == owner {
				return true
			}
		}
	}
	return false
}

// held returns the statements that run under the lock, if they follow it in its block.
func (k Lock) held() []ast.Stmt {
	l := k.line
	for block := range all[*ast.BlockStmt](l.declaration()) {
		i := slices.IndexFunc(block.List, func(s ast.Stmt) bool { return is[*ast.ExprStmt](s) && s.Pos() == k.call.Pos() })
		if i < 0 {
			continue
		}
		var held []ast.Stmt
		for _, s := range block.List[i+1:] {
			switch {
			case !k.releasedBy(s):
				held = append(held, s)
			case !is[*ast.DeferStmt](s):
				return held
			}
		}
		return held
	}
	return nil
}

func (k Lock) releasedBy(s ast.Stmt) bool {
	var call *ast.CallExpr
	switch s := s.(type) {
	case *ast.DeferStmt:
		call = s.Call
	case *ast.ExprStmt:
		call, _ = s.X.(*ast.CallExpr)
	}
	if call == nil {
		return false
	}
	x := k.line.lockCall(call, "Unlock", "RUnlock")
	return x != nil && k.line.text(x) == k.Name
}

// Work returns the call under the lock that takes the time, and code that makes it
// before taking the lock. That is the call on one of the lines of the frames, or
// else the only call there is. Both are empty if there is none.
func (k Lock) Work(frames []stack.Place) (work, moved string) {
	if k.call == nil {
		return "", ""
	}
	l, held := k.line, k.held()
	var calls, seen []*ast.CallExpr
	for _, s := range held {
		if is[*ast.DeferStmt](s) {
			continue
		}
		for call := range all[*ast.CallExpr](s) {
			fun := l.info.Types[call.Fun]
			if fun.IsType() || fun.IsBuiltin() || strings.Contains(l.callee(call), "sync.") || len(calls) > 0 && within(call, calls[len(calls)-1]) {
				continue
			}
			calls = append(calls, call)
			if slices.ContainsFunc(frames, func(f stack.Place) bool { return f.File == k.File && f.Line == l.lineOf(call.Lparen) }) {
				seen = append(seen, call)
			}
		}
	}
	if len(frames) > 0 {
		calls = seen
	}
	if len(calls) != 1 {
		return "", ""
	}
	return l.text(calls[0].Fun), k.hoist(held, calls[0])
}

// hoist returns the locked statements with a call made before them, or "" if the
// call depends on them or is made only sometimes.
func (k Lock) hoist(held []ast.Stmt, call *ast.CallExpr) string {
	l := k.line
	i := slices.IndexFunc(held, func(s ast.Stmt) bool { return within(call, s) })
	for id := range all[*ast.Ident](call) {
		if v := l.info.Uses[id]; v != nil && k.call.Pos() < v.Pos() && v.Pos() < call.Pos() {
			return ""
		}
	}
	before, under := l.text(held[i]), ""
	switch s, _ := held[i].(*ast.AssignStmt); {
	case is[*ast.ExprStmt](held[i]), s != nil && s.Tok == token.DEFINE:
	case s != nil && len(s.Lhs) == 1:
		result := l.unused("result", "value", "computed")
		before, under = result+" := "+l.text(call), strings.Replace(before, l.text(call), result, 1)
	default:
		return ""
	}
	lock, name := method(k.call)
	unlock := k.Name + "." + strings.NewReplacer("Try", "", "Lock", "Unlock").Replace(name) + "()"
	if l.defersUnlock(l.declaration(), lock) {
		return code(before, l.text(k.call), "defer "+unlock, l.brief(held[:i]...), under, l.brief(held[i+1:]...))
	}
	return code(before, l.text(k.call), l.brief(held[:i]...), under, l.brief(held[i+1:]...), unlock)
}
