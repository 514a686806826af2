package source

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/packages"
)

// A loader checks the types of some packages and all that they import. It does
// that itself, from source, since go/packages would compile every import first,
// or else check the bodies of all their functions.
type loader struct {
	*Program
	positions *token.FileSet
	units     map[*packages.Package]*unit
	turns     chan struct{} // bounds the syntax that is in memory at once
}

// A unit is a package that is being loaded.
type unit struct {
	*packages.Package
	bodies bool // its functions are analysed
	broken bool // some of them could not be
	check  func()
}

func (p *Program) load() (*world, error) {
	roots, err := p.list()
	if err != nil {
		return nil, err
	}
	l := &loader{p, token.NewFileSet(), map[*packages.Package]*unit{}, make(chan struct{}, runtime.GOMAXPROCS(0))}
	var units []*unit // each after its imports
	for pkg := range packages.Postorder(roots) {
		u := &unit{Package: pkg}
		u.bodies = l.adopt(pkg) || pkg.Module != nil && pkg.Module.Main
		u.check = sync.OnceFunc(func() { l.check(u) })
		l.units[pkg], units = u, append(units, u)
	}
	var wg sync.WaitGroup
	for _, u := range units {
		wg.Go(u.check)
	}
	wg.Wait()
	return newWorld(p, l.positions, units)
}

// list asks the go command for the packages that have the user's files.
func (p *Program) list() ([]*packages.Package, error) {
	var files []string
	for _, f := range p.local {
		if p.ours(f) {
			files = append(files, f.path)
		}
	}
	slices.Sort(files)
	home := p.module
	if home.path == "" || !slices.ContainsFunc(files, home.has) {
		home = moduleOf(filepath.Dir(files[0]))
	}
	patterns := map[string]bool{}
	if p.ran && home == p.module && home.path != "" {
		patterns[p.dir] = true
	}
	for _, name := range files {
		switch {
		case home.path != "":
			patterns[filepath.Dir(name)] = true
		case filepath.Dir(name) == home.dir:
			patterns[name] = true
		}
	}
	all, err := packages.Load(&packages.Config{
		Mode:  packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule | packages.NeedForTest,
		Dir:   home.dir,
		Tests: slices.ContainsFunc(files, isTest),
	}, slices.Sorted(maps.Keys(patterns))...)
	if err != nil {
		reason, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
		return nil, errors.New(reason)
	}
	return oneBinary(all, files), nil
}

func isTest(name string) bool { return strings.HasSuffix(name, "_test.go") }

// oneBinary picks one variant of each package. A package that is built for a test
// is listed beside itself, and its types differ.
func oneBinary(all []*packages.Package, files []string) (roots []*packages.Package) {
	tested := map[string]bool{}
	for _, pkg := range all {
		if slices.ContainsFunc(pkg.GoFiles, func(name string) bool { return isTest(name) && slices.Contains(files, name) }) {
			tested[pkg.ForTest] = true
		}
	}
	roots = slices.DeleteFunc(slices.Clone(all), func(pkg *packages.Package) bool { return pkg.ForTest == "" || !tested[pkg.ForTest] })
	taken := map[string]bool{}
	for pkg := range packages.Postorder(roots) {
		taken[pkg.PkgPath] = true
	}
	for _, pkg := range all {
		if pkg.ForTest == "" && !taken[pkg.PkgPath] && !slices.ContainsFunc(all, func(p *packages.Package) bool { return p.ForTest+".test" == pkg.ID }) {
			roots = append(roots, pkg)
		}
	}
	return roots
}

var version = regexp.MustCompile(`@v[^/]+/`)

// adopt reports whether a stack names a file of the package. It finds those that
// were named by a path of another machine, in the same version of the package.
func (l *loader) adopt(pkg *packages.Package) (named bool) {
	for _, f := range l.files {
		if f.syntax == nil && pkg.Module != nil && packageOf(f.named) == pkg.PkgPath {
			for _, name := range pkg.GoFiles {
				if slashed := filepath.ToSlash(name); path.Base(slashed) == path.Base(f.named.File) &&
					version.FindString(slashed) == version.FindString(f.named.File) {
					l.find(f, name)
				}
			}
		}
		named = named || f.syntax != nil && slices.Contains(pkg.GoFiles, f.path)
	}
	return named
}

func (l *loader) check(u *unit) {
	for _, imported := range u.Imports {
		l.units[imported].check()
	}
	l.turns <- struct{}{}
	defer func() { <-l.turns }()
	for _, name := range u.GoFiles {
		if syntax, _ := parser.ParseFile(l.positions, name, l.read(name), parser.SkipObjectResolution); syntax != nil {
			u.Syntax = append(u.Syntax, syntax)
		}
	}
	u.Syntax = l.oneProgram(u.Syntax)
	var faults []token.Pos
	config := types.Config{
		IgnoreFuncBodies: !u.bodies,
		FakeImportC:      true,
		Importer:         importer(func(path string) (*types.Package, error) { return l.imported(u, path) }),
		Error: func(err error) {
			if fault := (types.Error{}); errors.As(err, &fault) && !fault.Soft {
				faults = append(faults, fault.Pos)
			}
		},
	}
	if u.Module != nil && u.Module.GoVersion != "" {
		config.GoVersion = "go" + u.Module.GoVersion
	}
	if u.bodies {
		u.TypesInfo = &types.Info{
			Types: map[ast.Expr]types.TypeAndValue{}, Instances: map[*ast.Ident]types.Instance{},
			Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}, Implicits: map[ast.Node]types.Object{},
			Selections: map[*ast.SelectorExpr]*types.Selection{}, Scopes: map[ast.Node]*types.Scope{}, FileVersions: map[*ast.File]string{},
		}
	}
	u.Types, _ = config.Check(cmp.Or(u.PkgPath, u.ID), l.positions, u.Syntax, u.TypesInfo) // its faults are noted
	if u.bodies {
		u.dropUntyped(faults)
	} else {
		u.Syntax = nil
	}
}

// oneProgram keeps only the files that stacks name, in a folder of several
// programs that are each run as one file.
func (l *loader) oneProgram(files []*ast.File) []*ast.File {
	mains := 0
	for _, f := range files {
		for _, decl := range f.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Recv == nil && fn.Name.Name == "main" {
				mains++
			}
		}
	}
	return slices.DeleteFunc(files, func(f *ast.File) bool { return mains > 1 && l.local[l.positions.File(f.FileStart).Name()] == nil })
}

type importer func(path string) (*types.Package, error)

func (f importer) Import(path string) (*types.Package, error) { return f(path) }

func (l *loader) imported(by *unit, path string) (*types.Package, error) {
	u := l.units[by.Imports[path]]
	switch {
	case path == "unsafe":
		return types.Unsafe, nil
	case u == nil || len(u.GoFiles) == 0:
		return nil, fmt.Errorf("%s is not at hand", path)
	}
	return u.Types, nil
}

// dropUntyped drops the code whose types are not all known: what uses C or a
// package that is not at hand, or does not compile. It then counts as code
// without source, and the rest can still be analysed.
func (u *unit) dropUntyped(faults []token.Pos) {
	untyped := func(n ast.Node) bool {
		bad := slices.ContainsFunc(faults, func(at token.Pos) bool { return n.Pos() <= at && at <= n.End() })
		for node := range ast.Preorder(n) {
			switch node := node.(type) {
			case *ast.SelectorExpr:
				bad = bad || u.TypesInfo.Uses[node.Sel] == nil
			case *ast.Ident:
				v, ok := u.TypesInfo.ObjectOf(node).(*types.Var)
				bad = bad || ok && v.Type() == types.Typ[types.Invalid]
			}
		}
		u.broken = u.broken || bad
		return bad
	}
	for _, f := range u.Syntax {
		for _, decl := range f.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body != nil && untyped(fn) {
				fn.Body = nil
			}
		}
	}
	u.TypesInfo.InitOrder = slices.DeleteFunc(u.TypesInfo.InitOrder, func(i *types.Initializer) bool { return untyped(i.Rhs) })
}
