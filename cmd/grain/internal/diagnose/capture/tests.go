package capture

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Tests selects tests and benchmarks, as the flags of "go test" do. The zero
// value selects the main package instead.
type Tests struct{ Run, Bench string }

func (t Tests) flags(tracePath string) []string {
	return []string{"-test.run=" + cmp.Or(t.Run, "^$"), "-test.bench=" + t.Bench, "-test.trace=" + tracePath}
}

// check fails if t selects nothing, which would look like a healthy program.
func (t Tests) check(pkg goPackage) error {
	for _, name := range slices.Concat(pkg.TestGoFiles, pkg.XTestGoFiles) {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil // the build says it better
		}
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Recv == nil && t.selects(fn.Name.Name) {
				return nil
			}
		}
	}
	if t.Bench != "" {
		return fmt.Errorf("no benchmark in %s matches %q", pkg.ImportPath, t.Bench)
	}
	return fmt.Errorf("no test in %s matches %q", pkg.ImportPath, t.Run)
}

var testName = regexp.MustCompile(`^(Test|Example|Fuzz)`)

func (t Tests) selects(function string) bool {
	if strings.HasPrefix(function, "Benchmark") {
		return mayMatch(t.Bench, function)
	}
	return testName.MatchString(function) && function != "TestMain" && mayMatch(t.Run, function)
}

// mayMatch leaves the levels below the first, and patterns that are hard to
// split, to the test binary.
func mayMatch(pattern, function string) bool {
	first, rest, _ := strings.Cut(pattern, "/")
	matches, err := regexp.MatchString(first, function)
	return pattern != "" && (matches || err != nil || strings.Contains(rest, "|"))
}
