package grain_test

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/grain/grain"

// The files are parsed rather than built, so those of every platform count.
func TestLibraryImportsOnlyTheSafeStandardLibrary(t *testing.T) {
	dirs := []string{".", "./grainhttp", "./grainbench"}
	for i := 0; i < len(dirs); i++ { // grows as the module's own packages are met
		for file, imports := range importsOf(t, dirs[i]) {
			for _, path := range imports {
				first, _, _ := strings.Cut(path, "/")
				switch rest, own := strings.CutPrefix(path, module); {
				case own && !slices.Contains(dirs, "."+rest):
					dirs = append(dirs, "."+rest)
				case !own && strings.Contains(first, "."):
					t.Errorf("%s imports the third-party package %s", file, path)
				case path == "unsafe" || path == "C": // go:linkname needs unsafe too
					t.Errorf("%s imports %s", file, path)
				}
			}
		}
	}
}

// importsOf returns the imports of each file in dir that is not a test.
func importsOf(t *testing.T, dir string) map[string][]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			path, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				t.Fatal(err)
			}
			imports[name] = append(imports[name], path)
		}
	}
	if len(imports) == 0 {
		t.Fatalf("found no imports in %s", dir)
	}
	return imports
}
