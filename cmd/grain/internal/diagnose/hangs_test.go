package diagnose

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
)

// A mark is a comment in a program of testdata/hangs. The one finding or suspect
// must be at its line, of its kind, with a fix if it says so, and with its phrase.
// Each line that ends in "// related" must be related. Without a mark, all is healthy.
var mark = regexp.MustCompile(`// (want|suspect) (\w+)( fix)?(?: "(.*)")?`)

const stubDriver = `
type stub struct{ driver.Conn }

func init()                                                    { sql.Register("stub", stub{}) }
func (stub) Open(string) (driver.Conn, error)                  { return stub{}, nil }
func (stub) Begin() (driver.Tx, error)                         { return stub{}, nil }
func (stub) Query(string, []driver.Value) (driver.Rows, error) { return stub{}, nil }
func (stub) Columns() []string                                 { return nil }
func (stub) Next([]driver.Value) error                         { return nil }
func (stub) Commit() error                                     { return nil }
func (stub) Rollback() error                                   { return nil }
func (stub) Close() error                                      { return nil }
`

// complete adds to a program its package clause and imports.
func complete(body string) string {
	if strings.Contains(body, "sql.") {
		body += stubDriver
	}
	text := "package main\n"
	for pkg := range strings.FieldsSeq("context database/sql database/sql/driver errors fmt io iter log net net/http net/http/httptest os os/signal sync time") {
		if regexp.MustCompile(`\b` + path.Base(pkg) + `\.[A-Z]`).MatchString(body) {
			text += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return text + body
}

func writeModule(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	files["go.work"] = "go 1.26\n\nuse .\n"
	files["go.mod"] = "module example.com/app\n\ngo 1.26\n"
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// runProgram runs the main package at the root of a module, with a patch or without.
func runProgram(t *testing.T, dir string, patched map[string][]byte) *Run {
	packages, err := capture.Find(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	program, err := packages[0].Build(t.Context(), capture.Tests{}, patched)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	l, err := reader{log: io.Discard, patched: patched}.launch(t.Context(), packages[0], program, t.TempDir(), capture.RunOptions{Output: io.Discard})
	if err != nil {
		t.Fatal(err)
	}
	return l.run
}

// hangs returns the findings and the suspects that are about stuck goroutines.
func hangs(d *Diagnosis) []check.Finding {
	return slices.DeleteFunc(slices.Concat(d.Findings, d.Suspects), func(f check.Finding) bool { return f.Goroutines == 0 })
}

func told(found []check.Finding) (text string) {
	for _, f := range found {
		text += fmt.Sprintf("\n%s at %s: %s %s", f.Kind, f.Place, f.Summary, f.Advice)
		for _, r := range f.Related {
			text += fmt.Sprintf("\n\t%s: %s", r.Place, r.Message)
		}
		if f.Suspect() {
			text += "\n\tsuspect: " + f.Doubt
		}
	}
	return text
}

func TestHangs(t *testing.T) {
	archives, _ := filepath.Glob("testdata/hangs/*.txtar")
	if len(archives) == 0 {
		t.Fatal("no programs")
	}
	for _, name := range archives {
		archive, err := txtar.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			t.Run(strings.TrimSuffix(filepath.Base(name), ".txtar")+"/"+file.Name, func(t *testing.T) {
				t.Parallel()
				text := complete(string(file.Data))
				dir := writeModule(t, map[string]string{"main.go": text})
				testHang(t, dir, text)
			})
		}
	}
}

func testHang(t *testing.T, dir, text string) {
	run := runProgram(t, dir, nil)
	found := hangs(New("", run))
	t.Log(told(found))
	want := mark.FindStringSubmatch(text)
	lines := strings.Split(text, "\n")
	marked := func(f check.Finding) bool { return want != nil && strings.Contains(lines[f.Line-1], want[0]) }
	defer testWeakerEvidence(t, run, marked)
	if want == nil {
		if len(found) > 0 {
			t.Error("the program is healthy")
		}
		return
	}
	if len(found) != 1 || !marked(found[0]) || found[0].Kind != want[2] || found[0].Suspect() != (want[1] == "suspect") {
		t.Errorf("want one at %q", want[0])
		return
	}
	f := found[0]
	if !strings.Contains(f.Summary+f.Advice, want[4]) {
		t.Errorf("it does not say %q", want[4])
	}
	for i, line := range lines {
		if strings.HasSuffix(line, "// related") && !slices.ContainsFunc(f.Related, func(r check.Related) bool { return r.Line == i+1 }) {
			t.Errorf("line %d is not related: %s", i+1, line)
		}
	}
	if want[3] != "" {
		testFix(t, dir, f)
	}
}

func testFix(t *testing.T, dir string, f check.Finding) {
	if f.Fix == nil {
		t.Error("no fix")
		return
	}
	p, err := newPatch(f)
	if err != nil {
		t.Fatal(err)
	}
	if after := runProgram(t, dir, p.after()); len(hangs(New("", after))) > 0 || after.Exit.Problem() != "" {
		t.Errorf("the fix does not hold: %s%s\n%s", after.Exit.Problem(), told(hangs(New("", after))), p.after()[f.Fix.Edits[0].File])
	}
}

// testWeakerEvidence judges the dump alone, without the runtime's marks, and the
// trace alone. They may show less, but nothing else.
func testWeakerEvidence(t *testing.T, run *Run, marked func(check.Finding) bool) {
	for _, b := range run.Dumps[0].Buckets {
		b.Leaked = false
	}
	for name, e := range map[string]check.Evidence{
		"dump":  {Dumps: run.Dumps, Source: run.Source, Ending: min(run.Ending, check.Exited)},
		"trace": {Activity: run.Activity, Source: run.Source},
	} {
		found := hangs(New("", &Run{Evidence: e}))
		if slices.ContainsFunc(found, func(f check.Finding) bool { return marked(f) && !f.Suspect() }) {
			t.Logf("the %s alone proves it", name)
		}
		if found = slices.DeleteFunc(found, func(f check.Finding) bool { return marked(f) || f.Suspect() }); len(found) > 0 {
			t.Errorf("the %s alone gives:%s", name, told(found))
		}
	}
}
