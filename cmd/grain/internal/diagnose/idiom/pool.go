package idiom

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// Receiver returns what the line first calls a method of a package on, as in "s.db", or "".
func (l *Line) Receiver(pkg string) string {
	if l == nil {
		return ""
	}
	for _, call := range slices.Backward(l.calls) {
		if x, name := method(call); x != nil && l.info.Selections[call.Fun.(*ast.SelectorExpr)] != nil && isNamed(l.object(call.Fun), pkg, name) {
			return l.text(x)
		}
	}
	return ""
}

// Setting returns the one place where the line's package uses a method or a field,
// such as "SetMaxOpenConns" of "database/sql".
func (l *Line) Setting(pkg, name string) (at stack.Place, ok bool) {
	if l == nil {
		return at, false
	}
	uses := 0
	for id, object := range l.info.Uses {
		if isNamed(object, pkg, name) {
			position := l.files.PositionFor(id.Pos(), false)
			at, uses = stack.Place{File: position.Filename, Line: position.Line}, uses+1
		}
	}
	return at, uses == 1
}

func isNamed(object types.Object, pkg, name string) bool {
	return object.Name() == name && object.Pkg() != nil && object.Pkg().Path() == pkg
}
