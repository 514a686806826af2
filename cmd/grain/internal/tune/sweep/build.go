package sweep

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/grain/grain/cmd/grain/internal/gotool"
)

const grainbenchPath = "github.com/grain/grain/grainbench"

// noSweep is the error for a package with nothing to measure.
func noSweep(where string) error {
	return fmt.Errorf(`no benchmark in %s calls grainbench.Sweep. Add one to a _test.go file, with your own items and function:

func BenchmarkWork(b *testing.B) {
	grainbench.Sweep(b, len(items), func(ctx context.Context, i int) error { return work(ctx, items[i]) })
}

It imports "context", "testing" and %q`, where, grainbenchPath)
}

// A goPackage is an entry of "go list".
type goPackage struct {
	ImportPath string
	Dir        string
	Match      []string // empty unless the pattern names it
	Imports    []string
	Deps       []string

	TestGoFiles, XTestGoFiles []string

	wrapped bool // Sweep may be called from outside the test files
}

// build compiles the tests of the package that pattern names into the file
// binary. Of several packages it takes the one that has sweeps.
func build(ctx context.Context, pattern, binary string) (goPackage, error) {
	dir, arg, err := gotool.Locate(pattern)
	if err != nil {
		return goPackage{}, err
	}
	all, sweeping, err := list(ctx, dir, arg)
	if err != nil {
		return goPackage{}, fmt.Errorf("cannot find the package %s:\n%w", pattern, err)
	}
	switch {
	case len(all) == 0:
		return goPackage{}, fmt.Errorf("%s matches no package", pattern)
	case len(sweeping) > 1:
		return goPackage{}, fmt.Errorf("%d packages in %s have sweeps; name one of them:%s", len(sweeping), pattern, importPaths(sweeping))
	case len(sweeping) == 0 && len(all) > 1:
		return goPackage{}, noSweep(pattern)
	}
	// A package without sweeps is built too: a fault in it may be why none shows.
	pkg := slices.Concat(sweeping, all)[0]
	if len(all) > 1 {
		arg = pkg.ImportPath
	}
	if _, err := gotool.Run(ctx, dir, "test", "-c", "-vet=off", "-o", binary, arg); err != nil {
		return goPackage{}, fmt.Errorf("cannot build %s:\n%w", pattern, err)
	}
	if len(sweeping) == 0 {
		return goPackage{}, noSweep(pkg.ImportPath)
	}
	return pkg, nil
}

// list returns the packages that match pattern, and those of them whose tests
// import grainbench, directly or not.
func list(ctx context.Context, dir, pattern string) (all, sweeping []goPackage, err error) {
	out, err := gotool.Run(ctx, dir, "list", "-e", "-test", "-deps", "-json=ImportPath,Dir,Match,Imports,Deps,TestGoFiles,XTestGoFiles", pattern)
	if err != nil {
		return nil, nil, err
	}
	imports, wrapped := map[string]bool{}, false
	for entries := json.NewDecoder(bytes.NewReader(out)); entries.More(); {
		var pkg goPackage
		if err := entries.Decode(&pkg); err != nil {
			return nil, nil, fmt.Errorf("reading the output of go list: %w", err)
		}
		imports[pkg.ImportPath] = slices.Contains(pkg.Deps, grainbenchPath)
		if strings.HasSuffix(pkg.ImportPath, ".test]") {
			continue // a copy of a package, with its test files
		}
		wrapped = wrapped || slices.Contains(pkg.Imports, grainbenchPath)
		if len(pkg.Match) > 0 {
			all = append(all, pkg)
		}
	}
	for _, pkg := range all {
		if imports[pkg.ImportPath+".test"] {
			pkg.wrapped = wrapped
			sweeping = append(sweeping, pkg)
		}
	}
	return all, sweeping, nil
}

func importPaths(packages []goPackage) string {
	var lines strings.Builder
	for _, pkg := range packages {
		lines.WriteString("\n  " + pkg.ImportPath)
	}
	return lines.String()
}
