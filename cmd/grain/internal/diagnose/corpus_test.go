package diagnose

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/diagnose/capture"
	"github.com/grain/grain/cmd/grain/internal/diagnose/check"
	"github.com/grain/grain/cmd/grain/internal/progress"
)

const corpus = "testdata/corpus"

var programName = regexp.MustCompile(`programs\["([^"]+)"\] =`)

func corpusPrograms(t *testing.T) (names []string) {
	files, _ := filepath.Glob(corpus + "/*.go")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range programName.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
	}
	if len(names) < 16 {
		t.Fatalf("the corpus has only %v", names)
	}
	return names
}

func TestCorpus(t *testing.T) {
	t.Setenv("GOWORK", "off")
	t.Setenv("GOMAXPROCS", "2")
	program, err := capture.Build(t.Context(), corpus, capture.Tests{}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()

	for _, name := range corpusPrograms(t) {
		t.Run(name, func(t *testing.T) {
			file, err := os.Create(filepath.Join(t.TempDir(), TraceFile))
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			exit, err := program.Run(t.Context(), file.Name(), capture.RunOptions{Args: []string{name}, Output: t.Output()})
			if err != nil || exit.Failed() {
				t.Fatal(exit, err)
			}
			run := newRun()
			if err := run.read(t.Context(), file, name, 0, progress.New(io.Discard)); err != nil || len(run.warnings()) > 0 {
				t.Fatal(run.warnings(), err)
			}
			d := New(name, run)

			kind, version, _ := strings.Cut(name, "/")
			others := slices.DeleteFunc(d.Findings, func(f check.Finding) bool { return version == "fault" && f.Kind == kind })
			if len(others) > 0 {
				t.Errorf("false findings: %+v", others)
			}
			// What share of the run a fault costs depends on what else the machine does.
			found := slices.ContainsFunc(check.Run(&run.Evidence, 0).Findings, func(f check.Finding) bool {
				return f.Kind == kind && strings.HasSuffix(f.Source, "// want "+kind)
			})
			if version == "fault" && !found {
				t.Errorf("no %s at a marked line", kind)
			}
		})
	}
}
