package experiment

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
)

// The files in testdata/format1 were written by the first release. Never edit or
// regenerate them: every later version must give the same verdicts on them,
// but for those in corrected.
const keptResults, keptVerdicts = "testdata/format1/results.txt", "testdata/format1/verdicts.txt"

// corrected has the kept verdicts that were wrong, each with the right one.
var corrected = strings.NewReplacer(
	// It held on a loss of 92%, and on kept connections, where a pool has nothing to do.
	"worker-pool-is-minor holds", "worker-pool-is-minor inconclusive",
)

func readFile(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestKeptResultsGiveTheSameVerdicts(t *testing.T) {
	t.Run("edition 1", func(t *testing.T) { checkKept(t, keptResults, corrected.Replace(string(readFile(t, keptVerdicts)))) })
	t.Run("edition 2", func(t *testing.T) {
		checkKept(t, "testdata/edition2/results.txt", string(readFile(t, "testdata/edition2/verdicts.txt")))
	})
}

func checkKept(t *testing.T, results, want string) {
	set, err := result.Load(results)
	if err != nil || len(set.Warnings) > 0 {
		t.Fatal(err, set)
	}
	doc := Document(set)
	var got strings.Builder
	for _, c := range doc.Claims {
		fmt.Fprintln(&got, c.ID, c.Verdict)
	}
	if got.String() != want {
		t.Errorf("verdicts:\n%s\nwant:\n%s", &got, want)
	}
	for _, s := range doc.Sections {
		if len(s.Tables) == 0 || len(s.Plots) == 0 {
			t.Errorf("%s has %d tables and %d plots", s.ID, len(s.Tables), len(s.Plots))
		}
	}
}

func TestAWholeRunLeadsWithItsAnswer(t *testing.T) {
	set, err := result.Load(keptResults)
	if err != nil {
		t.Fatal(err)
	}
	for n := range 14 {
		set.Notes = append(set.Notes, result.Note{Kind: runner.Skipped, Name: fmt.Sprint("Case", n), Text: fmt.Sprintf("needs %d MB of memory", 100*n)})
	}
	var out strings.Builder
	if err := report.Terminal(&out, Document(set)); err != nil {
		t.Fatal(err)
	}
	text := out.String()
	advice, verdicts := strings.Index(text, "\nOn this machine"), strings.Index(text, "\nVerdicts")
	if lines := strings.Count(text, "\n"); lines > 150 || advice < 0 || verdicts < advice || strings.Count(text, "MB of memory") != 1 {
		t.Errorf("want advice, then verdicts, then each warning once, in 150 lines; got %d:\n%s", lines, text)
	}
}

func TestAWarningOnTheRunIsGivenOnce(t *testing.T) {
	set, err := result.Load(keptResults)
	if err != nil {
		t.Fatal(err)
	}
	doc := Document(set)
	doc.Brief = false
	var out strings.Builder
	if err := report.Terminal(&out, doc); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Count(text, "the machine is busy") != 1 || strings.Contains(text, "Left out") {
		t.Errorf("the run's one warning is missing, repeated, or taken for a lost case:\n%s", text)
	}
}

// An interrupted run leaves any prefix of a file.
func TestReportsOnPartOfARunShowNoMissingFigure(t *testing.T) {
	kept, garbage := readFile(t, keptResults), regexp.MustCompile(`.*(NaN|Inf\b|%!).*`)
	for size := 500; size < len(kept); size *= 2 {
		set, err := result.Read(bytes.NewReader(kept[:size]), "part")
		if err != nil {
			t.Fatal(err)
		}
		var text bytes.Buffer
		doc := Document(set)
		doc.Brief = false
		if err := report.Terminal(&text, doc); err != nil {
			t.Fatal(err)
		}
		if line := garbage.Find(text.Bytes()); line != nil {
			t.Errorf("on the first %d bytes: %s", size, line)
		}
	}
}

// FuzzDocument checks that no file, however cut or edited, stops a report.
func FuzzDocument(f *testing.F) {
	const head = "grain-format: 1\ngrain-kind: lab\n"
	f.Add(readFile(f, keptResults)[:8000])
	f.Add([]byte(head))
	f.Add([]byte(head + "grain-procs: -3\ncores: 99999999\nsize: vast\nexperiments: nothing spawn\n"))
	f.Add([]byte(head + "Benchmark" + spawnFor + " 1 0 ns/op\nBenchmark" + spawnSplit + " 1 -1e308 ns/op\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := result.Read(bytes.NewReader(data), "fuzz")
		if err != nil {
			t.Skip()
		}
		doc := Document(set)
		if err := errors.Join(report.JSON(io.Discard, doc), report.Terminal(io.Discard, doc), report.HTML(io.Discard, doc)); err != nil {
			t.Error(err)
		}
	})
}

func TestVerdictsStandUnderTheirArticles(t *testing.T) {
	set, err := result.Load(keptResults)
	if err != nil {
		t.Fatal(err)
	}
	for _, render := range []func(io.Writer, *report.Document) error{report.Terminal, report.Markdown, report.HTML} {
		var out strings.Builder
		if err := render(&out, Document(set)); err != nil {
			t.Fatal(err)
		}
		// These two claims are of one experiment, and of two articles.
		if !regexp.MustCompile(`(?s)goroutines performance.*takes 4 to 4.5 kB.*Mattox.*less than a kilobyte.*goperf`).MatchString(out.String()) {
			t.Errorf("the claims are not under their articles:\n%s", &out)
		}
	}
}
