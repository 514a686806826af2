package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/grain/grain/cmd/grain/internal/diagnose/stack"
)

// maxFileSize is the largest file that is taken for source, in bytes.
const maxFileSize = 16 << 20

// A file is one that a stack names.
type file struct {
	named stack.Place // the first frame in it
	users bool        // it is not a dependency's

	path   string // on this machine, if it has been found
	text   []byte
	syntax *ast.File
	lines  *token.File

	sightings map[sighting]bool
	misfit    bool
}

// A sighting is a frame, which says something about its line.
type sighting struct {
	stack.Place
	callee string
	waits  bool // the line calls a function or uses a channel
}

// file returns the file of a frame, and looks for it if it is new.
func (p *Program) file(frame stack.Place, owner stack.Owner) *file {
	if f := p.files[frame.File]; f != nil {
		return f
	}
	f := &file{named: frame, users: owner == stack.User, sightings: map[sighting]bool{}}
	p.files[frame.File] = f
	if owner == stack.Std {
		return f
	}
	for _, path := range p.candidates(frame, f.users) {
		if p.find(f, path) {
			break
		}
	}
	p.stale = p.stale || f.syntax != nil && (p.world == nil || p.world.files[f.path] == nil) && p.ours(f)
	return f
}

// candidates returns where a frame's file may be: at its own path, or in the
// module under the longest end of that path.
func (p *Program) candidates(frame stack.Place, users bool) (paths []string) {
	if filepath.IsAbs(frame.File) {
		paths = append(paths, filepath.Clean(frame.File))
	}
	if !users && !strings.HasPrefix(packageOf(frame)+"/", p.module.path+"/") {
		return paths
	}
	for rest, more := frame.File, true; more; _, rest, more = strings.Cut(rest, "/") {
		if filepath.IsLocal(rest) {
			paths = append(paths, filepath.Join(p.module.dir, rest))
		}
	}
	return paths
}

func packageOf(frame stack.Place) string {
	return strings.ReplaceAll(stack.PackageOf(frame.Function), "%2e", ".")
}

// find makes the file at path the source of f, if there is one.
func (p *Program) find(f *file, path string) bool {
	text := p.read(path)
	if text == nil {
		return false
	}
	positions := token.NewFileSet()
	syntax, _ := parser.ParseFile(positions, path, text, parser.SkipObjectResolution) // it has what could be parsed
	f.path, f.text, f.syntax, f.lines = path, text, syntax, positions.File(syntax.FileStart)
	for s := range f.sightings {
		f.misfit = f.misfit || !f.fits(s)
	}
	p.local[path] = f
	return true
}

// read returns the text of a file, or what stands in for it.
func (p *Program) read(name string) []byte {
	if text, ok := p.overlay[name]; ok {
		return text
	}
	return read(name)
}

// read returns nil unless name is a Go file. A stack may come from anywhere, and
// must not bring a device or a file of secrets into a report.
func read(name string) []byte {
	info, err := os.Stat(name)
	if err != nil || path.Ext(name) != ".go" || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil
	}
	text, _ := os.ReadFile(name) // a report can do without it
	return text
}

func (f *file) line(n int) string {
	text, _, _ := strings.Cut(string(f.text[f.lines.Offset(f.lines.LineStart(n)):]), "\n")
	return text
}

func (f *file) lineOf(pos token.Pos) int { return f.lines.PositionFor(pos, false).Line }

func (f *file) expect(s sighting) {
	if !f.sightings[s] {
		f.sightings[s] = true
		f.misfit = f.misfit || f.syntax != nil && !f.fits(s)
	}
}

// fits reports whether the frame could have come from this text: its line is in
// the function that it names, and does what the frame shows.
func (f *file) fits(s sighting) bool {
	covers := func(n ast.Node) bool { return n != nil && f.lineOf(n.Pos()) <= s.Line && s.Line <= f.lineOf(n.End()) }
	// A closure that is inlined has the names of its callers before its own.
	names := strings.FieldsFunc(s.Function, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	method, _ := strings.CutPrefix(path.Ext(s.callee), ".")
	inSync := strings.HasPrefix(s.callee, "sync.(*") && token.IsExported(method)

	inFunction, acts := false, !s.waits
	ast.Inspect(f.syntax, func(node ast.Node) bool {
		if !covers(node) {
			return false
		}
		switch n := node.(type) {
		case *ast.FuncDecl:
			inFunction = inFunction || slices.Contains(names, n.Name.Name)
			acts = acts || f.lineOf(n.End()) == s.Line
		case *ast.GenDecl:
			inFunction = inFunction || slices.Contains(names, "init") || slices.Contains(names, "glob")
		case *ast.FuncLit: // deferred calls run at a return, or at the end
			acts = acts || f.lineOf(n.End()) == s.Line
		case *ast.ReturnStmt:
			acts = true
		case *ast.CallExpr:
			selector, ok := n.Fun.(*ast.SelectorExpr)
			acts = acts || f.lineOf(n.Lparen) == s.Line && (!inSync || !ok || selector.Sel.Name == method || !token.IsExported(selector.Sel.Name))
		case *ast.UnaryExpr:
			acts = acts || n.Op == token.ARROW
		case *ast.SendStmt:
			acts = true
		case *ast.SelectStmt, *ast.RangeStmt, *ast.GoStmt:
			acts = acts || f.lineOf(n.Pos()) == s.Line || f.lineOf(n.End()) == s.Line
		}
		return true
	})
	return inFunction && acts
}

// ours reports whether a file that is at hand is the user's, or in the open module.
func (p *Program) ours(f *file) bool {
	return f.users || p.module.has(f.path) && !strings.Contains(f.named.File, "vendor/")
}

func (m module) has(path string) bool {
	return strings.HasPrefix(path, m.dir+string(filepath.Separator))
}
