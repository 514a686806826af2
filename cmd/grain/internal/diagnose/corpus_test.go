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
	"github.com/grain/grain/cmd/grain/internal/diagnose/source"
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
	packages, err := capture.Find(t.Context(), corpus)
	if err != nil {
		t.Fatal(err)
	}
	program, err := packages[0].Build(t.Context(), capture.Tests{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()

	shared := source.Open(corpus, nil) // loading it takes longer than most of the programs
	for _, name := range corpusPrograms(t) {
		t.Run(name, func(t *testing.T) {
			l, err := reader{log: io.Discard}.launch(t.Context(), packages[0], program, t.TempDir(), capture.RunOptions{Args: []string{name}, Output: t.Output()})
			if err != nil {
				t.Fatal(err)
			}
			l.run.Source = shared
			d := New(name, l.run)
			if len(d.Warnings()) > 0 {
				t.Fatal(d.Warnings())
			}
			kind, version, _ := strings.Cut(name, "/")
			faulty := strings.HasPrefix(version, "fault")
			wanted := func(f check.Finding) bool { return faulty && f.Kind == kind }
			for _, f := range slices.Concat(d.Findings, d.Suspects) {
				t.Logf("%s at %s: %s %s %s\n%s", f.Kind, f.Place, f.Summary, f.Advice, f.Doubt, f.Code)
			}
			if faulty && !slices.ContainsFunc(d.Findings, func(f check.Finding) bool { return wanted(f) && strings.HasSuffix(f.Source, "// want "+kind) }) {
				t.Errorf("no %s at a marked line, in %+v", kind, check.Run(&l.run.Evidence, 0))
			}
			if others := slices.DeleteFunc(d.Findings, wanted); len(others) > 0 {
				t.Errorf("false findings: %+v", others)
			}
		})
	}
}
