// Package source looks at the lines that a trace names, where their files are at hand.
package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	maxFile = 16 << 20 // bytes
	maxLine = 160      // characters
)

// read returns nil unless path is a Go file. A trace may come from anywhere, and
// must not bring a device or a file of secrets into a report.
func read(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || filepath.Ext(path) != ".go" || !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil
	}
	text, _ := os.ReadFile(path) // a report can do without it
	return text
}

// Line returns a line of a file without its indentation, or "".
func Line(path string, line int) string {
	lines := strings.Split(string(read(path)), "\n")
	if line < 1 || line > len(lines) {
		return ""
	}
	text := []rune(strings.TrimSpace(lines[line-1]))
	if len(text) > maxLine {
		return string(text[:maxLine]) + "…"
	}
	return string(text)
}

// parse returns the syntax of a file, and a way to ask where a node starts.
func parse(path string) (nodes iter.Seq[ast.Node], lineOf func(ast.Node) int) {
	files := token.NewFileSet()
	file, _ := parser.ParseFile(files, path, string(read(path)), parser.SkipObjectResolution) // it has what could be parsed
	return ast.Preorder(file), func(n ast.Node) int { return files.PositionFor(n.Pos(), false).Line }
}

// SelectSends reports whether a select statement that can send starts on a
// line. A trace does not say which way a select's items go.
func SelectSends(path string, line int) bool {
	nodes, lineOf := parse(path)
	for node := range nodes {
		if s, ok := node.(*ast.SelectStmt); ok && lineOf(s) == line {
			return slices.ContainsFunc(s.Body.List, func(clause ast.Stmt) bool {
				_, sends := clause.(*ast.CommClause).Comm.(*ast.SendStmt)
				return sends
			})
		}
	}
	return false
}

// Clocks reports whether the receive or the select on a line waits for a timer,
// which fires once, or for a ticker. A trace does not tell them apart.
func Clocks(path string, line int) (timer, ticker bool) {
	nodes, lineOf := parse(path)
	origins := map[string]string{} // of each name so far
	note := func(channel ast.Expr) {
		text := types.ExprString(channel)
		clock, isField := strings.CutSuffix(text, ".C")
		text += origins[clock]
		once := strings.Contains(text, ".After(") || strings.Contains(text, ".NewTimer(")
		timer = timer || once
		ticker = ticker || !once && (isField || strings.Contains(text, "Tick"))
	}
	lines := map[int]bool{line: true} // and those of its cases
	for node := range nodes {
		switch n := node.(type) {
		case *ast.AssignStmt:
			origins[types.ExprString(n.Lhs[0])] = types.ExprString(n.Rhs[0])
		case *ast.SelectStmt:
			for _, clause := range n.Body.List {
				lines[lineOf(clause)] = lines[lineOf(clause)] || lineOf(n) == line
			}
		case *ast.UnaryExpr:
			if n.Op == token.ARROW && lines[lineOf(n)] {
				note(n.X)
			}
		}
	}
	return timer, ticker
}

var oneOfSeveral = regexp.MustCompile(`(?i)\[|shard|stripe|bucket|segment`)

// Sharded reports whether a line takes one of several locks, going by how it
// came by that lock. A trace does not say which lock a goroutine waits for.
func Sharded(path string, line int) bool {
	nodes, lineOf := parse(path)
	origins := map[string]string{} // of each name in the function so far
	for node := range nodes {
		switch n := node.(type) {
		case *ast.FuncDecl:
			clear(origins)
			if n.Recv != nil && len(n.Recv.List) == 1 && len(n.Recv.List[0].Names) == 1 {
				receiver, _, _ := strings.Cut(types.ExprString(n.Recv.List[0].Type), "[") // type parameters are no index
				origins[n.Recv.List[0].Names[0].Name] = receiver
			}
		case *ast.AssignStmt:
			origins[types.ExprString(n.Lhs[0])], _, _ = strings.Cut(types.ExprString(n.Rhs[0]), "{")
		case *ast.SelectorExpr:
			if lineOf(n) == line && strings.HasSuffix(n.Sel.Name, "Lock") {
				lock := types.ExprString(n.X)
				root, _, _ := strings.Cut(lock, ".")
				return oneOfSeveral.MatchString(lock + origins[root])
			}
		}
	}
	return false
}
