package sweep

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
)

// maySweep drops the benchmarks whose source cannot lead to a call of Sweep, so
// that a package's other benchmarks, which may be slow or need a database, are
// not run. It goes by names alone, and keeps them all when in doubt.
func (p goPackage) maySweep(benchmarks []string) []string {
	if p.wrapped {
		return benchmarks
	}
	users := map[string][]string{} // for each name, the declarations that mention it
	for _, name := range slices.Concat(p.TestGoFiles, p.XTestGoFiles) {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return benchmarks
		}
		for _, decl := range file.Decls {
			declared := declaredBy(decl)
			for node := range ast.Preorder(decl) {
				if ident, ok := node.(*ast.Ident); ok {
					users[ident.Name] = append(users[ident.Name], declared...)
				}
			}
		}
	}

	reaches := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if !reaches[name] {
			reaches[name] = true
			for _, user := range users[name] {
				visit(user)
			}
		}
	}
	visit("Sweep")
	if reaches["init"] || reaches["TestMain"] { // either may store it anywhere
		return benchmarks
	}
	return slices.DeleteFunc(benchmarks, func(name string) bool { return !reaches["Benchmark"+name] })
}

// declaredBy returns the functions, methods and variables of a declaration.
func declaredBy(decl ast.Decl) []string {
	var names []string
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		names = append(names, decl.Name.Name)
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			if value, ok := spec.(*ast.ValueSpec); ok {
				for _, name := range value.Names {
					names = append(names, name.Name)
				}
			}
		}
	}
	// The blank name would tie a declaration to all that discard a value.
	return slices.DeleteFunc(names, func(name string) bool { return name == "_" })
}
