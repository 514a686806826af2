package sweep

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestMaySweep(t *testing.T) {
	const direct = `package p
func BenchmarkA(b *B) { grainbench.Sweep(b, 1, nil) }
func BenchmarkB(b *B) { _ = work() }
`
	for name, test := range map[string]struct {
		source  string
		wrapped bool
		want    []string
	}{
		"a direct call":      {source: direct, want: []string{"A"}},
		"a blank variable":   {source: direct + "var _ = grainbench.Sweep", want: []string{"A"}},
		"a helper package":   {source: direct, wrapped: true, want: []string{"A", "B"}},
		"a table from init":  {source: direct + "func init() { table = grainbench.Sweep }", want: []string{"A", "B"}},
		"unreadable source":  {source: "package", want: []string{"A", "B"}},
		"a chain of helpers": {source: direct + "var run = Sweep\nfunc (t) do() { run() }\nfunc work() { x.do() }", want: []string{"A", "B"}},
	} {
		t.Run(name, func(t *testing.T) {
			pkg := goPackage{Dir: t.TempDir(), XTestGoFiles: []string{"p_test.go"}, wrapped: test.wrapped}
			if err := os.WriteFile(filepath.Join(pkg.Dir, "p_test.go"), []byte(test.source), 0o666); err != nil {
				t.Fatal(err)
			}
			if got := pkg.maySweep([]string{"A", "B"}); !slices.Equal(got, test.want) {
				t.Errorf("kept %v, want %v", got, test.want)
			}
		})
	}
}
