package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// replaced lists the names that package sim stands in for. So it does for all
// of sync and sync/atomic, where one that it lacks fails to compile.
var replaced = map[string][]string{
	"context":         {"WithCancel", "WithCancelCause", "WithDeadline", "WithDeadlineCause", "WithTimeout", "WithTimeoutCause"},
	"math/rand/v2":    {"N"},
	"runtime":         {"GOMAXPROCS", "Gosched", "Stack"},
	"runtime/metrics": {"Read", "Sample"},
	"time":            {"After", "AfterFunc", "NewTicker", "NewTimer", "Now", "Since", "Sleep", "Tick", "Ticker", "Timer", "Until"},
}

// renamed lists those that it has under another name.
var renamed = map[string]string{"context.AfterFunc": "AfterContext", "weak.Make": "MakeWeak", "weak.Pointer": "Weak"}

// uses keeps an import in use when all its names have been replaced.
var uses = map[string]string{
	"context":         "var _ %s.Context",
	"math/rand/v2":    "var _ %s.Source",
	"runtime":         "var _ %s.Error",
	"runtime/metrics": "var _ %s.Sample",
	"sync":            "var _ %s.Locker",
	"sync/atomic":     "var _ %s.Bool",
	"time":            "var _ %s.Time",
	"weak":            "var _ %s.Pointer[int]",
}

// A rewriter works on text, so that every line keeps its number. It knows no
// types, and so cannot tell a range over a channel: that would block for real.
type rewriter struct {
	source    []byte
	file      *token.File
	imports   map[string]string // paths by name
	constants map[constant]string
}

// A constant is one that the tests give another value.
type constant struct{ dir, name string }

// rewrite returns source with its concurrent operations handed to package sim.
// It removes from constants those that it has set.
func rewrite(name string, source []byte, constants map[constant]string) (string, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, 0)
	if err != nil {
		return "", err
	}
	r := rewriter{source, files.File(file.Pos()), map[string]string{}, constants}
	for _, spec := range file.Imports {
		if imported := strings.Trim(spec.Path.Value, `"`); uses[imported] != "" {
			name := path.Base(strings.TrimSuffix(imported, "/v2"))
			if spec.Name != nil {
				name = spec.Name.Name
			}
			r.imports[name] = imported
		}
	}
	text := r.between(file.FileStart, file.Name.End()) + fmt.Sprintf("; import _sim %q", simulator) +
		r.within(file, file.Name.End(), file.FileEnd) + "\nvar _ = _sim.MarkRewritten()\n"
	for _, name := range slices.Sorted(maps.Keys(r.imports)) {
		text += fmt.Sprintf(uses[r.imports[name]]+"\n", name)
	}
	return text, nil
}

func (r *rewriter) between(from, to token.Pos) string {
	return string(r.source[r.file.Offset(from):r.file.Offset(to)])
}

func (r *rewriter) text(n ast.Node) string { return r.within(n, n.Pos(), n.End()) }

// within returns the rewritten text of the part of root between two positions.
func (r *rewriter) within(root ast.Node, from, to token.Pos) string {
	var text strings.Builder
	ast.Inspect(root, func(n ast.Node) bool {
		if n == nil || n.Pos() < from {
			return n != nil
		}
		replacement := r.replacement(n)
		if replacement != "" {
			text.WriteString(r.between(from, n.Pos()) + replacement)
			from = n.End()
		}
		return replacement == ""
	})
	return text.String() + r.between(from, to)
}

// replacement returns "" for a node that stays as it is.
func (r *rewriter) replacement(n ast.Node) string {
	switch n := n.(type) {
	case *ast.SelectorExpr:
		return r.qualifiedName(n)
	case *ast.ValueSpec:
		for i, name := range n.Names {
			c := constant{filepath.Dir(r.file.Name()), name.Name}
			if value, ok := r.constants[c]; ok && len(n.Values) == len(n.Names) {
				delete(r.constants, c)
				return r.between(n.Pos(), n.Values[i].Pos()) + value + r.between(n.Values[i].End(), n.End())
			}
		}
	case *ast.GoStmt:
		return r.goStatement(n.Call)
	case *ast.SelectStmt:
		return r.selectStatement(n)
	case *ast.SendStmt:
		return fmt.Sprintf("_sim.To(%s).Send(%s)", r.text(n.Chan), r.text(n.Value))
	case *ast.UnaryExpr:
		if n.Op == token.ARROW {
			return fmt.Sprintf("_sim.From(%s).Receive()", r.text(n.X))
		}
	case *ast.AssignStmt:
		if receive, ok := n.Rhs[0].(*ast.UnaryExpr); ok && receive.Op == token.ARROW && len(n.Lhs) > len(n.Rhs) {
			return fmt.Sprintf("%s_sim.From(%s).ReceiveOK()", r.between(n.Pos(), receive.Pos()), r.text(receive.X))
		}
	case *ast.CallExpr:
		if name, ok := n.Fun.(*ast.Ident); ok && name.Name == "close" && name.Obj == nil {
			return fmt.Sprintf("_sim.Close(%s)", r.text(n.Args[0]))
		}
	}
	return ""
}

func (r *rewriter) qualifiedName(n *ast.SelectorExpr) string {
	qualifier, ok := n.X.(*ast.Ident)
	if !ok || qualifier.Obj != nil { // a variable hides the import
		return ""
	}
	switch imported, name := r.imports[qualifier.Name], n.Sel.Name; {
	case renamed[imported+"."+name] != "":
		return "_sim." + renamed[imported+"."+name]
	case strings.HasPrefix(imported, "sync") || slices.Contains(replaced[imported], name):
		return "_sim." + name
	}
	return ""
}

// goStatement evaluates the function and its arguments at once, as go does.
func (r *rewriter) goStatement(call *ast.CallExpr) string {
	setup, args := "_fn := "+r.text(call.Fun), make([]string, len(call.Args))
	for i, arg := range call.Args {
		args[i] = r.text(arg)
		if _, constant := arg.(*ast.BasicLit); !constant && args[i] != "nil" {
			setup += fmt.Sprintf("; _arg%d := %s", i, args[i])
			args[i] = fmt.Sprint("_arg", i)
		}
	}
	if len(args) == 0 {
		return fmt.Sprintf("{ %s; _sim.GoAlike(_fn, func() { _fn() }) }", setup)
	}
	return fmt.Sprintf("{ %s; _sim.Go(func() { _fn(%s) }) }", setup, strings.Join(args, ", "))
}

// selectStatement makes a switch on the index of the case that sim has performed.
func (r *rewriter) selectStatement(n *ast.SelectStmt) string {
	var names, cases []string
	var body strings.Builder
	hasDefault, from := false, n.Body.Lbrace
	for _, statement := range n.Body.List {
		clause := statement.(*ast.CommClause)
		name := fmt.Sprint("_case", len(cases))
		label := fmt.Sprintf("case %d:", len(cases))
		var operation string
		switch comm := clause.Comm.(type) {
		case nil:
			hasDefault, label = true, "default:"
		case *ast.SendStmt:
			operation = fmt.Sprintf("_sim.To(%s).With(%s)", r.text(comm.Chan), r.text(comm.Value))
		case *ast.ExprStmt:
			operation = r.receiver(comm.X)
		case *ast.AssignStmt:
			operation = r.receiver(comm.Rhs[0])
			results := []string{name + ".Value", name + ".OK"}[:len(comm.Lhs)]
			label += r.between(comm.Pos(), comm.Rhs[0].Pos()) + strings.Join(results, ", ") + ";"
		}
		if operation != "" {
			names, cases = append(names, name), append(cases, operation)
		}
		body.WriteString(r.between(from, clause.Pos()) + label + r.within(clause, clause.Colon+1, clause.End()))
		from = clause.End()
	}
	if !hasDefault { // a switch needs one to be a terminating statement
		body.WriteString(`; default: panic("unreachable")`)
	}
	if len(cases) == 0 {
		return fmt.Sprintf("switch _sim.Select(%t) %s%s", hasDefault, &body, r.between(from, n.End()))
	}
	return fmt.Sprintf("switch %[1]s := %[2]s; _sim.Select(%[3]t, %[1]s) %[4]s%[5]s",
		strings.Join(names, ", "), strings.Join(cases, ", "), hasDefault, &body, r.between(from, n.End()))
}

func (r *rewriter) receiver(receive ast.Expr) string {
	return fmt.Sprintf("_sim.From(%s)", r.text(ast.Unparen(receive).(*ast.UnaryExpr).X))
}
