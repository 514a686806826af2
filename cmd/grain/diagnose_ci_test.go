package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// moduleOf writes a module of names and texts in turn, and returns its folder.
func moduleOf(t *testing.T, files ...string) string {
	dir := t.TempDir()
	files = append([]string{"go.mod", "module example.com/tool\n\ngo 1.26\n"}, files...)
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		_ = os.MkdirAll(filepath.Dir(path), 0o777) // WriteFile fails if this has
		if err := os.WriteFile(path, []byte(files[i+1]), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

const leakyTest = `package b

import "testing"

func TestFirst(t *testing.T) {
	answer := make(chan int)
	for range 2 {
		go func() {
			answer <- 1 // comment
		}()
	}
	<-answer
}
`

func suiteWith(t *testing.T, test string) string {
	const passes = "package a\n\nimport \"testing\"\n\nfunc TestA(t *testing.T) { println(\"quiet\"); t.Run(\"large\", func(*testing.T) {}) }\n"
	return moduleOf(t, "a/a_test.go", passes, "b/b_test.go", test, "c/c.go", "package c\n", "d/d_test.go", "package d\n\nfunc Example() {}\n")
}

func TestDiagnoseEveryPackage(t *testing.T) {
	dir := suiteWith(t, leakyTest)
	r := diagnoseIn(t, dir, "./...", "--check").exits(exitGate, "[1/3] example.com/tool/a: ok", "[3/3]").foundLeakIn("b_test.go", 9)
	if strings.Contains(r.stderr.String(), "quiet") {
		t.Errorf("what a passing test prints is shown:\n%s", &r.stderr)
	}
	diagnoseIn(t, dir, r.out, "--check").exits(exitGate).foundLeakIn("b_test.go", 9)
	diagnoseIn(t, dir, "./...", "--run", "TestA|Example", "--check").exits(0)
}

func TestCheckFailsUnlessTheTestsRanAndPassed(t *testing.T) {
	for body, want := range map[string]string{
		`t.Fatal("wrong")`: "the program failed",
		`missing()`:        "do not compile",
		`for { t.Name() }`: "did not finish",
	} {
		dir := suiteWith(t, "package b\n\nimport \"testing\"\n\nfunc TestB(t *testing.T) { "+body+" }\n")
		diagnoseIn(t, dir, "./...", "--check", "-z", "2s").exits(exitFailed, "--check: example.com/tool/b: ", want)
	}
	dir := suiteWith(t, leakyTest)
	diagnoseIn(t, dir, "./a", "--run", "TestA/big", "--check").exits(exitFailed, "no test or benchmark ran")
	diagnoseIn(t, dir, "./...", "--run", "TestA/big", "--check").exits(exitFailed, "no test or benchmark ran")
}

func TestIgnoreComments(t *testing.T) {
	for comment, want := range map[string]string{
		"//grain:ignore leak the loser is left on purpose": "",
		"//grain:ignore leak":                              "gives no reason",
		"//grain:ignore leaks on purpose":                  "is not a kind of finding",
		"//grain:ignore spin on purpose":                   "leak at",
	} {
		r := diagnoseIn(t, suiteWith(t, strings.Replace(leakyTest, "// comment", comment, 1)), "./b", "--run", ".", "--check", "--json=false")
		if _ = r.Run(); (r.ProcessState.ExitCode() == 0) != (want == "") || !strings.Contains(strings.Join(strings.Fields(r.stdout.String()), " "), want) {
			t.Errorf("%s: exit code %d:\n%s%s", comment, r.ProcessState.ExitCode(), &r.stdout, &r.stderr)
		}
	}
}

func TestSARIF(t *testing.T) {
	r := diagnoseIn(t, filepath.Join(suiteWith(t, leakyTest), "b"), "./...", "--sarif", "--check")
	r.Args = append(r.Args[:2], r.Args[3:]...) // without --json
	r.exits(exitGate)
	type location struct {
		PhysicalLocation struct {
			ArtifactLocation struct{ URI string }
			Region           struct{ StartLine int }
		}
	}
	var log struct {
		Version string
		Runs    []struct {
			Results []struct {
				RuleID                      string
				Locations, RelatedLocations []location
			}
		}
	}
	if err := json.Unmarshal(r.stdout.Bytes(), &log); err != nil || log.Version != "2.1.0" || len(log.Runs) != 1 || len(log.Runs[0].Results) != 1 {
		t.Fatalf("%v:\n%s", err, &r.stdout)
	}
	result := log.Runs[0].Results[0]
	if at := result.Locations[0].PhysicalLocation; result.RuleID != "leak" || at.ArtifactLocation.URI != "b/b_test.go" || at.Region.StartLine != 9 || len(result.RelatedLocations) == 0 {
		t.Errorf("%+v", result)
	}
}
