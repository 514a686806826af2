package result

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// variants writes each series as its name, values and variant.
func variants(set *Set) (text string) {
	for _, s := range set.Series {
		text += strings.TrimSpace(fmt.Sprint(s.Name, s.Values, " ", Label(s.Variant))) + ";"
	}
	return text
}

func result(name string, value int) string {
	return fmt.Sprintf("Benchmark%s 1 %d ns/op\n", name, value)
}

func TestConfigurationKeepsRunsApart(t *testing.T) {
	one, two, three := result("A", 1), result("A", 2), result("A", 3)
	for text, want := range map[string]string{
		"mode: a\n" + one + "mode: b\n" + two + "mode: a\n" + three:                "A[1 3] mode: a;A[2] mode: b;",
		one + "gcflags: -N\n" + two + "gcflags:\n" + three:                         "A[1 3] no gcflags;A[2] gcflags: -N;",
		"x: 1\ny: 2\n" + one + "x:\nx: 1\n" + two:                                  "A[1 2];",
		"token: a\n" + one + "token: b\n" + result("B", 2):                         "A[1];B[2];",
		"goarch: a\n" + one + "goarch: b\n" + result("B", 2):                       "A[1] goarch: a;B[2] goarch: b;",
		"go: go1.25 linux\n" + one + "go: go1.26 linux\n" + two:                    "A[1] go: go1.25 linux;A[2] go: go1.26 linux;",
		one + "    a_test.go:1: state\n        rows: 7\n" + two:                    "A[1 2];",
		one + "BenchmarkB-8 \tno figures\nmode: b\n" + two:                         "A[1] no mode;A[2] mode: b;",
		"BenchmarkA\nrows: 1\n" + one + "rows: 2\n" + two:                          "A[1 2];",
		"BenchmarkA\n" + one + "PASS\nmode: b\n" + two:                             "A[1] no mode;A[2] mode: b;",
		strings.Repeat("goos: linux\n"+one+"rows: 7\n"+result("B", 2)+"PASS\n", 2): "A[1 1];B[2 2];",
		"goos: linux\n" + one + "mode: b\n" + two + "PASS\n":                       "A[1] no mode;A[2] mode: b;",
		"mode: a\n" + event("p", one) + "mode: b\n" + event("p", two):              "A[1] mode: a;A[2] mode: b;",
		"grain-format: 1\nseed: 1\n" + one + "grain-format: 1\nseed: 2\n" + two:    "A[1] seed: 1;A[2] seed: 2;",
	} {
		set := mustRead(t, text)
		if got := variants(set); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
		if first := set.FirstRun(); first.Get("A", "ns/op").Values[0] != 1 || len(first.Series) != len(set.Names()) {
			t.Errorf("%q: the first run is %s", text, variants(first))
		}
	}
}

func TestOnlyWellKnownKeysOfOneValueHeadTheSet(t *testing.T) {
	set := mustRead(t, "token: secret\ngoos: linux\ncommit: 1\n"+result("A", 1)+"commit: 2\n"+result("A", 2))
	if want := []Config{{"goos", "linux"}}; !slices.Equal(set.Config, want) {
		t.Errorf("got %v, want %v", set.Config, want)
	}
}

func TestQuery(t *testing.T) {
	old := mustRead(t, "day: 1\ncommit: z\n"+result("A/n=2", 1)+result("A/n=1-4", 2)+"day: 2\n"+result("A/n=2", 3))
	later := mustRead(t, "day: 3\ncommit: a\n"+result("A/n=2", 4))
	later.Source = "later"
	for query, want := range map[Query]string{
		{By: "commit", Ignore: "day"}:                       "z A/n=2[1 3];A/n=1-4[2]; a A/n=2[4]; ",
		{By: "commit@alpha", Ignore: "day", Filter: "/n:2"}: "a A/n=2[4]; z A/n=2[1 3]; ",
		{By: "n", Filter: "day:1"}:                          "2 A[1]; 1 A-4[2]; ",
		{By: "/gomaxprocs", Filter: "day:1 .unit:sec/op"}:   "1 A/n=2[1]; 4 A/n=1[2]; ",
		{By: ".file", Filter: "/n:2"}:                       "input A/n=2[1] day: 1;A/n=2[3] day: 2; later A/n=2[4]; ",
		{By: "commit", Filter: ".file:later"}:               `commit has only the value "a", so there is nothing to compare`,
	} {
		_, runs, err := query.Split(old, later)
		got := ""
		for _, run := range runs {
			got += run.Source + " " + variants(run) + " "
		}
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", query, got, want)
		}
	}

	all, _, err := Query{By: "day"}.Split(old, old.FirstRun())
	if err != nil || !slices.ContainsFunc(all.Warnings, func(w string) bool { return strings.Contains(w, "several files are combined") }) {
		t.Errorf("pooling two files: %v, and no warning", err)
	}
}
