package source_test

import (
	"go/ast"
	"path/filepath"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

func TestAtHasTypes(t *testing.T) {
	t.Setenv("GOWORK", "off")
	path := write(t, "main.go", "package main\nimport \"time\"\nfunc main() {\n<-time.After(1)\n}\n")
	s := source.Open(filepath.Dir(path), nil).At(stack.Place{File: path, Line: 4, Function: "main.main"})
	if s == nil {
		t.Fatal("no syntax")
	}
	if got := s.Info.TypeOf(s.Nodes[0].(*ast.ExprStmt).X).String(); got != "time.Time" {
		t.Errorf("the line has the type %s", got)
	}
}
