package capture

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Tests selects tests and benchmarks, as the flags of "go test" do. The zero
// value selects the main package instead.
type Tests struct{ Run, Bench string }

func (t Tests) flags(tracePath string) []string {
	return []string{"-test.paniconexit0", "-test.run=" + cmp.Or(t.Run, "^$"), "-test.bench=" + t.Bench, "-test.trace=" + tracePath}
}

// Check fails if t selects nothing, which would look like a healthy program.
func (t Tests) Check(pkg Package) error {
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

// A testOutput passes on what a test binary prints, and notes what ran. Only the
// binary knows that of subtests, and of examples without an output.
type testOutput struct {
	io.Writer
	line               []byte // so far
	noTests, benchmark bool
	failed             []string
}

var (
	benchmarkResult = regexp.MustCompile(`(^|\t) *\d+(\t +[\d.]+ \S|$)`)
	failedTest      = regexp.MustCompile(`--- FAIL: (\S+)`)
)

func (o *testOutput) Write(p []byte) (int, error) {
	const longestLine = 4096 // of which the end is kept
	for part := range bytes.Lines(p) {
		o.line = append(o.line[max(0, len(o.line)-longestLine):], part...)
		line, whole := bytes.CutSuffix(o.line, []byte("\n"))
		if !whole {
			break
		}
		o.noTests = o.noTests || bytes.HasSuffix(line, []byte("testing: warning: no tests to run"))
		o.benchmark = o.benchmark || bytes.Contains(line, []byte("\t")) && benchmarkResult.Match(line)
		if m := failedTest.FindSubmatch(line); m != nil {
			o.failed = append(o.failed, string(m[1]))
		}
		o.line = o.line[:0]
	}
	return o.Writer.Write(p)
}

func (o *testOutput) ranNothing(t Tests) bool { return o.noTests || t.Bench != "" && !o.benchmark }
