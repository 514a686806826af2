package source

import (
	"go/ast"
	"go/token"
	"go/types"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// Tree returns the syntax of a place's file, and the types of its package. The
// file is nil if its source is not at hand.
func (p *Program) Tree(at stack.Place) (*ast.File, *types.Info, *token.FileSet) {
	w, _ := p.instructions(at)
	local, ok := p.Local(at)
	if !ok || w == nil || w.files[local.File] == nil {
		return nil, nil, nil
	}
	return w.files[local.File].File, w.files[local.File].info, w.positions
}
